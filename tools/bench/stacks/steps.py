"""Times a workload's steps, and prints them as start.py reads them. Import it first."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Collection

STARTED_AT = float(os.environ.get("STARTED_AT", time.time()))


def run_steps(steps: dict[str, Callable[[], bytes]], unstable: Collection[str] = ()) -> None:
    """The results of `unstable` steps vary without kpack too."""
    seconds, results = {"imported": time.time() - STARTED_AT}, {}
    for name, step in steps.items():
        results[name] = hashlib.sha256(step()).hexdigest()[:12]
        seconds[name] = time.time() - STARTED_AT
    logits = " ".join(digest for name, digest in results.items() if name not in unstable)
    print(json.dumps({"first_token": max(seconds.values()), "logits": logits, "steps": seconds, "results": results}))

"""Times `kpack retarget` on a library, and the start of a program that uses the copy."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from start import KPACK, Timing, compile_costs, median_of, run_once

MEMORY_BUDGET_MIB = 16384
# The copy must need no compiler at all.
NO_JIT = {"CUDA_DISABLE_PTX_JIT": "1"}


@dataclass
class Cost:
    seconds: float
    compile_seconds: float  # Of all modules together.
    longest: float
    workers: int
    peak_mib: float  # Of the tool and its workers, without mapped files.


def anonymous_mib(parent: int) -> float:
    """Of a process and its workers. Their keepers stand between the two, and share the process's memory."""
    processes = []
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):  # It has ended.
            processes.append(dict(line.partition(":")[::2] for line in status.read_text().splitlines()))
    keepers = {int(fields["Pid"]) for fields in processes if int(fields["PPid"]) == parent}
    counted = [fields for fields in processes if int(fields["Pid"]) == parent or int(fields["PPid"]) in keepers]
    return sum(int(fields.get("RssAnon", "0").split()[0]) for fields in counted) / 1024


def make_copy(library: Path, copy: Path, scratch: Path, *flags: str) -> Cost:
    """With an empty cache."""
    caches = Path(tempfile.mkdtemp(dir=scratch))
    variables = [f"KPACK_CACHE_DIR={caches / 'kpack'}", f"KPACK_COMPILE_MEMORY={MEMORY_BUDGET_MIB}MiB"]
    command = ["env", *variables, KPACK, "retarget", str(library), "--device=sm_90", "-o", str(copy), *flags]
    began, peak = time.monotonic(), 0.0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as tool:
        while tool.poll() is None:
            peak = max(peak, anonymous_mib(tool.pid))
            time.sleep(0.1)
    seconds = time.monotonic() - began
    if tool.returncode != 0:
        raise subprocess.CalledProcessError(tool.returncode, command)
    doctor = subprocess.run([KPACK, "doctor", "--json"], stdout=subprocess.PIPE, check=False)
    costs = compile_costs(caches)
    return Cost(
        seconds, sum(costs), max(costs), int(json.loads(doctor.stdout)["settings"]["KPACK_JOBS"]["value"]), peak
    )


def compare_starts(stock: Callable[..., Timing], copy: Callable[[], Timing], repeats: int) -> dict[str, Timing]:
    """`stock` takes a launcher's words. The first round only fills the caches."""
    starts = {"driver_warm": stock, "kpack_warm": lambda: stock(KPACK, "run", "--"), "copy": copy}
    rounds = [{how: run() for how, run in starts.items()} for _ in range(repeats + 1)]
    return {how: median_of([each[how] for each in rounds[1:]]) for how in starts}


def measure_program(program: list[str], library: Path, scratch: Path, repeats: int) -> tuple[Cost, dict[str, Timing]]:
    """`library` is the one that the program finds by itself, and the copy is preloaded in its place. Preloading the
    original too would have `kpack run` load it a second time, before it starts the program."""
    copy = scratch / "retargeted" / library.name
    cost = make_copy(library, copy, scratch)
    search = {"LD_LIBRARY_PATH": f"{library.resolve().parent}:{os.environ.get('LD_LIBRARY_PATH', '')}"}
    return cost, compare_starts(
        lambda *launcher: run_once([*launcher, *program], scratch, **search),
        lambda: run_once(program, copy.parent, LD_PRELOAD=str(copy), **search, **NO_JIT),
        repeats,
    )

#!/usr/bin/env python3
"""Times a CUDA program's start with the plain driver and under `kpack run`, cold and warm, in one run.

The program prints a JSON object with "first_token", the seconds since $STARTED_AT, and "logits", a hash of its
results. Exits with 1 if the results ever differ.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

KPACK = str(Path(__file__).resolve().parents[2] / "build/bin/kpack")


@dataclass
class Timing:
    seconds: float
    logits: str
    compiled: int
    longest: float  # The seconds that the slowest unit took to compile.
    spread: str = ""  # Of a median: the range of its runs.
    waited: float = 0  # The seconds that the program's calls spent in kpack.
    steps: dict[str, float] = field(default_factory=dict)  # When each of several steps ended.


def compile_costs(caches: Path) -> list[float]:
    """The seconds that each entry of kpack's cache took. docs/dev/formats.md says where an entry has its cost."""
    return [int.from_bytes(entry.read_bytes()[36:40], "little") / 1000 for entry in caches.glob("kpack/v1/*/*.kpe")]


def run_once(command: list[str], caches: Path, **variables: str) -> Timing:
    status = caches / "status.json"
    environment = (
        os.environ
        | variables
        | {
            "CUDA_CACHE_PATH": str(caches / "driver"),
            "KPACK_CACHE_DIR": str(caches / "kpack"),
            "KPACK_STATUS_FILE": str(status),
            "KPACK_PROGRESS": "off",
            "STARTED_AT": repr(time.time()),
        }
    )
    result = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
    progress = json.loads(status.read_text()) if command[0] == KPACK else {}
    counts = [progress[kind] for kind in ("needed", "background") if kind in progress]
    compiled = sum(each["done"] - each["cached"] for each in counts)
    longest, waited = max(compile_costs(caches), default=0), progress.get("adapter", {}).get("waited_seconds", 0)
    return Timing(result["first_token"], result["logits"], compiled, longest, "", waited, result.get("steps", {}))


def median_of(timings: list[Timing]) -> Timing:
    middle = statistics.median_low(timing.seconds for timing in timings)
    typical = next(timing for timing in timings if timing.seconds == middle)
    logits = ",".join(sorted({timing.logits for timing in timings}))
    spread = f"{min(each.seconds for each in timings):.3g} to {max(each.seconds for each in timings):.3g} s"
    return replace(typical, logits=logits, spread=spread)


def measure(program: list[str], scratch: Path, repeats: int) -> dict[str, Timing]:
    def empty() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch))

    def kpack(*flags: str) -> list[str]:
        return [KPACK, "run", *flags, "--", *program]

    for_driver, for_kpack, profile = empty(), empty(), str(scratch / "profile")
    # The driver's cold start takes so long that one run is enough.
    results = {"driver_cold": run_once(program, for_driver)}
    unprofiled = [run_once(kpack("--record", profile), for_kpack)]
    results["kpack_cold"] = median_of(unprofiled + [run_once(kpack(), empty()) for _ in range(repeats - 1)])
    results["kpack_profile"] = median_of([run_once(kpack("--profile", profile), empty()) for _ in range(repeats)])
    waived = {"CUDA_MODULE_LOADING": "EAGER", "KPACK_DEFER": "always"}
    results["kpack_deferred"] = median_of([run_once(kpack(), empty(), **waived) for _ in range(repeats)])
    pairs = [(run_once(program, for_driver), run_once(kpack(), for_kpack)) for _ in range(3 * repeats)]
    results["driver_warm"] = median_of([pair[0] for pair in pairs])
    results["kpack_warm"] = median_of([pair[1] for pair in pairs])
    return results


def measure_eager(program: list[str], library: Path, scratch: Path) -> tuple[Timing, float]:
    """A cold start with eager loading, and the seconds that `kpack warm` takes for the program's whole library."""
    for_start, for_warm = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    started = time.monotonic()
    subprocess.run([KPACK, "warm", "--quiet", "--cache-dir", for_warm, library], check=True)
    warm_seconds = time.monotonic() - started
    return run_once([KPACK, "run", "--", *program], for_start, CUDA_MODULE_LOADING="EAGER"), warm_seconds


def print_table(results: dict[str, Timing]) -> None:
    for name, timing in results.items():
        line = f"{name:<15}{timing.seconds:8.3f} s  {timing.logits}"
        if name == "kpack_warm":
            line += f"  {timing.seconds / results['driver_warm'].seconds:.2f} of the driver's warm start"
        elif name.startswith("kpack"):
            line += f"  {results['driver_cold'].seconds / timing.seconds:.1f} times sooner"
        print(line + (f", {timing.compiled} units compiled" if name.startswith("kpack") else ""))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "--repeats", type=int, default=3, help="cold runs under kpack; warm runs are three times as many"
    )
    parser.add_argument("--json", type=Path, help="also write the results here")
    parser.add_argument("program", nargs=argparse.REMAINDER, help="the program and its arguments")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        results = measure(arguments.program, Path(scratch), arguments.repeats)
    print_table(results)
    if arguments.json:
        arguments.json.write_text(json.dumps({name: asdict(timing) for name, timing in results.items()}, indent=2))
    return (
        0 if len({timing.logits for timing in results.values()}) == 1 and "," not in results["kpack_warm"].logits else 1
    )


if __name__ == "__main__":
    sys.exit(main())

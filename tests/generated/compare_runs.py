"""Runs generated programs on a GPU: alone, and under `kpack run` with a cold cache and then a warm one.

Wherever a program passes alone, all three must print the same values and error codes.
"""

import argparse
import difflib
import itertools
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from programs import MODULES, make_program

BUILD = Path(os.environ["TEST_BUILD_DIR"])
# Milliseconds after which a waiter gives up. Under kpack the steps beside it may have to compile.
BOUND_ALONE = 1000
BOUND_WITH_KPACK = 15000
SIGNS_OF_FAILURE = ("timed out", "error 2\n")  # 2 is out of memory, in the driver and the runtime.


@dataclass
class Outcome:
    compared: int = 0
    failed_alone: int = 0
    differences: list = field(default_factory=list)


def build_module(module, folder):
    source = folder / f"{module.name}.cu"
    source.write_text(module.source)
    nvcc = [
        os.environ["CUDACXX"],
        "-gencode=arch=compute_80,code=compute_80",
        "-w",
        f"-I{Path(__file__).parent}",
        source,
    ]
    # The runner brings the runtime.
    shared = ["-shared", "-cudart=none", "-cudadevrt=none", "-Xcompiler=-fPIC", "-Xlinker=-Bsymbolic"]
    subprocess.run([*nvcc, *shared, "-o", source.with_suffix(".so")], check=True)
    subprocess.run([*nvcc, "--fatbin", "-o", source.with_suffix(".fatbin")], check=True)


def build_modules(modules, folder):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(build_module, modules, itertools.repeat(folder)))


def output_of(command, environment):
    run = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300, check=False
    )
    return f"{run.stdout}exit status {run.returncode}\n"


def compare(program, folder, tool):
    """Returns None if the program fails alone, and otherwise the difference, which may be empty."""

    def command(bound):
        return [str(BUILD / "bin/generated_runner"), str(folder), str(bound), *program.steps]

    alone = output_of(command(BOUND_ALONE), program.environment | {"CUDA_CACHE_PATH": str(folder / "driver")})
    if any(sign in alone for sign in SIGNS_OF_FAILURE) or not alone.endswith("exit status 0\n"):
        return None
    # If the driver could compile, leaving everything to it would pass.
    settings = program.environment | {"CUDA_DISABLE_PTX_JIT": "1", "KPACK_CACHE_DIR": f"{folder}/cache_{program.seed}"}
    for start in ("cold", "warm"):
        served = output_of([str(tool), "run", "--", *command(BOUND_WITH_KPACK)], settings)
        if served != alone:
            lines = difflib.unified_diff(alone.splitlines(), served.splitlines(), "alone", start, lineterm="", n=0)
            return "\n".join([f"seed {program.seed}, {program.mode}: {shlex.join(program.steps)}", *lines])
    return ""


def compare_programs(first_seed, count, folder, tool=BUILD / "bin/kpack"):
    """Goes on through the seeds until `count` programs have passed alone, or as many have not."""
    build_modules([module for module in MODULES if not (folder / f"{module.name}.fatbin").exists()], folder)
    outcome = Outcome()
    seeds = itertools.count(first_seed)
    while outcome.compared < count and outcome.failed_alone <= count:
        programs = [make_program(seed) for seed in itertools.islice(seeds, count - outcome.compared)]
        with ThreadPoolExecutor(min(os.cpu_count(), 12)) as pool:
            results = list(
                pool.map(lambda one: compare(one, folder, tool), [p for p in programs if not p.fills_memory])
            )
        results += [compare(program, folder, tool) for program in programs if program.fills_memory]
        outcome.failed_alone += results.count(None)
        outcome.compared += len(results) - results.count(None)
        outcome.differences += filter(None, results)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500, help="how many programs to compare")
    parser.add_argument("--seed", type=int, default=0, help="the first program's seed")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the modules and the caches")
    parser.add_argument("--kpack", type=Path, default=BUILD / "bin/kpack", help="the tool to test")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        outcome = compare_programs(options.seed, options.count, folder, options.kpack)
    for difference in outcome.differences:
        print(difference, end="\n\n")
    print(f"{outcome.compared} compared, {len(outcome.differences)} differ; {outcome.failed_alone} more failed alone")
    return 1 if outcome.differences or outcome.compared < options.count else 0


if __name__ == "__main__":
    sys.exit(main())

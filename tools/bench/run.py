#!/usr/bin/env python3
"""Runs the benchmarks, on the GPU too if there is one, and holds them against their targets.

It prints a table, and writes bench.json and a chart. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import applications
import chart
import nvrtc_scale
import retarget
import start
import tensorflow_start
from targets import (
    PEERS,
    Medians,
    Row,
    application_rows,
    copy_rows,
    gpu_rows,
    guess_rows,
    host_rows,
    isolation_rows,
    memory_rows,
    nvrtc_rows,
    ratio,
    results_row,
    retarget_rows,
    stack_rows,
    start_rows,
    tensorflow_rows,
    tenth_rows,
    time_rows,
)

PROGRAMS = Path(__file__).resolve().parents[2] / "build/bin"
# The shape of llama.cpp's CUDA library.
MODULES, KERNELS = 126, 4432
STARTS = {"driver_cold": "The driver", "kpack_cold": "kpack", "kpack_profile": "kpack with a profile"}
DRIVER_PEERS = ("driver", "tuned")
REPEATS = 3
PARTS = ("size", "parts", "time", "memory", "nvrtc", "gpu", "tenth", "retarget", "eager", "guesses")


def generate_modules(folder: Path) -> list[Path]:
    paths = []
    for module in range(MODULES):
        text = ".version 8.0\n.target sm_80\n.address_size 64\n"
        for kernel in range(module, KERNELS, MODULES):
            text += f".visible .entry _Z9transformILi{kernel}EEvPj(.param .u64 data)\n{{\n"
            text += ".reg .b32 %x, %y;\n.reg .b64 %p;\nld.param.u64 %p, [data];\nmov.u32 %y, %tid.x;\n"
            for step in range(50 + kernel % 500):
                text += f"ld.volatile.u32 %x, [%p+{4 * step}];\nmad.lo.u32 %y, %y, %x, {kernel};\n"
            text += "st.u32 [%p], %y;\nret;\n}\n"
        paths.append(folder / f"module{module}.ptx")
        paths[-1].write_text(text)
    return paths


def kpack(*arguments: object) -> str:
    return subprocess.run(
        [PROGRAMS / "kpack", *map(str, arguments)], stdout=subprocess.PIPE, check=True, text=True
    ).stdout


@dataclass
class Inputs:
    package: Path
    source: Path  # What the package was made from, or else the package.
    scratch: Path

    def measure(self, names: str, prefix: tuple[Path | str, ...] = (), **env: str) -> Medians:
        """Each benchmark's medians, or its only run."""
        command = [*prefix, PROGRAMS / "kpack_bench", self.package, self.source]
        command += [f"--benchmark_filter={names}", "--benchmark_format=json"]
        environment = os.environ | {"CUDA_CACHE_DISABLE": "1", "KPACK_CACHE_DIR": str(self.scratch / "cache")} | env
        output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
        runs = json.loads(output)["benchmarks"]
        return {run["name"].split("/")[0]: run for run in runs if run.get("aggregate_name", "median") == "median"}


def middle_run(runs: list[dict[str, float]]) -> dict[str, float]:
    ranked = sorted(runs, key=lambda run: run["seconds"])
    return ranked[len(ranked) // 2] | {"least": ranked[0]["seconds"], "most": ranked[-1]["seconds"]}


def compile_every_tenth(inputs: Inputs, on_gpu: bool) -> Medians:
    """The peers take turns, since a shared machine's speed drifts."""
    tuning = {"tuned": {"CUDA_BINARY_LOADER_THREAD_COUNT": str(os.cpu_count())}}
    runs: dict[str, list[dict[str, float]]] = {how: [] for how in PEERS if on_gpu or how not in DRIVER_PEERS}
    prefix = "gpu_tenth" if on_gpu else "tenth"
    for _ in range(REPEATS):
        for how, done in runs.items():
            done += inputs.measure(f"^{prefix}_{how}", (), **tuning.get(how, {})).values()
            print(f"Every tenth module, run {len(done)}: {PEERS[how]}, {done[-1]['seconds']:.3g} s", file=sys.stderr)
    return {how: middle_run(done) for how, done in runs.items()}


def measure_on_gpu(inputs: Inputs) -> Medians:
    medians = inputs.measure("gpu_(first_launch|serving)") | inputs.measure("gpu_first_delta")
    launcher = (PROGRAMS / "kpack", "run", "--")
    deferred = inputs.measure("gpu_launch", launcher, KPACK_DEFER="always", KPACK_CACHE_DISABLE="1")["gpu_launch"]
    return medians | inputs.measure("gpu_launch", launcher) | {"gpu_deferred_launch": deferred}


def has_gpu() -> bool:
    doctor = subprocess.run([PROGRAMS / "kpack", "doctor", "--json"], stdout=subprocess.PIPE, check=False)
    return bool(json.loads(doctor.stdout)["devices"])


def size_row(package: Path, library: Path) -> Row:
    modules = json.loads(kpack("inspect", "--json", library))["modules"]
    stored = sum(image["stored_bytes"] for module in modules for image in module["images"])
    return ratio("The package's size, against the fatbins'", package.stat().st_size / 1e6, stored / 1e6, "MB", 0.65)


def tensorflow(folder: Path, scratch: Path, retargets: bool) -> Iterator[Row]:
    timings = tensorflow_start.measure(folder, scratch, REPEATS)
    yield from tensorflow_rows(timings)
    if retargets:
        cost, copy = tensorflow_start.measure_copy_of_2_6(folder, scratch, 3 * REPEATS)
        yield from retarget_rows("TensorFlow 2.6", cost)
        yield Row("The copy's start on runtime 11.2, s", copy.seconds, 2.5, copy.spread)
        yield results_row(timings | {"copy": copy})
        yield from copy_rows("TensorFlow 2.15", *tensorflow_start.measure_copy_of_2_15(folder, scratch, 3 * REPEATS))


def chosen_applications(given: argparse.Namespace) -> list[applications.Application]:
    chosen = applications.llama(given.llama.resolve()) if given.llama else []
    if given.tensorflow:
        chosen.append(applications.tensorflow(given.tensorflow.resolve()))
    if given.xgboost:
        chosen.append(applications.xgboost(given.xgboost.resolve()))
    return chosen


def start_panels(starts: dict[str, applications.Starts]) -> dict[str, dict[str, float]]:
    """Of an application's several models, only the first is drawn."""
    firsts = {name.partition(",")[0]: name for name in reversed(starts)}.values()
    return {
        f"{name}: seconds to the first result, cold": {label: timings[how].seconds for how, label in STARTS.items()}
        for name, timings in starts.items()
        if name in firsts
    }


def run(given: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    on_gpu = has_gpu()
    if not on_gpu:
        print("There is no GPU, so nothing is measured against the driver.", file=sys.stderr)
    package = given.file
    panels: dict[str, dict[str, float]] = {}
    if not given.file or given.file.suffix != ".kpk":
        package = scratch / "bench.kpk"
        weighed = given.file and "size" not in given.skip
        files = [given.file] if given.file else generate_modules(scratch)
        kpack("build", "-o", package, *files, *([] if weighed else ["--compression=3"]))
        if weighed:
            yield size_row(package, given.file)
    inputs = Inputs(package, given.file or package, scratch)
    if "parts" not in given.skip:
        yield from host_rows(inputs.measure("-gpu_|whole_|tenth_"))
    if "time" not in given.skip:
        threads, processes = (inputs.measure("whole_time", KPACK_ISOLATION=mode) for mode in ("thread", "process"))
        yield from time_rows(threads)
        yield from isolation_rows(threads["whole_time"], processes["whole_time"])
    if "memory" not in given.skip:
        yield from memory_rows(inputs.measure("whole_memory"))
    if "nvrtc" not in given.skip:
        yield from nvrtc_rows(*(nvrtc_scale.measure(count, scratch, 3 * REPEATS) for count in (100, 1000)))
    if given.program:
        timings = start.measure(shlex.split(given.program), scratch, REPEATS)
        yield from start_rows(timings)
        panels |= start_panels({"The program": timings})
        if given.file and package != given.file and "eager" not in given.skip:
            eager, warm_seconds = start.measure_eager(shlex.split(given.program), given.file, scratch)
            floor = warm_seconds + timings["kpack_warm"].seconds
            yield ratio("An eager cold start, against a full warm-up and a warm start", eager.seconds, floor, "s", 1.2)
    if chosen := chosen_applications(given):
        starts = applications.measure(chosen, scratch, REPEATS)
        yield from application_rows(starts)
        panels |= start_panels(starts)
        if "guesses" not in given.skip:
            yield from guess_rows(applications.compare_guesses(chosen[0], scratch, REPEATS))
    if given.program and given.file and package != given.file and "retarget" not in given.skip:
        program = shlex.split(given.program)
        yield from copy_rows(given.file.name, *retarget.measure_program(program, given.file, scratch, 3 * REPEATS))
    for stack in applications.stacks(given.stacks.resolve()) if given.stacks else []:
        yield from stack_rows(stack.name, applications.measure_with_kpack(stack, scratch, REPEATS))
    if given.tensorflow:
        yield from tensorflow(given.tensorflow.resolve(), scratch, "retarget" not in given.skip)
    if "gpu" not in given.skip and on_gpu:
        yield from gpu_rows(measure_on_gpu(inputs))
    if "tenth" not in given.skip:
        tenth = compile_every_tenth(inputs, on_gpu)
        yield from tenth_rows(tenth)
        panels["Seconds to compile every tenth module"] = {PEERS[how]: done["seconds"] for how, done in tenth.items()}
    if panels:
        (given.output / "bench.svg").write_text(chart.draw(panels))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a package or a library; by default one is generated")
    parser.add_argument("--program", metavar="COMMAND", help="also time this program's start, as start.py does")
    for name in ("llama", "stacks", "tensorflow", "xgboost"):
        parser.add_argument(f"--{name}", type=Path, metavar="DIR", help=f"also time what {name}/prepare.sh has made")
    parser.add_argument("--skip", action="append", default=[], choices=PARTS, help="leave a part out; repeats")
    parser.add_argument("--output", type=Path, default=PROGRAMS.parent, help="the results' folder; build/ by default")
    given = parser.parse_args()
    given.output.mkdir(parents=True, exist_ok=True)
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        try:
            for row in run(given, Path(scratch)):
                print(row, flush=True)
                results.append(asdict(row) | {"met": row.met})
                (given.output / "bench.json").write_text(json.dumps(results, indent=2))
        except subprocess.CalledProcessError as error:
            sys.exit(f"error: {error}")
    return 0 if all(result["met"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Runs the benchmarks, on the GPU too if there is one, and holds them against their targets.

It prints a table, and writes bench.json and a chart. Exits with 1 if a target is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "build/bin"
# The shape of llama.cpp's CUDA library.
MODULES, KERNELS = 126, 4432
SASS_SOURCE = """
__device__ unsigned sink;
template <int N> __global__ void work(int x) {
#pragma unroll
  for (int i = 0; i < 200 + N; ++i) x = (x ^ (x >> (1 + (i * N) % 29))) * (2654435761u + i);
  sink = x;
}
"""
PEERS = {"driver": "The driver", "tuned": "The driver, tuned", "modules": "Whole modules, all cores", "kpack": "kpack"}
Medians = dict[str, dict[str, float]]


@dataclass
class Row:
    measure: str
    value: float
    target: float
    detail: str = ""
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.target if self.at_least else self.value <= self.target


def ratio(measure: str, value: float, base: float, unit: str, target: float, at_least: bool = False) -> Row:
    return Row(measure, value / base, target, f"{value:.4g} against {base:.4g} {unit}", at_least)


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


def measure(package: Path, stem: Path, names: str, prefix: tuple[Path | str, ...] = (), **env: str) -> Medians:
    """Each benchmark's medians, or its only run."""
    command = [
        *prefix,
        PROGRAMS / "kpack_bench",
        package,
        stem,
        f"--benchmark_filter={names}",
        "--benchmark_format=json",
    ]
    environment = os.environ | {"CUDA_CACHE_DISABLE": "1", "KPACK_CACHE_DIR": str(stem.parent / "cache")} | env
    results = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)[
        "benchmarks"
    ]
    return {
        result["name"].split("/")[0]: result for result in results if result.get("aggregate_name", "median") == "median"
    }


def host_rows(m: Medians) -> list[Row]:
    hits, inputs, waits = m["cache_size"], m["input_size"], m["waits"]
    return [
        Row(f"Open {m['open']['kernels']:.0f} kernels, ms", m["open"]["real_time"], 5),
        Row("Warm the median kernel, ms beyond its compile", m["warm_median_kernel"]["overhead_ms"], 50),
        Row("Warm in the largest module, ms beyond its compile", m["warm_in_largest_module"]["overhead_ms"], 50),
        Row("Clean, split and hash, MB/s", m["split_largest_module"]["bytes_per_second"] / 1e6, 500, at_least=True),
        Row("A waiting kernel starts in a full pool, ms", m["queue"]["start_ms"], 10),
        ratio("A hit among 100,000 entries, against 100", hits["large_us"], hits["small_us"], "us", 1.5),
        ratio("Time for 44,320 kernels, against 4,432", inputs["ms_10"], inputs["ms_1"], "ms", 15),
        ratio("Memory for 44,320 kernels, against 4,432", inputs["mib_10"], inputs["mib_1"], "MiB", 15),
        ratio("Fork as a compile starts, against the compile", waits["fork_ms"], waits["compile_ms"], "ms", 1.2),
        ratio("Exit a third into a compile, against it", waits["exit_ms"], waits["compile_ms"], "ms", 1.2),
    ]


def whole_rows(m: Medians) -> list[Row]:
    whole = m["whole"]
    memory = f"of {whole['budget_mib']:.0f} MiB allowed; {whole['after_mib']:.0f} MiB afterwards"
    forecast = f"{whole['eta_s']:.1f} s forecast, {whole['left_s']:.1f} s left; longest unit {whole['longest_s']:.1f} s"
    return [
        ratio("A full warm-up, against its ideal", whole["wall_s"], whole["ideal_s"], "s", 1.1),
        Row("Its peak memory, MiB", whole["peak_mib"], whole["budget_mib"] + 95, memory),
        Row("Its ETA's error at a fifth", abs(whole["eta_s"] / whole["left_s"] - 1), 0.25, forecast),
        Row("A warm hit for the median kernel, ms", whole["hit_ms"], 0.3),
    ]


def measure_on_gpu(package: Path, stem: Path) -> Medians:
    source = stem.with_suffix(".cu")
    source.write_text(SASS_SOURCE + "".join(f"template __global__ void work<{n}>(int);\n" for n in range(100)))
    kpack(
        "build", "--fatbin", "-o", stem.with_suffix(".fatbin"), "--arch", "native", source, "--", "--compress-mode=size"
    )
    kpack("build", "-o", stem.with_suffix(".kpk"), stem.with_suffix(".fatbin"))
    medians = measure(package, stem, "gpu_(tenth_(driver|modules|kpack)|first_launch|serving)")
    medians |= measure(package, stem, "gpu_tenth_tuned", CUDA_BINARY_LOADER_THREAD_COUNT=str(os.cpu_count()))
    return medians | measure(package, stem, "gpu_launch", (PROGRAMS / "kpack", "run", "--"))


def gpu_rows(m: Medians) -> list[Row]:
    tenth = {how: m[f"gpu_tenth_{how}"]["seconds"] for how in PEERS}
    first, launch, serving = m["gpu_first_launch"], m["gpu_launch"], m["gpu_serving"]
    return [
        *(
            ratio(f"Every tenth module, against: {PEERS[how].lower()}", tenth[how], tenth["kpack"], "s", target, True)
            for how, target in (("driver", 9), ("tuned", 2.5), ("modules", 1))
        ),
        ratio("Open to first launch with SASS, against a fatbin", first["kpack_ms"], first["driver_ms"], "ms", 1),
        ratio("A launch through the API", launch["api_us"], launch["plain_us"], "us", 1.03),
        ratio("A launch under the adapter", launch["adapter_us"], launch["plain_us"], "us", 1.03),
        ratio("Tokens during a warm-up", serving["beside"], serving["alone"], "a second", 0.9, True),
    ]


def draw_chart(m: Medians) -> str:
    seconds = {title: m[f"gpu_tenth_{how}"]["seconds"] for how, title in PEERS.items()}
    shapes = ['<text x="12" y="24" font-weight="bold">Seconds to compile every tenth module</text>']
    for row, (title, value) in enumerate(seconds.items()):
        top, width = 40 + 30 * row, 380 * value / max(seconds.values())
        colour = "#1a7f37" if title == "kpack" else "#8c959f"
        shapes += [
            f'<text x="190" y="{top + 16}" text-anchor="end">{title}</text>',
            f'<rect x="200" y="{top}" width="{width:.0f}" height="22" fill="{colour}"/>',
            f'<text x="{206 + width:.0f}" y="{top + 16}">{value:.1f}</text>',
        ]
    head = '<svg xmlns="http://www.w3.org/2000/svg" width="640" height="168" font-family="sans-serif" font-size="14">'
    return "\n".join([head, '<rect width="640" height="168" fill="white"/>', *shapes, "</svg>\n"])


def run(file: Path | None, scratch: Path, quick: bool, output: Path) -> list[Row]:
    package, stem = file if file and file.suffix == ".kpk" else scratch / "bench.kpk", scratch / "sass"
    rows = []
    if package != file:
        kpack("build", "-o", package, *([file] if file else [*generate_modules(scratch), "--compression=3"]))
    if file and package != file:
        stored = sum(
            image["stored_bytes"]
            for module in json.loads(kpack("inspect", "--json", file))["modules"]
            for image in module["images"]
        )
        rows.append(
            ratio("The package's size, against the fatbins'", package.stat().st_size / 1e6, stored / 1e6, "MB", 0.65)
        )
    medians = measure(package, stem, "-gpu_|whole")
    rows += host_rows(medians)
    if not quick:
        rows += whole_rows(measure(package, stem, "whole"))
        doctor = subprocess.run([PROGRAMS / "kpack", "doctor", "--json"], stdout=subprocess.PIPE, check=False)
        if json.loads(doctor.stdout)["devices"]:
            medians = measure_on_gpu(package, stem)
            rows += gpu_rows(medians)
            (output / "bench.svg").write_text(draw_chart(medians))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a package or a library; by default one is generated")
    parser.add_argument("--quick", action="store_true", help="leave out the full warm-up and the GPU")
    parser.add_argument(
        "--output", type=Path, default=PROGRAMS.parent, help="the folder for the results; build/ by default"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            rows = run(given.file, Path(scratch), given.quick, given.output)
        except subprocess.CalledProcessError:
            return 1  # The program has said why.
    for row in rows:
        target = f"{'at least' if row.at_least else 'at most'} {row.target:g}"
        print(
            f"{row.measure:<54}{row.value:9.3f}  {'met' if row.met else 'MISSED':<7}{target:<14}{row.detail}".rstrip()
        )
    (given.output / "bench.json").write_text(json.dumps([asdict(row) | {"met": row.met} for row in rows], indent=2))
    return 0 if all(row.met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())

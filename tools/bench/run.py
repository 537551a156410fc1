#!/usr/bin/env python3
"""Runs the benchmarks and holds them against their targets. Exits with 1 if one is missed."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[2] / "build/bin"
# The shape of llama.cpp's CUDA library.
MODULES, KERNELS = 126, 4432
OPEN_TARGET_MS, OVERHEAD_TARGET_MS = 5, 50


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


def measure(package: Path) -> dict[str, dict[str, float]]:
    """Returns each benchmark's medians."""
    command = [str(PROGRAMS / "kpack_bench"), str(package), "--benchmark_format=json"]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)["benchmarks"]
    return {result["name"].split("/")[0]: result for result in results if result["aggregate_name"] == "median"}


def report(medians: dict[str, dict[str, float]]) -> bool:
    """Prints a table, and says whether every target was met."""
    opening = medians["open"]
    rows = [(f"Open {opening['kernels']:.0f} kernels", opening["real_time"], OPEN_TARGET_MS, "")]
    for name, title in (
        ("warm_median_kernel", "the median kernel"),
        ("warm_in_largest_module", "in the largest module"),
    ):
        warm = medians[name]
        ratio = warm["real_time"] / warm["compile_ms"]
        detail = f"{ratio:.2f} times its {warm['compile_ms']:.0f} ms compile; {warm['cached_ms']:.1f} ms once cached"
        rows.append((f"Warm {title}, beyond its compile", warm["overhead_ms"], OVERHEAD_TARGET_MS, detail))
    for title, value, target, detail in rows:
        print(f"{title:<48}{value:7.2f} ms  {'under' if value < target else 'OVER'} {target:>2} ms  {detail}".rstrip())
    speed = medians["split_largest_module"]["bytes_per_second"] / 1e6
    print(f"{'Clean, split and hash the largest module':<48}{speed:7.0f} MB/s")
    hits, inputs, waits = medians["cache_size"], medians["input_size"], medians["waits"]
    ratios = [
        ("A hit among 100,000 entries, against 100", hits["large_us"], hits["small_us"], "us", 1.5),
        ("Time for 44,320 kernels, against 4,432", inputs["ms_10"], inputs["ms_1"], "ms", 15),
        ("Memory for 44,320 kernels, against 4,432", inputs["mib_10"], inputs["mib_1"], "MiB", 15),
        ("Fork as a compile starts, against the compile", waits["fork_ms"], waits["compile_ms"], "ms", 1.2),
        ("Exit a third into a compile, against it", waits["exit_ms"], waits["compile_ms"], "ms", 1.2),
    ]
    for title, value, base, unit, most in ratios:
        verdict = "under" if value < most * base else "OVER"
        print(f"{title:<48}{value / base:7.2f}     {verdict} {most}  {value:.0f} and {base:.0f} {unit}")
    return all(row[1] < row[2] for row in rows) and all(row[1] < row[4] * row[2] for row in ratios)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/dev bench", description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="a package or a library; by default one is generated")
    file: Path | None = parser.parse_args().file
    with tempfile.TemporaryDirectory() as scratch:
        package = file if file and file.suffix == ".kpk" else Path(scratch) / "bench.kpk"
        try:
            if package != file:
                inputs = [file] if file else generate_modules(Path(scratch))
                subprocess.run([str(PROGRAMS / "kpack"), "build", "-o", str(package), *map(str, inputs)], check=True)
            return 0 if report(measure(package)) else 1
        except subprocess.CalledProcessError:
            return 1  # The program has said why.


if __name__ == "__main__":
    sys.exit(main())

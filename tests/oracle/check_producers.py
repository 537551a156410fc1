"""Judges kpack's units for what real compilers write. `tools/dev producers` installs them and runs this."""

import dataclasses
import os
import sys
from pathlib import Path

from compare_units import DEPS, TOOLS, judge_text
from judge import run

HERE = Path(__file__).resolve().parent / "producers"
SOURCE = HERE / "state.cu"
INSTALLED = DEPS / "producers"
NEWEST = INSTALLED / "cuda13/nvidia/cu13/bin"


def commands(clang):
    """Each producer's name, and a command that prints PTX."""
    to_output = ["-o", "/dev/stdout", SOURCE]
    for flags in ([], ["-lineinfo"], ["-G"]):
        for version in (11, 12):
            folder = INSTALLED / f"cuda{version}/nvidia/cuda_nvrtc/lib"
            library = next(folder.glob("libnvrtc.so.*"))
            script = ["env", f"LD_LIBRARY_PATH={folder}", sys.executable, HERE / "by_nvrtc.py"]
            yield f"NVRTC {version} {flags}", [*script, library, SOURCE, "-std=c++17", "-arch=compute_80", *flags]
        for name, nvcc in [("nvcc", os.environ["CUDACXX"]), ("the newest nvcc", NEWEST / "nvcc")]:
            yield f"{name} {flags}", [nvcc, "-ptx", "-arch=compute_80", *flags, *to_output]
    spaces = [f"-D__{space}__=__attribute__(({space}))" for space in ("global", "device", "constant", "shared")]
    device_only = ["-x", "cuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80", "-nocudainc", "-nocudalib", "-S", "-w"]
    for flags in (["-O0"], ["-O3"], ["-O3", "-gline-directives-only"], ["-O3", "-fcuda-short-ptr"]):
        yield f"clang {flags}", [clang, *device_only, *spaces, *flags, *to_output]
    python = ["env", f"PYTHONPATH={INSTALLED / 'python'}"]
    for lines in (0, 1):
        yield f"Numba, line information {lines}", [*python, sys.executable, HERE / "by_numba.py", lines]
        switch = f"TRITON_DISABLE_LINE_INFO={1 - lines}"
        yield f"Triton, line information {lines}", [*python, switch, sys.executable, HERE / "by_triton.py"]


def main():
    tools = dataclasses.replace(TOOLS, ptxas=NEWEST / "ptxas")  # It reads every older PTX too.
    failures = 0
    for name, command in commands(sys.argv[1]):
        verdict = judge_text(run(*command), tools=tools)
        print(f"{name}: {verdict.kernels} kernels in {verdict.units} units, {verdict.copies} repeated literals")
        for difference in verdict.differences:
            print(" ", difference)
        failures += bool(verdict.differences) or verdict.kernels == 0
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

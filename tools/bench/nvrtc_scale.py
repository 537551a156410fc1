"""How a warm start grows with the number of recorded NVRTC programs. They all include one large header.

As a script, this is the program that is measured: nvrtc_scale.py NVRTC COUNT HEADER
"""

import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from start import KPACK

HEADER_BYTES = 1 << 20


@dataclass
class Usage:
    seconds: float
    peak_mib: float
    read_bytes: float


def compile_programs(library: str, count: int, header: Path) -> Usage:
    nvrtc, program = ctypes.CDLL(library), ctypes.c_void_p()
    options = (ctypes.c_char_p * 2)(b"-arch=sm_90", f"-I{header.parent}".encode())
    started = time.monotonic()
    for number in range(count):
        source = f"#include <{header.name}>\n__global__ void k(int* p) {{ *p = {number}; }}"
        nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
        if nvrtc.nvrtcCompileProgram(program, len(options), options) != 0:
            sys.exit(f"error: program {number} did not compile")
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    seconds = time.monotonic() - started
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return Usage(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, int(counters["rchar"]))


def measure(count: int, scratch: Path, repeats: int) -> Usage:
    """Records `count` programs, and returns the medians of warm starts with that recording.

    It uses the NVRTC of the toolkit whose nvcc is $CUDACXX.
    """
    library = next(Path(os.environ["CUDACXX"]).resolve().parents[1].glob("lib*/libnvrtc.so.1[0-9]"))
    folder = scratch / f"nvrtc{count}"
    folder.mkdir()
    header, profile = folder / "shared.h", folder / "profile"
    header.write_text(" " * HEADER_BYTES)
    environment = os.environ | {"KPACK_CACHE_DIR": str(folder / "cache")}

    def run(flag: str) -> Usage:
        program = (sys.executable, "-B", __file__, library, count, header)
        command = [str(part) for part in (KPACK, "--quiet", "run", flag, profile, "--", *program)]
        return Usage(**json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout))

    run("--record")
    runs = [asdict(run("--profile")) for _ in range(repeats)]
    return Usage(**{name: statistics.median(each[name] for each in runs) for name in runs[0]})


if __name__ == "__main__":
    print(json.dumps(asdict(compile_programs(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])))))

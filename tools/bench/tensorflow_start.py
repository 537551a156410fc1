"""Times TensorFlow 2.6's start on the runtimes of CUDA 11, in a folder that tensorflow/prepare.sh has made."""

import os
import sys
import tempfile
from pathlib import Path

from start import KPACK, Timing, median_of, run_once


def measure(folder: Path, scratch: Path, repeats: int) -> dict[str, Timing]:
    """The driver is timed only on runtime 11.8. On 11.2 it compiles every module before the first result."""
    program = [sys.executable, str(folder / "pipeline.py"), str(folder / "2.6/_pywrap_tensorflow_internal.so")]
    under_kpack = [KPACK, "run", "--", *program]

    def run(command: list[str], runtime: str, caches: Path) -> Timing:
        libraries = [str(folder / part) for part in ("2.6", f"runtime/{runtime}", "stubs")]
        return run_once(
            command,
            caches,
            LD_LIBRARY_PATH=":".join([*libraries, os.environ.get("LD_LIBRARY_PATH", "")]),
            TF_FORCE_GPU_ALLOW_GROWTH="true",
            TF_CPP_MIN_LOG_LEVEL="2",
            XLA_FLAGS=f"--xla_gpu_cuda_data_dir={os.environ.get('CUDA_HOME', '/usr/local/cuda')}",
        )

    results = {}
    for runtime in ("11.2", "11.8"):
        caches = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(repeats)]
        for how in ("cold", "warm"):
            results[f"{runtime} {how}"] = median_of([run(under_kpack, runtime, each) for each in caches])
    results["11.8 driver"] = run(program, "11.8", Path(tempfile.mkdtemp(dir=scratch)))
    return results

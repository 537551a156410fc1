"""Times TensorFlow's start, in a folder that tensorflow/prepare.sh has made."""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import retarget
from start import KPACK, Timing, median_of, run_once

LIBRARIES = {"2.6": "_pywrap_tensorflow_internal.so", "2.15": "libtensorflow_cc.so.2"}


@dataclass
class Pipeline:
    folder: Path
    library: Path
    runtime: str

    @staticmethod
    def stock(folder: Path, version: str, runtime: str) -> "Pipeline":
        return Pipeline(folder, folder / version / LIBRARIES[version], runtime)

    def run(self, caches: Path, *launcher: str, **variables: str) -> Timing:
        search = [self.library.parent, self.folder / "runtime" / self.runtime, self.folder / "stubs"]
        return run_once(
            [*launcher, sys.executable, str(self.folder / "pipeline.py"), str(self.library)],
            caches,
            LD_LIBRARY_PATH=":".join([*map(str, search), os.environ.get("LD_LIBRARY_PATH", "")]),
            TF_FORCE_GPU_ALLOW_GROWTH="true",
            TF_CPP_MIN_LOG_LEVEL="2",
            XLA_FLAGS=f"--xla_gpu_cuda_data_dir={os.environ.get('CUDA_HOME', '/usr/local/cuda')}",
            **variables,
        )


def measure(folder: Path, scratch: Path, repeats: int) -> dict[str, Timing]:
    """The driver is timed only on runtime 11.8. On 11.2 it compiles every module before the first result."""
    results = {}
    for runtime in ("11.2", "11.8"):
        pipeline = Pipeline.stock(folder, "2.6", runtime)
        caches = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(repeats)]
        for how in ("cold", "warm"):
            results[f"{runtime} {how}"] = median_of([pipeline.run(each, KPACK, "run", "--") for each in caches])
    results["11.8 driver"] = pipeline.run(Path(tempfile.mkdtemp(dir=scratch)))
    return results


def retargeted(stock: Pipeline, scratch: Path) -> tuple[retarget.Cost, Pipeline]:
    """A few modules are PTX in strings, which the pipeline does not use. The other SASS has been blanked."""
    copy = Path(tempfile.mkdtemp(dir=scratch))
    cost = retarget.make_copy(stock.library.parent, copy, scratch, "--allow-gaps", "--drop=others")
    return cost, Pipeline(stock.folder, copy / stock.library.name, stock.runtime)


def measure_copy_of_2_6(folder: Path, scratch: Path, repeats: int) -> tuple[retarget.Cost, Timing]:
    cost, copy = retargeted(Pipeline.stock(folder, "2.6", "11.2"), scratch)
    return cost, median_of([copy.run(scratch, **retarget.NO_JIT) for _ in range(repeats)])


def measure_copy_of_2_15(folder: Path, scratch: Path, repeats: int) -> tuple[retarget.Cost, dict[str, Timing]]:
    stock = Pipeline.stock(folder, "2.15", "12.2")
    cost, copy = retargeted(stock, scratch)
    return cost, retarget.compare_starts(
        lambda *launcher: stock.run(scratch, *launcher),
        lambda: copy.run(copy.library.parent, **retarget.NO_JIT),
        repeats,
    )

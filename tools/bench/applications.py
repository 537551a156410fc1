"""Times the cold starts of stock applications, in the folders that their prepare.sh scripts have made."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from start import KPACK, Timing, median_of, run_once
from tensorflow_start import Pipeline

QUANTISATIONS = ("Q4_K_M", "Q5_K_M", "Q8_0", "IQ4_XS")
Starts = dict[str, Timing]


@dataclass
class Application:
    name: str
    run: Callable[..., Timing]  # As Pipeline.run.


def from_command(name: str, *command: Path | str) -> Application:
    def run(caches: Path, *launcher: str, **variables: str) -> Timing:
        return run_once([*launcher, *map(str, command)], caches, **variables)

    return Application(name, run)


def llama(folder: Path) -> list[Application]:
    """Makes the models that are missing."""
    weights, applications = folder / "f16.gguf", []
    if not weights.exists():
        subprocess.run([sys.executable, folder / "make_model.py", weights], check=True)
    for quantisation in QUANTISATIONS:
        model = folder / f"{quantisation}.gguf"
        if not model.exists():
            subprocess.run(
                [folder / "bin/llama-quantize", weights, model, quantisation], capture_output=True, check=True
            )
        applications.append(from_command(f"llama.cpp, {quantisation}", folder / "bin/first_token", model))
    return applications


def tensorflow(folder: Path) -> Application:
    return Application("TensorFlow 2.15", Pipeline.stock(folder, "2.15", "12.2").run)


def xgboost(folder: Path) -> Application:
    return from_command("XGBoost 1.7", sys.executable, folder / "train.py", folder / "xgboost/lib/libxgboost.so")


def stacks(folder: Path) -> list[Application]:
    """Those that stacks/prepare.sh has made there. `flash` runs in this Python, which must have PyTorch 2.11."""
    scripts = Path(__file__).with_name("stacks")
    search = f"LD_LIBRARY_PATH={folder / 'keras/lib'}:{os.environ.get('LD_LIBRARY_PATH', '')}"
    tensorflow_settings = ("env", search, "TF_CPP_MIN_LOG_LEVEL=2", "TF_FORCE_GPU_ALLOW_GROWTH=true")
    commands: dict[str, tuple[Path | str, ...]] = {
        "flash": (sys.executable, "-B", scripts / "flash_attention.py", folder / "flash/_vllm_fa2_C.abi3.so"),
        "torch": (folder / "torch/bin/python", "-B", scripts / "torch_models.py"),
        "keras": (*tensorflow_settings, folder / "keras/bin/python", "-B", scripts / "keras_models.py"),
    }
    return [from_command(name, *command) for name, command in commands.items() if (folder / name).exists()]


def measure_with_kpack(application: Application, scratch: Path, repeats: int) -> Starts:
    """The three kinds of start take turns, since a shared machine's speed drifts."""
    runs: dict[str, list[Timing]] = {"kpack_cold": [], "kpack_profile": [], "kpack_warm": []}
    for _ in range(repeats):
        first, second = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
        profile = str(first / "profile")
        runs["kpack_cold"].append(application.run(first, KPACK, "run", "--record", profile, "--"))
        runs["kpack_profile"].append(application.run(second, KPACK, "run", "--profile", profile, "--"))
        runs["kpack_warm"].append(application.run(second, KPACK, "run", "--"))
    return {how: median_of(timings) for how, timings in runs.items()}


def measure(applications: list[Application], scratch: Path, repeats: int) -> dict[str, Starts]:
    """The driver compiles on one thread and takes long, so its starts run once, side by side."""
    with ThreadPoolExecutor(len(applications)) as pool:
        by_driver = list(pool.map(lambda each: each.run(Path(tempfile.mkdtemp(dir=scratch))), applications))
    return {
        application.name: {"driver_cold": cold} | measure_with_kpack(application, scratch, repeats)
        for application, cold in zip(applications, by_driver, strict=True)
    }


@contextmanager
def busy(cpus: list[int]) -> Iterator[None]:
    with ExitStack() as stack:
        for cpu in cpus:
            spinner = subprocess.Popen(["taskset", "-c", str(cpu), "sh", "-c", "while :; do :; done"])
            stack.enter_context(spinner)
            stack.callback(spinner.kill)
        yield


def compare_guesses(application: Application, scratch: Path, repeats: int) -> dict[str, Starts]:
    """Cold starts with and without guesses, in turns, where there are few idle cores or none."""
    cpus, results = sorted(os.sched_getaffinity(0)), {}
    conditions = {"on 2 cores": (cpus[:2], []), "on 4 cores": (cpus[:4], []), "with every core busy": (cpus, cpus)}
    for condition, (allowed, taken) in conditions.items():
        launcher = ("taskset", "-c", ",".join(map(str, allowed)), KPACK, "run", "--")
        runs: dict[str, list[Timing]] = {"with": [], "without": []}
        with busy(taken):
            for _ in range(repeats):
                runs["with"].append(application.run(Path(tempfile.mkdtemp(dir=scratch)), *launcher))
                runs["without"].append(
                    application.run(Path(tempfile.mkdtemp(dir=scratch)), *launcher, KPACK_GUESSES="0")
                )
        results[condition] = {how: median_of(timings) for how, timings in runs.items()}
    return results

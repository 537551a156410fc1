"""Real libraries on a real GPU: under `kpack run` each gives its own results, cold, warm and with eager loading."""

import importlib.util
import json
import os
import sys
from pathlib import Path

from kpack_test import NVCC, GpuTest, compiled_in

PROGRAMS = Path(__file__).parent / "sweep"
LIBRARIES = Path(NVCC).resolve().parents[1] / "lib64"


class Sweep(GpuTest):
    def setUp(self):
        super().setUp()
        self.environment |= {
            "KPACK_LOG": "info",
            "KPACK_STATUS_FILE": "status.json",
            "CUDA_CACHE_PATH": str(self.folder / "driver_cache"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }

    def compare(self, *command):
        """Returns the adapter's report."""

        def results(run):
            return dict(line.rsplit(" ", 1) for line in run.stdout.splitlines())

        first, second = (results(self.execute(*command)) for _ in range(2))
        repeatable = {name: digest for name, digest in first.items() if second[name] == digest}
        self.assertGreater(len(repeatable), 0, "no result is the same in two plain runs")
        deferred = {"CUDA_MODULE_LOADING": "EAGER", "KPACK_DEFER": "always", "KPACK_CACHE_DIR": "eager"}
        eager = self.kpack("run", "--", *command, env=deferred)
        cold, warm = (self.kpack("run", "--", *command) for _ in range(2))
        for run in (eager, cold, warm):
            self.assertEqual({name: results(run)[name] for name in repeatable}, repeatable, run.stderr)
        report = json.loads((self.folder / "status.json").read_text())["adapter"]
        self.assertGreater(report["modules_served"] + report["modules_with_sass"], 0)
        print(
            f"{self.id()}: {len(repeatable)} of {len(first)} results compared; {report['modules_served']} modules "
            f"served, {report['modules_served_whole']} whole; {len(compiled_in(cold.stderr))} compiled cold, "
            f"{len(compiled_in(warm.stderr))} warm; {len(report['left_to_driver'])} left to the driver"
        )
        return report

    def build(self, name, *flags):
        ptx_only = "-gencode=arch=compute_80,code=compute_80"
        self.execute(NVCC, "-std=c++17", ptx_only, "-o", name, PROGRAMS / f"{name}.cu", *flags)
        return self.folder / name

    def check_cufft(self, file, *flags):
        if not (LIBRARIES / file).exists():
            self.skipTest(f"this test needs {file} in the toolkit")
        self.assertGreater(self.compare(self.build("cufft", *flags))["modules_served_whole"], 0)

    def check_workload(self, name, package):
        if importlib.util.find_spec(package) is None:
            self.skipTest(f"this test needs the Python package {package}")
        self.compare(sys.executable, PROGRAMS / "workloads.py", name)

    def cuda_11_command(self, name):
        if "TEST_CUDA11_LIBRARIES" not in os.environ:
            self.skipTest("TEST_CUDA11_LIBRARIES does not name a folder with the libraries of CUDA 11")
        self.environment["LD_LIBRARY_PATH"] = (
            os.environ["TEST_CUDA11_LIBRARIES"] + ":" + os.environ.get("LD_LIBRARY_PATH", "")
        )
        return sys.executable, PROGRAMS / "cuda11.py", name

    def test_curand_of_cuda_11(self):
        self.assertEqual(self.compare(*self.cuda_11_command("curand"))["unreached"], [])

    def test_cublas_and_cufft_of_cuda_11_agree_with_numpy(self):
        # The driver alone would compile for many minutes.
        for name in ("cublas", "cufft"):
            self.assertNotIn("warning", self.kpack("run", "--", *self.cuda_11_command(name)).stderr)

    def test_shared_cufft(self):
        self.check_cufft("libcufft.so", "-lcufft", f"-Xlinker=-rpath={LIBRARIES}")

    def test_static_cufft(self):
        self.check_cufft("libcufft_static.a", "-lcufft_static", "-lculibos")

    def test_thrust_and_cub(self):
        self.assertGreater(self.compare(self.build("thrust_and_cub"))["modules_served"], 0)

    def test_cublas(self):
        self.check_workload("cublas", "cupy")

    def test_cublaslt(self):
        self.check_workload("cublaslt", "torch")

    def test_cusolver(self):
        self.check_workload("cusolver", "cupy")

    def test_cusparse(self):
        self.check_workload("cusparse", "cupy")

    def test_curand(self):
        self.check_workload("curand", "cupy")

    def test_cudnn(self):
        self.check_workload("cudnn", "torch")

    def test_nccl(self):
        self.check_workload("nccl", "torch")

    def test_pytorch(self):
        self.check_workload("pytorch", "torch")

    def test_cupy(self):
        self.check_workload("cupy", "cupy")

    def test_jax(self):
        self.check_workload("jax", "jax")

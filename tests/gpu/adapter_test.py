"""Unmodified programs under the adapter, on a real GPU."""

import importlib.util
import json
import os
import re
import sys
from pathlib import Path

from kpack_test import BUILD, COMPILER, NVCC, SOURCE, GpuTest, compiled_in

NO_JIT = {} if COMPILER == "driver" else {"CUDA_DISABLE_PTX_JIT": "1"}
CASES = sorted(path.stem for path in (SOURCE / "tests/cases").glob("*.cu"))

TORCH = """
import hashlib, torch
torch.manual_seed(1)
a = torch.randn(512, 512, device="cuda")
results = (a @ a, a.half() @ a.half(), torch.softmax(a, 1), torch.linalg.solve(a, a.T), a.sort().values)
print(hashlib.sha256(b"".join(result.cpu().numpy().tobytes() for result in results)).hexdigest())
"""
CUPY = """
import hashlib, cupy
a = cupy.sin(cupy.arange(512 * 512, dtype="f4")).reshape(512, 512)
code = 'extern "C" __global__ void twice(float* x) { x[threadIdx.x] *= 2.7f; }'
cupy.RawKernel(code, "twice")((1,), (512,), (a,))
results = (a @ a, cupy.sort(a), a.sum(0), cupy.fft.fft(a))
print(hashlib.sha256(b"".join(result.get().tobytes() for result in results)).hexdigest())
"""


def plain(name):
    return re.split("[<(]", name.replace("(anonymous namespace)", ""))[0].split()[-1].split("::")[-1]


class Adapter(GpuTest):
    def setUp(self):
        super().setUp()
        self.environment |= {"KPACK_LOG": "info", "KPACK_GUESSES": "0", "KPACK_STATUS_FILE": "status.json"}

    def report(self):
        return json.loads((self.folder / "status.json").read_text())["adapter"]

    def expected_units(self, program):
        """The first kernel, without scopes and arguments, of each unit that has a kernel in the record."""
        used = {line.split()[0] for line in (self.folder / f"{program.name}.profile").read_text().splitlines()}
        units = {}
        for kernel in self.json("inspect", program, "--kernels")["kernels"]:
            units.setdefault(kernel["unit"], []).append(kernel)
            # Which kernels CUB launches depends on its version.
            if not kernel["demangled"].startswith("void cub::"):
                self.assertEqual(kernel["name"] in used, "never_launched" not in kernel["name"], kernel["demangled"])
        return [{plain(k["demangled"]) for k in unit} for unit in units.values() if used & {k["name"] for k in unit}]

    def check_cases(self, folder):
        for case in CASES:
            with self.subTest(case):
                env = NO_JIT | {"KPACK_CACHE_DIR": str(self.cache / case), "KPACK_RECORD": f"{case}.profile"}
                cold, warm = (self.kpack("run", "--", folder / case, env=env) for _ in range(2))
                self.assertEqual((cold.stdout.splitlines()[-1], warm.stdout), ("ok", cold.stdout))
                units = self.expected_units(folder / case)
                for name in compiled_in(cold.stderr):
                    units.remove(next(unit for unit in units if plain(name) in unit))
                self.assertEqual((units, compiled_in(warm.stderr), self.report()["left_to_driver"]), ([], [], []))

    def test_the_cases_with_the_static_runtime(self):
        self.check_cases(BUILD / "tests/cases")

    def test_the_cases_with_the_shared_runtime(self):
        self.check_cases(BUILD / "tests/cases/shared")

    def test_the_cases_from_another_toolkit(self):
        if "TEST_OTHER_CASES" not in os.environ:
            self.skipTest("TEST_OTHER_CASES does not name the tests/cases folder of a build with another toolkit")
        self.check_cases(Path(os.environ["TEST_OTHER_CASES"]))

    def test_the_driver_api_behaves_the_same_with_and_without(self):
        program = BUILD / "bin/driver_program"
        self.execute(program)
        self.kpack("run", "--", program, "--gtest_filter=Driver.*", env=NO_JIT)
        self.assertEqual(self.report()["left_to_driver"], [])
        self.kpack("run", "--", program)
        self.kpack("run", "--", program, env={"KPACK_COMPILER": "driver"})

    def test_a_kernel_in_a_librarys_constructor_by_each_compiler(self):
        command = ("timeout", "-s", "KILL", "60", BUILD / "bin/scripted", f"open={BUILD / 'lib/libconstructor.so'}")
        remote = {"KPACK_REMOTE": "none://unopened", "KPACK_REMOTE_UNSIGNED": "1"}
        for compiler in ("nvptx", "driver"):
            for more in ({}, remote, {"KPACK_PROFILE": str(self.write("p", "answer"))}):
                run = self.kpack(
                    "run", "--", *command, env={"KPACK_COMPILER": compiler, "KPACK_CACHE_DISABLE": "1"} | more
                )
                self.assertEqual((run.stdout, compiled_in(run.stderr)), ("ok\n", ["answer"]))

    def test_eager_loading(self):
        run = self.kpack("run", "--", BUILD / "tests/cases/device_reset", env=NO_JIT | {"CUDA_MODULE_LOADING": "EAGER"})
        self.assertEqual(compiled_in(run.stderr), ["count", "never_launched", "unrelated"])
        self.assertEqual(self.report()["left_to_driver"], [])

    def test_relocatable_code_is_left_to_the_driver(self):
        flags = (
            "-std=c++17",
            "-rdc=true",
            "-gencode=arch=compute_80,code=[sm_80,compute_80]",
            f"-L{BUILD / 'tests/cudart'}",
        )
        self.execute(NVCC, *flags, "-o", "linked", SOURCE / "tests/cases/shared_device_counter.cu")
        self.assertEqual(self.kpack("run", "--", "./linked").stdout, "ok\n")
        if self.report()["modules_with_sass"] == 0:
            self.assertIn("device link", self.report()["left_to_driver"][0]["reason"])

    def test_the_example_with_a_back_end(self):
        for compiled in (24, 0):
            output = self.execute(BUILD / "bin/backend_host", env=NO_JIT).stdout
            self.assertIn(f"All 24 results are right. {compiled} units were compiled.", output)

    def check_script(self, package, script):
        if importlib.util.find_spec(package) is None:
            self.skipTest(f"this test needs the Python package {package}")
        expected = self.execute(sys.executable, "-c", script).stdout
        self.assertEqual(self.kpack("run", "--record", "p", "--", sys.executable, "-c", script).stdout, expected)
        self.assertGreater(len((self.folder / "p").read_text().splitlines()), 3)

    def test_pytorch_with_cublas(self):
        self.check_script("torch", TORCH)

    def test_cupy(self):
        self.check_script("cupy", CUPY)

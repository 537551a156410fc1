"""Unmodified programs under the adapter, on a real GPU."""

import importlib.util
import json
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kpack_test import BUILD, COMPILER, NVCC, SOURCE, GpuTest, compiled_in

NO_JIT = {} if COMPILER == "driver" else {"CUDA_DISABLE_PTX_JIT": "1"}
EAGER = {"CUDA_MODULE_LOADING": "EAGER"}
DEFERRED = EAGER | {"KPACK_DEFER": "always"}
CUDA_11 = BUILD / "tests/cuda11"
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


class AdapterOnGpu(GpuTest):
    def setUp(self):
        super().setUp()
        self.environment |= {"KPACK_LOG": "info", "KPACK_GUESSES": "0", "KPACK_STATUS_FILE": "status.json"}

    def report(self):
        return json.loads((self.folder / "status.json").read_text())["adapter"]

    def check_deferred(self, *programs, env):
        """Each passes cold and warm with no help from the driver, and a mere look-up compiles nothing."""

        def check(program):
            cache = Path(tempfile.mkdtemp(dir=self.folder))
            own = NO_JIT | env | {"KPACK_CACHE_DIR": str(cache), "KPACK_STATUS_FILE": str(cache / "status.json")}
            cold, warm = (self.kpack("run", "--", program, env=own) for _ in range(2))
            report = json.loads((cache / "status.json").read_text())["adapter"]
            self.assertEqual((cold.stdout.splitlines()[-1], warm.stdout), ("ok", cold.stdout))
            self.assertEqual((report["left_to_driver"], report["unreached"], compiled_in(warm.stderr)), ([], [], []))
            self.assertGreater(report["kernels_deferred"], 0)
            self.assertNotIn("never_launched", compiled_in(cold.stderr))

        with ThreadPoolExecutor(6) as pool:
            for program, result in [(program, pool.submit(check, program)) for program in programs]:
                with self.subTest(program.name):
                    result.result()


class Cuda11(AdapterOnGpu):
    """TEST_CUDA11_RUNTIMES may list more folders that hold a libcudart.so.11.0."""

    def setUp(self):
        super().setUp()
        if not CUDA_11.exists():
            self.skipTest("this test needs the programs that 'tools/dev cuda11' builds")

    def with_runtime(self, folder=CUDA_11 / "runtime"):
        return {"LD_LIBRARY_PATH": f"{folder}:{self.environment.get('LD_LIBRARY_PATH', '')}"}

    def test_the_cases_with_the_static_runtime(self):
        self.check_deferred(*(CUDA_11 / "static").iterdir(), env={})

    def test_the_cases_with_each_shared_runtime(self):
        for folder in (CUDA_11 / "runtime", *filter(None, os.environ.get("TEST_CUDA11_RUNTIMES", "").split(":"))):
            with self.subTest(folder):
                self.check_deferred(*(CUDA_11 / "shared").iterdir(), env=self.with_runtime(folder))

    def test_libraries_that_are_opened_after_the_runtime_has_started(self):
        again = self.write("libagain.so", (CUDA_11 / "libshared_plugin.so").read_bytes())
        steps = [f"open={path}" for path in (CUDA_11 / "libshared_plugin.so", again, CUDA_11 / "libstatic_plugin.so")]
        run = self.kpack("run", "--", BUILD / "bin/scripted", *steps, "close", *steps, env=NO_JIT | self.with_runtime())
        self.assertEqual((set(run.stdout.split()), compiled_in(run.stderr)), ({"ok"}, ["answer"]))
        self.assertGreaterEqual(self.report()["modules_with_shells"], 3)


class Adapter(AdapterOnGpu):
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
        deferred = DEFERRED | {"KPACK_CACHE_DISABLE": "1"}
        self.kpack("run", "--", program, "--gtest_filter=Driver.*:Handles.*:-*MadeUnseen*", env=NO_JIT | deferred)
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

    def test_the_cases_with_eager_loading_waived(self):
        self.check_deferred(*(BUILD / "tests/cases" / case for case in CASES), env=DEFERRED)

    def test_eager_loading_is_kept(self):
        run = self.kpack("run", "--", BUILD / "tests/cases/device_reset", env=NO_JIT | EAGER)
        self.assertEqual(compiled_in(run.stderr), ["count", "never_launched", "unrelated"])

    def test_a_device_link_is_compiled_in_pieces(self):
        sources = (SOURCE / "tests/cases/linked").glob("*.cu")
        flags = ("-rdc=true", "-gencode=arch=compute_75,code=[sm_75,compute_75]", f"-L{BUILD / 'tests/cudart'}")
        self.execute(NVCC, *flags, "-o", "linked", *sources)
        for is_cold in (True, False):
            run = self.kpack("run", "--", "./linked", env=NO_JIT)
            self.assertEqual((run.stdout, self.report()["left_to_driver"]), ("ok\n", []))
            self.assertEqual("call" in compiled_in(run.stderr), is_cold and self.report()["modules_served"] > 0)

    def test_a_kernel_of_a_device_link_costs_only_its_own_code(self):
        sources = (SOURCE / "tests/cases/cut_link").glob("*.cu")
        flags = ("-rdc=true", "-gencode=arch=compute_75,code=[sm_75,compute_75]", f"-L{BUILD / 'tests/cudart'}")
        self.execute(NVCC, *flags, "-o", "linked", *sources)
        expected = self.execute("./linked").stdout
        can_bind = COMPILER != "driver" and int(self.json("doctor")["devices"][0]["arch"][3:]) < 100
        for number, env in enumerate(({}, DEFERRED, EAGER, {"KPACK_DEFER": "never"})):
            own = NO_JIT | env | {"KPACK_CACHE_DIR": str(self.cache / str(number))}
            cold, warm = (self.kpack("run", "--", "./linked", env=own) for _ in range(2))
            self.assertEqual((cold.stdout, warm.stdout, compiled_in(warm.stderr)), (expected, expected, []))
            kernels = [name for name in compiled_in(cold.stderr) if not name.startswith("piece")]
            if can_bind and self.report()["modules_served"] > 0 and env in ({}, DEFERRED):
                self.assertEqual(kernels, ["apply", "read_square", "scale", "take_count", "write_square"])

    def test_a_seed_from_the_ptxas_of_cuda_12_serves_where_that_is_missing(self):
        ptxas = SOURCE / ".deps/cuda12/nvidia/cuda_nvcc/bin/ptxas"
        if not (ptxas.exists() and CUDA_11.exists()) or COMPILER != "auto":
            self.skipTest("this test needs the ptxas of CUDA 12, the programs of 'tools/dev cuda11', and any compiler")
        arch = self.json("doctor")["devices"][0]["arch"]
        for case in ("shared_device_counter", "device_link"):
            program, made_by = CUDA_11 / "static" / case, {"KPACK_PTXAS": str(ptxas)}
            self.kpack("warm", program, "--device", arch, "--driver", "550", "--seed", "seed", env=made_by)
            run = self.kpack(
                "run", "--", program, env=NO_JIT | {"KPACK_CACHE_SEED_DIRS": "seed", "KPACK_POLICY": "no-compile"}
            )
            self.assertEqual((run.stdout.splitlines()[-1], compiled_in(run.stderr)), ("ok", []))
            self.kpack("retarget", program, "--driver", "550", "--device", arch, "-o", "copy", env=made_by)
            self.assertEqual(self.execute("./copy", env=NO_JIT).stdout, run.stdout)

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

"""The examples on a real GPU."""

import importlib.util
import re
import sys

from kpack_test import BUILD, COMPILER, NVCC, SOURCE, GpuTest

COMPILED = "driver" if COMPILER == "driver" else "ptx"
SAXPY = """extern __device__ float madd(float, float, float);
__global__ void saxpy(float a, const float* x, float* y) { *y = madd(a, *x, *y); }"""


class Examples(GpuTest):
    def transformer(self, *arguments):
        """Returns the route, a hash of all logits, and the number of units compiled."""
        output = self.execute(BUILD / "bin/transformer", *arguments).stdout
        found = re.search(r"by ([\w-]+)\..*Logits (\w+) match the CPU reference.* (\d+) units compiled", output, re.S)
        self.assertIsNotNone(found, output)
        return found[1], found[2], int(found[3])

    def test_the_first_program(self):
        self.assertEqual(self.execute(BUILD / "bin/first").stdout, "2 * 20 + 2 = 42\n")

    def test_the_transformer_matches_its_reference_by_cold_ptx_warm_cache_and_exact_sass(self):
        route, logits, compiled = self.transformer()
        self.assertEqual((route, compiled), (COMPILED, 129))
        self.assertEqual(self.transformer(), (COMPILED, logits, 0))

        self.kpack("build", "-o", "added.kpk", "--arch", "native", BUILD / "examples/transformer.kpk")
        self.assertEqual(self.transformer("--package", "added.kpk"), ("exact-sass", logits, 0))
        sources = (SOURCE / "examples/transformer/kernels").glob("*.cu")
        self.kpack("build", "-o", "nvcc.kpk", "--arch", "native", *sources)
        self.assertEqual(self.transformer("--package", "nvcc.kpk")[::2], ("exact-sass", 0))

    def test_other_models_need_other_kernels(self):
        for weights, width in (("float", "64"), ("int8", "512"), ("half", "128")):
            self.assertEqual(self.transformer("--weights", weights, "--width", width)[0], COMPILED)

    def test_a_generic_kernel_serves_until_the_specialised_one_is_ready(self):
        served = re.search(
            r"served (\d+) requests, and then the specialised", self.execute(BUILD / "bin/specialise").stdout
        )
        self.assertGreater(int(served[1]), 1)

    def test_nvrtc_for_this_gpu_and_as_if_it_were_too_old_for_it(self):
        if not (BUILD / "bin/nvrtc").exists():
            self.skipTest("NVRTC was not found when kpack was built")
        self.assertRegex(self.execute(BUILD / "bin/nvrtc").stdout, r"is 144, with .*=sm_\d+ and by route exact-sass")
        self.assertRegex(
            self.execute(BUILD / "bin/nvrtc", "75").stdout, f"is 144, with .*_75 and by route ({COMPILED}|exact-sass)"
        )

    def test_relocatable_ptx_is_linked_at_its_first_use(self):
        self.write("saxpy.cu", SAXPY)
        self.write("madd.cu", "__device__ float madd(float a, float x, float y) { return a * x + y; }")
        self.execute(NVCC, "-rdc=true", "-gencode=arch=compute_75,code=compute_75", "-c", "saxpy.cu", "madd.cu")
        self.kpack("build", "-o", "linked.kpk", "saxpy.o", "madd.o")
        for is_cold in (True, False):
            run = self.execute(BUILD / "bin/first", "linked.kpk", env={"KPACK_LOG": "info"})
            self.assertEqual((run.stdout, "compiled saxpy" in run.stderr), ("2 * 20 + 2 = 42\n", is_cold))

    def test_python_launches_on_cupy_and_pytorch(self):
        if not all(map(importlib.util.find_spec, ("cupy", "torch", "tqdm"))):
            self.skipTest("this test needs the Python packages cupy, torch and tqdm")
        env = {"PYTHONPATH": str(SOURCE / "python"), "KPACK_ROOT": str(BUILD), "KPACK_POLICY": "ptx"}
        run = self.execute(
            sys.executable, "-B", SOURCE / "examples/python/saxpy.py", BUILD / "examples/saxpy.kpk", env=env
        )
        self.assertRegex(run.stdout, r"CuPy: \[1.0, 3.0, 5.0, 7.0\]\nPyTorch: \[1.0, 1.5, 2.0, 2.5\]\n\d+ registers")

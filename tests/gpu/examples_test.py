"""The examples on a real GPU."""

import re

from kpack_test import BUILD, SOURCE, GpuTest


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
        self.assertEqual((route, compiled), ("ptx", 129))
        self.assertEqual(self.transformer(), ("ptx", logits, 0))

        self.kpack("build", "-o", "added.kpk", "--arch", "native", BUILD / "examples/transformer.kpk")
        self.assertEqual(self.transformer("--package", "added.kpk"), ("exact-sass", logits, 0))
        sources = (SOURCE / "examples/transformer/kernels").glob("*.cu")
        self.kpack("build", "-o", "nvcc.kpk", "--arch", "native", *sources)
        self.assertEqual(self.transformer("--package", "nvcc.kpk")[::2], ("exact-sass", 0))

    def test_other_models_need_other_kernels(self):
        for weights, width in (("float", "64"), ("int8", "512"), ("half", "128")):
            self.assertEqual(self.transformer("--weights", weights, "--width", width)[0], "ptx")

"""Device links under the adapter and in the tool."""

import itertools
import re
import shutil

from adapter_fixture import AdapterTest, fatbin, link_pieces
from kpack_test import BUILD, NVCC, compiled_in

WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}
EVERYTHING = ["near", "piece 1 of 2", "piece 2 of 2"]


class DeviceLinks(AdapterTest):
    def steps(self, pieces, sass=80):
        library = self.registering_library("libk.so", (fatbin(self.sass_image(sass, "near")), ""), pieces=pieces)
        return "init", "use=0", f"open={library}", "wrapper=wrapper0", "kernel=near", "launch"

    def test_pieces_and_the_result_are_cached_and_serve_either_isolation(self):
        steps = self.steps(link_pieces())
        for first, second in itertools.permutations(({"KPACK_ISOLATION": "thread"}, {"KPACK_ISOLATION": "process"})):
            shutil.rmtree(self.cache, ignore_errors=True)
            self.assertEqual(self.compiled(*steps, env=first), EVERYTHING)
            self.assertEqual((self.status()["needed"]["done"], self.status()["adapter"]["left_to_driver"]), (3, []))
            self.assertEqual(self.compiled(*steps, env=second), [])
            self.assertEqual(self.status()["needed"]["total"], 1)

    def test_only_the_piece_that_has_changed_is_compiled_again(self):
        pieces = link_pieces()
        self.run_steps(*self.steps(pieces))
        # The link is remembered, so a piece may be compiled both in the background and on demand.
        compiled = self.compiled(*self.steps([pieces[0].replace(b"%tid.x", b"%tid.y"), pieces[1]]))
        self.assertEqual(set(compiled), {"near", "piece 1 of 2"})

    def test_warm_needs_no_gpu_and_a_profile_starts_the_link_ahead(self):
        steps = self.steps(link_pieces())
        self.assertEqual(
            self.compiled_ahead(steps[2], "init", flags=("--profile", self.write("p", "near @ libk.so#1"))), EVERYTHING
        )
        shutil.rmtree(self.cache)
        self.assertEqual(self.warm("libk.so", env={"FAKE_CUDA_DEVICES": "none"}), (1, 1, 0, 0))
        self.assertEqual(self.compiled(*steps), [])

    def test_the_drivers_compiler_takes_it_whole_and_that_entry_still_hits(self):
        steps = self.steps(link_pieces())
        self.assertEqual(self.compiled(*steps, env=WITH_JIT | {"KPACK_COMPILER": "driver"}), ["near"])
        self.assertEqual(self.compiled(*steps), [])

    def test_sass_is_left_alone(self):
        self.assertEqual(self.run_steps(*self.steps(link_pieces(), sass=90)), "")

    def test_a_piece_that_fails_sends_the_link_to_the_driver(self):
        pieces = link_pieces()
        steps = self.steps([pieces[0].replace(b"mov.u32 %s, %tid.x;", b"driver.only;       "), pieces[1]])
        self.assertRegex(self.run_steps(*steps, env=WITH_JIT), r"cannot compile piece 1 of 2(.|\n)*by route driver")
        self.assertTrue(self.status()["ready"])

    def test_a_piece_without_ptx_leaves_it_to_the_driver(self):
        steps = self.steps([link_pieces()[0], fatbin(self.sass_image(80, "other"))])
        self.assertIn("not every piece has PTX", self.run_steps(*steps, env=WITH_JIT, status=209))

    def test_a_missing_symbol_and_a_missing_linker_are_named(self):
        self.steps(link_pieces(far="other"))
        self.assertRegex(self.error("warm", "libk.so", "--device", "sm_90"), "Undefined reference to 'vfar'")
        self.steps(link_pieces())
        broken = self.write("lib/libnvJitLink.so." + re.search(r"r (\d+)", self.kpack("--version").stdout)[1], "")
        error = self.error("warm", "libk.so", "--device", "sm_90", env={"LD_LIBRARY_PATH": str(broken.parent)})
        self.assertIn(f"a device link needs {broken}, which could not be opened", error)

    def test_inputs_of_the_drivers_linker_come_from_the_cache(self):
        command = ("run", "--", BUILD / "bin/driver_program", "--gtest_filter=*LinkerJoins*")
        for expected in (["an input of cuLink"] * 2 + ["seven"], []):
            self.assertEqual(compiled_in(self.kpack(*command).stderr), expected)

    def test_build_links_sass_from_objects_sources_and_lto_ir(self):
        self.write("a.cu", "extern __device__ int twice(int); __global__ void call(int* x) { *x = twice(*x); }")
        self.write("b.cu", "__device__ int twice(int x) { return 2 * x; }")
        for code, routes in (
            ("[sm_80,compute_80]", ["exact-sass", "exact-sass", "ptx"]),
            ("lto_80", ["ptx", "exact-sass", "ptx"]),
            ("sm_80", ["exact-sass", "none", "none"]),
        ):
            self.execute(NVCC, "-rdc=true", f"-gencode=arch=compute_80,code={code}", "-c", "a.cu", "b.cu")
            run = self.kpack("build", "-o", "k.kpk", "--arch", "sm_90", "a.o", "b.o", env={"FAKE_CUDA_DEVICES": "none"})
            self.assertEqual("cannot add sm_90" in run.stderr, code == "sm_80")
            modules = self.json("explain", "k.kpk", "--device", "sm_80,sm_90,sm_120")["modules"]
            self.assertEqual([module["route"] for module in modules], routes)
            self.assertEqual(self.json("inspect", "k.kpk")["kernel_count"], 1)
            self.kpack("verify", "k.kpk", "--device", "sm_80")
        self.assertIn("Undefined reference", self.error("build", "-o", "k.kpk", "a.o"))

"""Deferred handles, where eager loading is waived and on mixed GPUs."""

import re
from pathlib import Path

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, NVCC, SOURCE, compiled_in

EAGER = {"CUDA_MODULE_LOADING": "EAGER", "KPACK_DEFER": "always"}
MIXED = {"FAKE_CUDA_DEVICES": "86,90,120", "KPACK_DEFER": "always"}
DRIVER_PROGRAM = BUILD / "bin/driver_program"
UNSEEN = "Driver.AFunctionThatTheDriverMadeUnseenLeadsBackToo"


class Deferred(AdapterTest):
    def start(self, *images):
        return "init", "use=0", f"open={self.library('libk.so', one=fatbin(*images))}", "load=one"

    def test_a_look_up_compiles_nothing_and_only_uses_are_recorded(self):
        steps = (*self.start(ptx_image("a", "b", "c")), "kernel=a", "kernel=b")
        self.assertEqual(self.compiled(*steps, env=EAGER), [])
        self.assertEqual(self.compiled(*steps, "launch", env=EAGER, flags=("--record", "p")), ["b"])
        self.assertEqual((self.folder / "p").read_text(), "b @ libk.so#1\n")
        self.assertEqual(self.status()["adapter"]["kernels_deferred"], 2)

    def test_never_keeps_eager_loading_as_it_is(self):
        self.assertEqual(
            self.compiled(*self.start(ptx_image("a", "b")), env=EAGER | {"KPACK_DEFER": "never"}), ["a", "b"]
        )

    def test_launches_are_the_drivers_own_unless_handles_may_be_deferred(self):
        for env, owner in (({}, "libcuda"), (EAGER | {"KPACK_DEFER": "never"}, "libcuda"), (EAGER, "libkpack")):
            self.assertIn(f"/{owner}.so", self.kpack("run", "--", SCRIPTED, "who=cuLaunchKernel", env=env).stdout)

    def test_the_driver_api_behaves_the_same(self):
        for env in (EAGER, MIXED, EAGER | {"KPACK_ISOLATION": "thread"}):
            self.kpack("run", "--", DRIVER_PROGRAM, f"--gtest_filter=Driver.*:Handles.*:-{UNSEEN}", env=env)
            report = self.status()["adapter"]
            self.assertEqual((report["left_to_driver"], report["kernels_deferred"] > 20), ([], True))

    def test_no_look_up_or_first_use_ends_a_capture(self):
        chosen = f"--gtest_filter=Driver.*:Handles.*:-{UNSEEN}:*GreenContext*"
        for env in ({}, EAGER | {"KPACK_CACHE_DISABLE": "1"}):
            self.kpack("run", "--", DRIVER_PROGRAM, chosen, env=env | {"FAKE_CUDA_CAPTURING": "1"})

    def test_a_handle_that_slips_past_the_hooks_is_refused(self):
        run = self.kpack("run", "--", DRIVER_PROGRAM, f"--gtest_filter={UNSEEN}", env=EAGER, status=1)
        self.assertRegex(run.stdout, r"get_unseen.*\n +Which is: 400")

    def test_bad_ptx_fails_the_launch(self):
        steps = (*self.start(ptx_image("bad", extra="bogus.u32 %s;\n")), "kernel=bad")
        self.run_steps(*steps, env=EAGER)
        self.run_steps(*steps, "launch", env=EAGER | {"CUDA_DISABLE_PTX_JIT": "0"}, status=218)

    def test_each_kind_of_gpu_gets_its_own_image_at_its_first_launch(self):
        self.environment["KPACK_CACHE_DISABLE"] = "1"  # Remembered kernels would be compiled for every kind.
        images = (self.sass_image(86, "a", "b"), ptx_image("a", "b"), ptx_image("a", "b", arch=120, isa=(8, 8)))
        steps = (*self.start(*images), "kernel=a", "launch")
        self.assertEqual(self.compiled(*steps, env=MIXED), [])
        for device, arch in ((1, "sm_90"), (2, "sm_120")):
            log = self.run_steps(*steps, f"use={device}", "launch", "unload", env=MIXED)
            self.assertEqual(re.findall(r"compiled a in \S+ for (\w+)", log), [arch])
        self.assertEqual(
            self.compiled_ahead(steps[2], "init", env=MIXED, flags=("--profile", self.write("p", "b"))), ["b", "b"]
        )

    def test_mixed_gpus_go_to_the_driver_if_a_launch_is_unhooked_or_a_variable_is_managed(self):
        managed = ".global .attribute(.managed) .u32 shared_by_all;\n"
        env = {"FAKE_CUDA_DEVICES": "86,90", "CUDA_DISABLE_PTX_JIT": "0"}
        for first, declarations in ((("who=cuLaunchKernel",), ""), ((), managed)):
            steps = self.start(self.sass_image(86, "a"), ptx_image("a", declarations=declarations))
            log = self.run_steps(*first, *steps, "kernel=a", "use=1", "launch", env=env)
            self.assertRegex(log, "warning: left libk.so#1 to the driver: .*need different images")
            self.assertEqual(compiled_in(log), [])

    def test_every_function_of_cuda_h_that_takes_a_handle_is_hooked_with_its_number_of_arguments(self):
        header = Path(NVCC).resolve().parents[1] / "include/cuda.h"
        text = self.execute("cc", "-E", "-P", "-D__CUDA_API_VERSION_INTERNAL", "-x", "c", header).stdout
        # The types that hold a handle, directly or through another.
        types, structures = (
            {"CUfunction", "CUkernel"},
            re.findall(r"typedef struct \w+ \{(.*?)\n\} *(\w+);", text, re.S),
        )
        for body, name in (structures + re.findall(r"typedef (\w+) (\w+);", text)) * 3:
            types |= {name} if types & set(re.findall(r"\w+", body)) else set()
        declared = {
            name: arguments.count(",") + 1
            for name, arguments in re.findall(r"CUresult\s+(cu\w+)\s*\(([^;]*)\);", text)
            if types & set(re.findall(r"\w+", arguments))
        }
        self.assertLess({"cuLaunchKernel_ptsz", "cuGraphAddKernelNode", "cuGraphAddKernelNode_v2"}, declared.keys())
        listed = (SOURCE / "src/adapter/hook_list.hpp").read_text().replace("\\\n", "")
        kinds = dict(re.findall(r"X\((cu\w+), \w+, \d+,? *([^)]*)\)", listed))
        self.assertEqual(declared.keys() - kinds.keys(), set())
        for name, count in declared.items():
            if kinds[name].startswith(("Use<", "Run<", "Launch<")):
                self.assertEqual(kinds[name].count(",") + (10 if kinds[name].startswith("Launch") else 1), count, name)

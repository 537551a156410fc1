"""Libraries of CUDA 11, with the doubles of its runtime and of the driver."""

import shutil

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, link_pieces, ptx_image
from kpack_test import BUILD, IS_SANITIZED, compiled_in

OLD = (7, 2)
WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}
NOT_FOUND = 500 % 256


def module(*kernels, isa=OLD, more=(), arch=80):
    return fatbin(*more, ptx_image(*kernels, isa=isa, arch=arch)), " ".join(kernels)


def module_with_variable(space="global"):
    declarations = f".{space} .u32 vtable = 7;\n.global .u32 vlonely;\n"
    image = ptx_image("reader", isa=OLD, declarations=declarations, extra=f"ld.{space}.u32 %s, [vtable];\n")
    return fatbin(image), "reader vtable vlonely vabsent absent"


class OldRuntime(AdapterTest):
    def report(self):
        return self.status()["adapter"]

    def test_only_what_is_launched_is_compiled_whenever_the_library_is_opened(self):
        first = self.registering_library("libfirst.so", module("x"))
        for runtime in ("shared", "static"):
            library = self.registering_library("libk.so", module("a", "b"), module("c"), runtime=runtime)
            contents = library.read_bytes()
            for before in ((), ("init",), (f"open={first}", "call=old_start:0")):
                shutil.rmtree(self.cache, ignore_errors=True)
                log = self.run_steps(*before, f"open={library}", "call=old_launch:b", "call=old_launch:b")
                self.assertEqual((compiled_in(log), self.report()["unreached"]), (["b"], []))
                self.assertRegex(log, r"served, with [34] kernels deferred; 1 unit compiled")
            self.assertEqual(library.read_bytes(), contents)

    def test_a_constructor_may_launch(self):
        first = self.registering_library("libfirst.so", module("x"))
        library = self.registering_library("libk.so", module("a", "b"), first_kernel="a")
        for before in ((), (f"open={first}", "call=old_start:0")):
            self.assertEqual(self.compiled(*before, f"open={library}", env={"KPACK_CACHE_DISABLE": "1"}), ["a"])

    def test_sass_that_runs_gets_no_shell(self):
        library = self.registering_library("libk.so", module("a", more=[self.sass_image(90, "a")]), module("b"))
        self.assertEqual(self.compiled(f"open={library}", "call=old_launch:a", "call=old_launch:b"), ["b"])
        self.assertEqual(self.report()["modules_with_shells"], 1)

    def test_shells_are_told_apart_past_one_digit(self):
        library = self.registering_library("libk.so", *(module(f"k{i}") for i in range(260)))
        launches = [f"call=old_launch:k{i}" for i in (0, 255, 256, 259)]
        self.assertEqual(self.compiled(f"open={library}", *launches), ["k0", "k255", "k256", "k259"])

    def test_an_address_costs_no_kernel_and_stays_the_same(self):
        start = f"open={self.registering_library('libk.so', module_with_variable())}"
        self.assertEqual(self.compiled(start, "call=old_print_address:vtable"), [])
        steps = (start, "call=old_print_address:vtable", "call=old_launch:reader", "call=old_print_address:vtable")
        for expected in (["reader"], []):
            run = self.kpack("run", "--", SCRIPTED, *steps)
            self.assertEqual((compiled_in(run.stderr), len(set(run.stdout.split()))), (expected, 1))
        self.run_steps(start, "call=old_launch:absent", status=NOT_FOUND)

    def test_a_constant_costs_its_kernels_and_the_profile_says_so(self):
        steps = (f"open={self.registering_library('libk.so', module_with_variable('const'))}", "call=old_start:0")
        self.assertEqual(self.compiled(*steps, flags=("--record", "p")), ["reader"])
        self.assertEqual((self.folder / "p").read_text(), "reader @ libk.so#1\n")

    def test_a_seed_of_a_recorded_profile_is_enough_with_no_compiler(self):
        library = self.registering_library(
            "libk.so",
            module_with_variable(),
            module("a", "b"),
            (fatbin(self.sass_image(80, "near")), "near vfar"),
            pieces=link_pieces(OLD),
        )
        steps = (f"open={library}", "call=old_launch:a", "call=old_launch:near")
        self.assertEqual(self.compiled(*steps, flags=("--record", "p")), ["a", "near", "piece 1 of 2", "piece 2 of 2"])
        shutil.rmtree(self.cache)
        self.warm(library, "--profile", "p", "--seed", "seed")
        env = {"KPACK_POLICY": "no-compile", "KPACK_CACHE_SEED_DIRS": "seed"}
        self.assertEqual(self.compiled(*steps, env=env), [])

    def test_explain_says_what_an_old_runtime_costs(self):
        linked = (fatbin(self.sass_image(80, "near")), "")
        library = self.registering_library("libk.so", module("a", isa=(6, 5), arch=75), linked, pieces=link_pieces(OLD))
        ancient, link = (each["remarks"] for each in self.json("explain", library, "--device", "sm_90")["modules"])
        self.assertIn("cannot reach such a runtime", ancient[0])
        self.assertIn("may wait at a cold start", link[0])

    def test_each_device_and_a_reset_get_their_own_functions(self):
        library = self.registering_library("libk.so", module_with_variable(), module("a"))
        launches = ("call=old_launch:a", "call=old_launch:reader")
        steps = (f"open={library}", *launches, "call=old_start:1", *launches, "call=old_reset:", *launches)
        for isolation in ("thread", "process"):
            env = {"FAKE_CUDA_DEVICES": "90,90", "KPACK_ISOLATION": isolation, "KPACK_CACHE_DISABLE": "1"}
            self.assertEqual(self.compiled(*steps, env=env), ["a", "reader"])

    def test_gpus_that_need_different_images_each_get_their_own(self):
        library = self.registering_library("libk.so", module("a", "b", more=[self.sass_image(86, "a", "b")]))
        steps = (f"open={library}", "call=old_launch:a", "call=old_start:1", "call=old_launch:b")
        self.assertEqual(self.compiled(*steps, env={"FAKE_CUDA_DEVICES": "86,90"}), ["b"])

    def test_a_library_may_be_closed_and_opened_again(self):
        first = self.registering_library("libfirst.so", module("x"))
        start = f"open={self.registering_library('libk.so', module('a', 'b'))}"
        steps = (f"open={first}", start, "call=old_launch:a", "close", start, "call=old_launch:b")
        self.assertEqual(self.compiled(*steps), ["a", "b"])

    def test_a_wrapper_with_a_shell_may_still_be_loaded_by_a_public_call(self):
        library = self.registering_library("libk.so", module("a", "b"))
        self.assertEqual(
            self.compiled(f"open={library}", "call=old_start:0", "wrapper=wrapper0", "kernel=b", "launch"), ["b"]
        )

    def test_without_deferring_a_look_up_compiles_its_module(self):
        library = self.registering_library("libk.so", module("a", "b"))
        self.assertEqual(
            self.compiled(f"open={library}", "call=old_launch:a", env={"KPACK_DEFER": "never"}), ["a", "b"]
        )

    def test_a_driver_that_is_too_old_for_nvptxcompiler_compiles_shells_and_units(self):
        self.needs_cuda_13()
        library = self.registering_library("libk.so", module("a", "b"), module("c"))
        env = WITH_JIT | {"FAKE_CUDA_VERSION": "12040"}
        self.assertEqual(self.compiled(f"open={library}", "call=old_launch:c", env=env), ["c"])

    def test_anything_unexpected_leaves_the_library_as_it_is_and_is_named(self):
        cases = [
            ({}, {"CUDA_FORCE_PTX_JIT": "1"}, "CUDA_FORCE_PTX_JIT is set"),
            ({"section": "a"}, {}, "cannot be changed"),
        ]
        if not IS_SANITIZED:
            cases.append(({}, {"LD_PRELOAD": str(BUILD / "tests/interposers/libhandle_tracer.so")}, "in front of"))
        for options, env, reason in cases:
            library = self.registering_library("libk.so", module("a", "b"), **options)
            log = self.run_steps(f"open={library}", "call=old_launch:a", env=WITH_JIT | env)
            self.assertRegex(log, f"could not reach {library}: .*{reason}")
            self.assertEqual((compiled_in(log), self.report()["modules_with_shells"]), ([], 0))

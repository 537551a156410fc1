"""Device links, a kernel at a time."""

import shutil

from adapter_fixture import AdapterTest, fatbin, ptx_image
from kpack_test import BUILD

CALL = "ld.global.u64 %p, [vtable];\nt: .callprototype _ ();\ncall %p, (), t;\n"


def pieces(isa=(8, 0)):
    """Kernels a, b and c share a plain variable. `indirect` calls through a table, and `alone` needs nothing."""
    shared, read = ".extern .global .u32 vplain;\n", "ld.global.u32 %s, [vplain];\n"
    table = ".func f()\n{\nret;\n}\n.visible .global .u64 vtable = f;\n"
    images = (
        ptx_image("a", "b", isa=isa, declarations=shared, extra=read),
        ptx_image("c", isa=isa, declarations=shared, extra=read),
        ptx_image("alone", isa=isa, declarations=".visible .global .u32 vplain = 3;\n"),
        ptx_image("indirect", isa=isa, declarations=table, extra=CALL),
    )
    return [fatbin(image, options=b"--compile-only") for image in images]


class LinkTest(AdapterTest):
    def linked(self, isa=(8, 0), **options):
        module = fatbin(self.sass_image(80, "a")), "a b c alone indirect vplain vtable"
        return self.registering_library("libk.so", module, pieces=pieces(isa), **options)

    def kernels(self, *steps, **options):
        return [name for name in self.compiled(*steps, **options) if not name.startswith("piece")]


class Lazy(LinkTest):
    def setUp(self):
        super().setUp()
        # The steps take the driver's functions one by one, so the adapter has had no need to foresee the link.
        self.start = ("init", "use=0", f"open={self.linked()}", "wrapper=wrapper0")

    def test_a_kernel_costs_its_own_code_and_a_variable_none(self):
        self.assertEqual(self.kernels(*self.start, "variable=vplain"), [])
        self.assertEqual(self.kernels(*self.start, "kernel=b", "launch", "kernel=alone", "launch"), ["alone", "b"])
        self.assertEqual(self.compiled(*self.start, "kernel=b", "launch", "variable=vplain"), [])

    def test_each_context_gets_its_own_binding_and_all_is_freed(self):
        launch = ("kernel=a", "launch", "kernel=indirect", "launch")
        steps = (*self.start, *launch, "reset=0", "use=0", *launch, "unload", "release=0", "release=0", "balance")
        self.assertEqual(self.kernels(*steps), ["a", "indirect"])

    def test_a_kernel_is_loaded_when_the_driver_would_have_loaded_it(self):
        self.assertEqual(self.kernels(*self.start, "kernel=a", "kernel=c", "function"), ["c"])

    def test_where_code_cannot_be_bound_kernels_that_share_a_variable_are_one_unit_and_it_says_so(self):
        log = self.run_steps(*self.start, "kernel=b", "launch", env={"FAKE_CUDA_DEVICES": "120"})
        self.assertIn("3 kernels and their variables are one unit", log)
        self.assertRegex(log, "compiled a and 2 more in")
        self.assertNotIn("alone", log)

    def test_a_link_that_is_cached_whole_or_by_warm_still_hits(self):
        launches = ("kernel=b", "launch", "kernel=indirect", "launch", "variable=vtable")
        self.assertEqual(self.kernels(*self.start, *launches, env={"KPACK_SPLIT": "never"}), ["a"])
        self.assertEqual(self.compiled(*self.start, *launches), [])
        shutil.rmtree(self.cache)
        self.assertEqual(self.warm("libk.so"), (3, 3, 0, 0))
        self.assertEqual(self.compiled(*self.start, *launches), [])

    def test_a_profile_compiles_just_its_kernel_ahead(self):
        ahead = self.compiled_ahead(self.start[2], "init", flags=("--profile", self.write("p", "c @ libk.so#1")))
        self.assertEqual([name for name in ahead if not name.startswith("piece")], ["c"])


class OldRuntime(LinkTest):
    def test_a_table_that_nobody_can_read_costs_nothing(self):
        start = f"open={self.linked((7, 2))}"
        self.assertEqual(self.kernels(start, "call=old_launch:c"), ["c"])

    def test_the_table_is_filled_before_a_program_can_read_it(self):
        start, read = f"open={self.linked((7, 2))}", "call=cudaMemcpyFromSymbol:vtable"
        source = "int cudaMemcpyFromSymbol(const char*); int peek(const char* n) { return cudaMemcpyFromSymbol(n); }"
        by_version = """#define _GNU_SOURCE
            #include <dlfcn.h>
            int peek(const char* n) {
              dlvsym(RTLD_DEFAULT, "cudaMemcpyFromSymbol", "libcudart.so.11.0");
              return 0;
            }"""
        self.execute(
            "cc", "-shared", "-fPIC", "-o", "libimports.so", self.write("i.c", source), BUILD / "tests/old/libcudart.so"
        )
        self.execute("cc", "-shared", "-fPIC", "-o", "libversion.so", self.write("v.c", by_version))
        for steps in (
            (start, read),
            (start, "call=old_start:0", read),
            (start, "call=old_start:0", "open=./libimports.so", "call=peek:vtable"),
            (start, "call=old_start:0", "open=./libversion.so", "call=peek:vtable"),
        ):
            self.assertEqual(self.kernels(*steps, env={"KPACK_CACHE_DISABLE": "1"}), ["indirect"], steps)

    def test_a_static_runtime_hides_its_calls_so_the_table_is_filled_at_once(self):
        start = f"open={self.linked((7, 2), runtime='static')}"
        self.assertEqual(self.kernels(start, "call=old_start:0", flags=("--record", "p")), ["indirect"])
        self.assertEqual((self.folder / "p").read_text(), "indirect @ libk.so#1\n")

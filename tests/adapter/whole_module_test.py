"""Modules that the adapter must not split: their kernels may be found past it, or it cannot read them."""

from adapter_fixture import AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, compiled_in

USER = BUILD / "bin/module_user"
WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}
NOT_FOUND, INVALID_PTX, JIT_DISABLED = 500 % 256, 218, 223
TAGGED = "_ZN32_GLOBAL__N__a2a01643_4_t_cu_main1kEv"
TILE_IR, CONCATENATED = 0x80, 0x100


class WholeModules(AdapterTest):
    def setUp(self):
        super().setUp()
        kind, arch, isa, text = ptx_image("a", "b", TAGGED)
        large = text + b"// A module counts as large by the size of its text.\n" * 12000
        for name, code in (("small", text), ("large", large)):
            self.write(f"{name}.ptx", code)
            self.write(f"{name}.fatbin", fatbin((kind, arch, isa, code)))

    def use(self, *steps, **options):
        return self.kpack("run", "--", USER, *steps, **options).stderr

    def test_a_module_is_real_wherever_a_look_up_may_go_past_the_adapter(self):
        for steps in (
            ["module=small.fatbin"],
            ["private", "module=large.fatbin"],
            ["private", "library=large.fatbin"],
            ["private", "module=small.ptx"],
        ):
            with self.subTest(steps):
                self.use(*steps, "hidden=a", f"hidden={TAGGED}", "function=b")
                self.assertEqual(self.status()["adapter"]["modules_served_whole"], 1)
                self.assertEqual(compiled_in(self.use(*steps, "hidden=b")), [])

    def test_a_linked_program_is_seen_to_ask_for_the_private_tables(self):
        self.kpack("run", "--", BUILD / "bin/linked_module_user", "private", "module=large.fatbin", "hidden=a")

    def test_other_modules_keep_their_per_kernel_start(self):
        for number, steps in enumerate(
            (["module=large.fatbin"], ["library=small.fatbin"], ["module=small.ptx"], ["private", "module=large.ptx"])
        ):
            with self.subTest(steps):
                log = self.use(*steps, "function=b", env={"KPACK_CACHE_DIR": f"cache{number}"})
                self.assertEqual(compiled_in(log), ["b"])

    def test_the_user_can_overrule_the_choice(self):
        self.use("module=large.ptx", "hidden=a", env={"KPACK_SPLIT": "Never"})
        self.use("module=small.fatbin", "hidden=a", env={"KPACK_SPLIT": "always"}, status=NOT_FOUND)

    def test_the_drivers_compiler_and_several_gpus_get_it_whole_too(self):
        for env in (WITH_JIT | {"KPACK_COMPILER": "driver"}, {"FAKE_CUDA_DEVICES": "86,90"}):
            self.assertNotEqual(compiled_in(self.use("private", "library=small.fatbin", "hidden=a", env=env)), [])

    def test_a_module_of_one_unit_comes_from_what_warm_has_cached(self):
        self.warm(self.write("one.fatbin", fatbin(ptx_image("a"))))
        self.assertEqual(compiled_in(self.use("module=one.fatbin", "hidden=a")), [])

    def test_no_compile_takes_the_whole_module_or_warmed_units_and_never_the_drivers_compiler(self):
        env = WITH_JIT | {"KPACK_POLICY": "no-compile"}
        self.assertIn("needs a recorded profile", self.use("module=small.fatbin", env=env, status=JIT_DISABLED))
        self.warm("small.fatbin", "--kernel", "a")
        self.use("module=small.fatbin", "function=a", env=env)
        self.use("module=small.fatbin")
        self.use("module=small.fatbin", "hidden=b", env=env)

    def test_a_recording_makes_a_seed_for_code_from_memory(self):
        steps = ("module=small.ptx", "private", "library=large.fatbin")
        self.kpack("run", "--record", "p", "--", USER, *steps)
        warm = ("warm", "--profile", "p", "--device", "H100", "--seed", "seed")
        self.kpack(*warm, "--check", status=1)
        self.kpack(*warm)
        self.kpack(*warm, "--check")
        env = {"KPACK_CACHE_SEED_DIRS": "seed", "KPACK_CACHE_DIR": "empty", "KPACK_POLICY": "no-compile"}
        self.assertEqual(compiled_in(self.use(*steps, env=env)), [])

    def test_bad_ptx_gets_the_drivers_own_answer(self):
        self.write("bad.fatbin", fatbin(ptx_image("a", "b", extra="nonsense;\n")))
        self.assertIn("left memory to the driver", self.use("module=bad.fatbin", env=WITH_JIT, status=INVALID_PTX))


class UnknownEntries(AdapterTest):
    def mixed(self, kind, *others):
        return self.write("mixed.fatbin", fatbin(ptx_image("a"), *others, (kind, 0, (0, 0), b"unreadable")))

    def test_the_adapter_leaves_the_module_to_the_driver_even_beside_sass(self):
        for kind, others, words in (
            (TILE_IR, [self.sass_image(90, "a")], "Tile IR"),
            (CONCATENATED, [], "--concat"),
            (0x77, [], "unknown kind 119"),
        ):
            self.mixed(kind, *others)
            log = self.kpack("run", "--", USER, "module=mixed.fatbin", "hidden=a", env=WITH_JIT).stderr
            self.assertRegex(log, f"left memory to the driver: .*{words}")
            self.assertEqual(compiled_in(log), [])

    def test_build_explain_and_check_say_so_and_a_package_keeps_the_entry(self):
        alone = self.write("alone.fatbin", fatbin((TILE_IR, 0, (0, 0), b"unreadable")))
        for source in (self.mixed(TILE_IR), alone, self.library("libk.so", one=alone.read_bytes())):
            self.assertIn("Tile IR", self.kpack("build", source, "--arch", "sm_90", "-o", "out.kpk").stderr)
            self.assertIn(
                source.read_bytes()[-20:] if source.suffix == ".fatbin" else b"unreadable", self.read("out.kpk")
            )
            for file in (source, "out.kpk"):
                (module,) = self.json("explain", file, "--device", "sm_90")["modules"]
                self.assertEqual((module["route"], "Tile IR" in module["reason"]), ("driver", True))
                (gap,) = self.json("check", file, "--device", "sm_90", status=1)["gaps"]
                self.assertIn("cannot tell", gap["reason"])
                self.kpack("inspect", file, "--kernels", "--device", "sm_90")
                self.kpack("verify", file)
                self.assertEqual(self.warm(file)[1], 0)

    def read(self, name):
        return (self.folder / name).read_bytes()

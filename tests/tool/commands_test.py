"""kpack inspect, warm and verify, and the examples without a GPU."""

import json

from kpack_test import BUILD, FAKE_DRIVER, PTX_HEADER, TOOL, ProgramTest, kernel_ptx, run_on_terminal

SAMPLE = BUILD / "tests/sample.fatbin"


class Inspect(ProgramTest):
    def test_a_package_and_its_source_give_the_same_answers(self):
        self.kpack("build", "-o", "sample.kpk", SAMPLE)
        for file in (SAMPLE, "sample.kpk"):
            report = self.json("inspect", file)
            counts = [report[key] for key in ("module_count", "kernel_count", "unit_count", "archs")]
            self.assertEqual(counts, [1, 15, 14, ["sm_86", "compute_75"]])
        self.assertFalse(self.cache.exists())

    def test_kernels_have_names_units_and_resources(self):
        kernels = {kernel["demangled"]: kernel for kernel in self.json("inspect", SAMPLE, "--kernels")["kernels"]}
        self.assertEqual(kernels["bump(int)"]["unit"], kernels["read_counter(int*)"]["unit"])
        self.assertEqual(kernels["mirror(int*)"]["resources"][0]["shared_bytes"], 400)
        text = self.kpack("inspect", SAMPLE, "--kernels").stdout
        self.assertRegex(text, r"\d+ +sm_86 +\d+ +0 +0 +400 +mirror\(int\*\)")
        self.assertRegex(text, r"Unit \d+: its kernels share counter\.")

    def test_given_a_device_ptx_has_registers_too(self):
        report = self.json("inspect", SAMPLE, "--kernels", "--device", "9.0")
        self.assertEqual(report["modules"][0]["route"], "ptx")
        spill = next(kernel for kernel in report["kernels"] if kernel["demangled"].startswith("spill"))
        self.assertEqual([(used["arch"], used["registers"]) for used in spill["resources"]], [("sm_90", 32)])
        self.assertGreater(spill["resources"][0]["spills"], 0)


class Warm(ProgramTest):
    def setUp(self):
        super().setUp()
        self.kpack("build", "-o", "k.kpk", self.write_ptx("k.ptx", "gemm_a", "gemm_b", "norm", "rope"))

    def test_subsets_and_then_the_rest(self):
        self.assertEqual(self.warm("--kernel", "gemm*", "k.kpk"), (2, 2, 0, 0))
        profiles = ["--profile", self.write("p", "norm\r\ngone\r\n"), "--profile", self.write("q", "gemm_a")]
        self.assertEqual(self.warm("k.kpk", *profiles), (2, 1, 1, 0))
        self.assertEqual(self.json("warm", "k.kpk", "--device", "sm_90", *profiles)["unknown_names"], 1)
        self.assertEqual(self.warm("k.ptx"), (4, 1, 3, 0))
        self.assertIn("The nearest are:\n  norm", self.error("warm", "k.kpk", "--device", "sm_90", "--kernel", "nrom"))

    def test_check_compiles_nothing_and_sees_damage(self):
        self.assertEqual(self.warm("k.kpk", "--check", status=1), (4, 0, 0, 0))
        self.warm("k.kpk")
        self.assertEqual(self.warm("k.kpk", "--check"), (4, 0, 4, 0))
        next(self.cache.rglob("*.kpe")).write_bytes(b"")
        self.assertEqual(self.warm("k.kpk", "--check", status=1), (4, 0, 3, 0))
        self.assertEqual(self.warm("k.kpk"), (4, 1, 3, 0))

    def test_a_seed_is_complete_readable_by_all_and_can_be_moved(self):
        self.warm("k.kpk")
        self.assertEqual(self.warm("k.kpk", "--seed", "seed", env={"KPACK_CACHE_MAX_SIZE": "1"}), (4, 4, 0, 0))
        moved = (self.folder / "seed").rename(self.folder / "moved")
        self.assertEqual({path.stat().st_mode & 0o777 for path in moved.rglob("*")}, {0o755, 0o644})
        elsewhere = {"KPACK_CACHE_DIR": "other", "KPACK_CACHE_SEED_DIRS": str(moved)}
        self.assertEqual(self.warm("k.kpk", env=elsewhere), (4, 0, 4, 0))
        self.warm("k.kpk", "--seed", "moved", "--check")
        self.assertIn("is incomplete", self.error("warm", "k.kpk", "--device", "sm_90", "--seed", "k.ptx/seed"))

    def test_the_size_limit_holds_when_it_ends(self):
        self.warm("k.kpk", env={"KPACK_CACHE_MAX_SIZE": "2500"})
        self.assertTrue(0 < sum(path.stat().st_size for path in self.cache.rglob("*.kpe")) <= 2500)

    def test_with_no_home_it_works_from_memory_with_one_warning(self):
        nowhere = {"KPACK_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": "", "KPACK_PROGRESS": "off"}
        result = self.kpack("warm", "k.kpk", "--device", "sm_90", env=nowhere)
        self.assertIn("4 compiled", result.stdout)
        self.assertRegex(result.stderr, r"\Akpack: warning: there is no disk cache.*\n\Z")

    def test_without_device_it_takes_each_architecture_of_the_machine(self):
        self.assertEqual(self.json("warm", "k.kpk", env=FAKE_DRIVER)["compiled"], 3 * 4)

    def test_an_assumed_old_driver_is_refused(self):
        self.needs_cuda_13()
        for version in ("12.4", "550.54.15"):
            error = self.error("warm", "k.kpk", "--device", "sm_90", "--driver", version)
            self.assertRegex(
                error, "the driver for CUDA 12.4 cannot load what nvPTXCompiler .*\nRun this on such a GPU"
            )
        self.assertEqual(self.warm("k.kpk", "--driver", "580"), (4, 4, 0, 0))

    def test_no_driver_the_stub_and_no_gpu_are_told_apart(self):
        def refusal(library):
            folder = self.folder / library.parent.name
            folder.mkdir()
            (folder / "libcuda.so.1").symlink_to(library)
            return self.error("warm", "k.kpk", env={"LD_LIBRARY_PATH": str(folder), "FAKE_CUDA_DEVICES": "none"})

        self.assertIn("there is no NVIDIA driver", refusal(self.folder / "k.ptx"))
        self.assertIn("toolkit's stub", refusal(BUILD / "tests/stub/libcuda.so.1"))
        self.assertIn("found no usable GPU: CUDA_ERROR_NO_DEVICE", refusal(BUILD / "tests/fake/libcuda.so.1"))

    def test_json_progress_ends_with_done(self):
        result = self.kpack("warm", "k.kpk", "--device", "sm_90", "--json", env={"KPACK_PROGRESS": "json"})
        last = [json.loads(line) for line in result.stderr.splitlines()][-1]
        self.assertEqual((last["schema"], last["done"], last["ready"], last["needed"]["done"]), (1, True, True, 4))
        self.assertEqual(json.loads(result.stdout)["compiled"], 4)

    def test_a_terminal_gets_a_bar_that_is_redrawn(self):
        self.write("slow.ptx", PTX_HEADER + kernel_ptx("slow", 4000))
        command = [TOOL, "warm", self.folder / "slow.ptx", "--device", "sm_90"]
        status, screen = run_on_terminal(command, env={**self.environment, "TERM": "xterm"})
        self.assertEqual(status, 0, screen)
        self.assertRegex(screen, r"0/1 units, .* left: slow\r\x1b\[Kkpack: \[#{20}\] 100%  1/1 units")


class Verify(ProgramTest):
    def test_damage_in_an_image_that_nothing_uses_is_found(self):
        self.kpack("build", "-o", "k.kpk", "--arch", "sm_80", self.write_ptx("k.ptx", "a"))
        self.assertIn("2 images intact", self.kpack("verify", "k.kpk").stdout)
        damaged = bytearray((self.folder / "k.kpk").read_bytes())
        damaged[damaged.index(b"\x28\xb5\x2f\xfd") + 50] ^= 1
        self.write("k.kpk", bytes(damaged))
        self.assertEqual(self.warm("k.kpk"), (1, 1, 0, 0))
        self.assertIn("k.ptx (sm_80): the package is damaged", self.error("verify", "k.kpk"))

    def test_ptx_is_assembled_even_beside_sass_and_never_from_the_cache(self):
        self.assertEqual(self.json("verify", SAMPLE, "--device", "sm_86,sm_120")["units"], 2 * 14)
        self.assertFalse(self.cache.exists())

    def test_a_bad_unit_and_a_gap_each_fail_once(self):
        self.write("k.ptx", PTX_HEADER + kernel_ptx("good") + kernel_ptx("bad", extra="nonsense %s;\n"))
        errors = self.json("verify", "k.ptx", "--device", "sm_75,sm_90", status=1)["errors"]
        self.assertEqual(len(errors), 2)
        self.assertIn("k.ptx cannot run on sm_75", errors[0])
        self.assertIn("cannot compile bad in k.ptx", errors[1])
        self.assertEqual(self.warm("k.ptx", status=1), (2, 1, 0, 1))


class Examples(ProgramTest):
    def test_without_a_gpu_the_transformer_compiles_and_then_hits_the_cache(self):
        cold, warm = (
            self.execute(BUILD / "bin/transformer", env={"CUDA_VISIBLE_DEVICES": "-1"}).stdout for _ in range(2)
        )
        self.assertIn("There is no GPU here", cold)
        self.assertIn("132 kernels", cold)
        self.assertIn("129 units compiled, 0 from the cache", cold)
        self.assertIn("0 units compiled, 129 from the cache", warm)

"""explain, check, arch and doctor."""

from adapter_fixture import LTO_IR, SASS, AdapterTest, dll, fatbin, ptx_image
from kpack_test import BUILD, FAKE_DRIVER, NVCC, ProgramTest

RDC = ("-rdc=true", "-Xcompiler=-fPIC", "-gencode=arch=compute_80,code=[sm_80,compute_80]")


class Answers(AdapterTest):
    def setUp(self):
        super().setUp()
        self.environment["KPACK_LOG"] = "warn"

    def routes(self, file, *flags):
        return [(module["route"], module["image"]) for module in self.json("explain", file, *flags)["modules"]]

    def test_a_module_shaped_like_tensorflow_2_6(self):
        # No toolkit here makes the old SASS, which nothing reads.
        old = [(SASS, arch, (1, 7), b"\x7fELF" + b"old" * 4000) for arch in (35, 50, 60, 70)]
        file = self.write("tf.fatbin", fatbin(*old, self.sass_image(75, "a"), ptx_image("a", isa=(7, 2))))
        expected = [("exact-sass", "sm_75"), ("ptx", "compute_80"), ("ptx", "compute_80")]
        self.assertEqual(self.routes(file, "--device", "sm_75,sm_86,sm_120"), expected)

    def test_a_module_with_only_old_ptx(self):
        file = self.write("old.fatbin", fatbin(ptx_image("a", isa=(7, 3), arch=52)))
        self.assertEqual(self.routes(file, "--device", "sm_75, RTX A4000, 12.0"), [("ptx", "compute_52")] * 3)
        self.assertEqual(self.warm(file), (1, 1, 0, 0))

    def test_the_answers_are_for_the_driver_that_is_named(self):
        self.needs_cuda_13()
        file = self.write("k.fatbin", fatbin(self.sass_image(90, "a"), ptx_image("a", isa=(8, 4))))
        for driver, route in (("580", "exact-sass"), ("550.54", "driver"), ("12.2", "none")):
            self.assertEqual(self.routes(file, "--device", "H100", "--driver", driver)[0][0], route)
        text = self.kpack("explain", file, "--device", "H100", "--driver", "535").stdout
        self.assertIn("PTX 8.4 is too new for the driver for CUDA 12.2", text)
        self.assertIn("pip install", text)

    def test_without_a_device_it_answers_for_each_of_the_machine(self):
        file = self.write("k.fatbin", fatbin(self.sass_image(80, "a"), ptx_image("a")))
        self.environment["FAKE_CUDA_DEVICES"] = "86,90,86"
        self.assertEqual(self.routes(file), [("compatible-sass", "sm_80"), ("ptx", "compute_80")])

    def test_a_cold_start_is_estimated_for_everything_and_for_a_profile(self):
        file = self.write("k.fatbin", fatbin(ptx_image("a", "b", "c", "d", steps=200)))
        self.environment["KPACK_JOBS"] = "2"
        (device,) = self.json("explain", file, "--device", "sm_90", "--profile", self.write("p", "b"))["devices"]
        self.assertEqual((device["all"]["units"], device["profile"]["units"]), (4, 1))
        self.assertAlmostEqual(device["all"]["wall_seconds"], 2 * device["profile"]["wall_seconds"])
        self.assertIn("all 4 units: about", self.kpack("explain", file, "--device", "sm_130").stdout)
        self.assertFalse(self.cache.exists())

    def test_a_programs_libraries_are_followed(self):
        libraries = [self.library(f"my libs/lib{name}.so", one=fatbin(ptx_image(name))) for name in ("here", "gone")]
        flags = ("-Wl,--no-as-needed,-rpath,$ORIGIN/my libs", "-Lmy libs", "-lhere", "-lgone")
        self.execute("cc", "-o", "program", self.write("main.c", "int main(void) { return 0; }"), *flags)
        libraries[1].unlink()
        self.assertEqual(
            [m["file"] for m in self.json("explain", "program", "--device", "sm_90")["modules"]], [str(libraries[0])]
        )
        self.assertIn("cannot find libgone.so", self.kpack("explain", "program", "--device", "sm_90").stderr)

    def test_a_windows_dll_is_read_and_a_damaged_one_refused(self):
        contents = dll(fatbin(ptx_image("a")) + fatbin(self.sass_image(86, "b")))
        file = self.write("engine.dll", contents)
        self.assertEqual(self.json("inspect", file)["archs"], ["sm_86", "compute_80"])
        self.assertEqual(self.routes(file, "--device", "sm_89"), [("ptx", "compute_80"), ("compatible-sass", "sm_86")])
        self.assertEqual(self.json("check", file, "--device", "sm_90", status=1)["gaps"][0]["module"], "engine.dll#2")
        self.assertIn("truncated", self.error("inspect", self.write("cut.dll", contents[:1100])))

    def test_no_cuda_code_and_lto_ir_alone_are_named(self):
        lto = self.write("lto.fatbin", fatbin((LTO_IR, 80, (1, 0), b"ir")))
        for command in ("inspect", "explain", "check"):
            for file, message, status in (
                ("/bin/sh", "no CUDA code", 3),
                (self.write("a.dll", dll(b"x", b".text")), "no CUDA code", 3),
                (lto, "only LTO-IR", 1),
            ):
                self.assertIn(message, self.error(command, file, "--device", "sm_90", status=status))

    def test_check_fails_a_release_with_a_gap(self):
        library = self.library(
            "libk.so", one=fatbin(self.sass_image(80, "a"), ptx_image("a")), two=fatbin(self.sass_image(80, "b"))
        )
        self.assertTrue(self.json("check", library, "--device", "A100,L4", "--require", "SASS")["ok"])
        run = self.kpack("check", library, "--device", "A100,H100", status=1)
        self.assertRegex(
            run.stdout, r"module +A100 +H100\n.*libk.so#2 +sm_80 +GAP \(none\)\n.*libk.so#1 +sm_80 +compute_80"
        )
        self.assertIn("libk.so#2 cannot run on sm_90", run.stderr)
        self.assertEqual(len(self.json("check", library, "--device", "H100", "--require", "sass", status=1)["gaps"]), 2)
        self.kpack("check", library, status=2)

    def test_a_minimum_for_ptx_is_stored_for_the_modules_named(self):
        inputs = (self.write_ptx("a.ptx", "a"), self.write_ptx("b.ptx", "b"))
        run = self.kpack("build", "-o", "k.kpk", "--min-ptx", "compute_80", "--min-ptx", "None @ b.*", *inputs)
        self.assertIn("future GPUs cannot run 1 module with no plain PTX (b.ptx)", run.stderr)
        self.assertEqual(self.routes("k.kpk", "--device", "sm_90"), [("ptx", "compute_80"), ("none", None)])
        self.assertIn("names no module", self.error("build", "-o", "k.kpk", "--min-ptx", "80@c", *inputs, status=2))
        self.assertIn("--min-ptx takes", self.error("build", "-o", "k.kpk", "--min-ptx", "new", *inputs, status=2))

    def test_building_warns_of_ptx_that_is_older_than_the_sass(self):
        build = ("build", "-o", "k.kpk", self.write_ptx("k.ptx", "a"), "--arch")
        self.assertRegex(self.kpack(*build, "sm_90,compute_80").stderr, "warning: k.ptx .*compute_80.*--min-ptx")
        for quiet in (("sm_80,compute_80",), ("sm_90,compute_80", "--min-ptx", "80")):
            self.assertNotIn("warning", self.kpack(*build, *quiet).stderr)

    def test_relocatable_code_is_one_module(self):
        self.write("a.cu", "extern __device__ int twice(int); __global__ void call(int* x) { *x = twice(*x); }")
        self.write("b.cu", "__device__ int twice(int x) { return 2 * x; }")
        self.execute(NVCC, *RDC, "-c", "a.cu", "b.cu")
        self.execute(NVCC, *RDC, f"-L{BUILD / 'tests/cudart'}", "-shared", "-o", "lib.so", "a.o", "b.o")
        for inputs in (("a.o", "b.o"), ("--arch", "80", "a.cu", "b.cu", "--", "-rdc=true"), ("lib.so",)):
            self.kpack("build", "-o", "k.kpk", *inputs)
            self.assertEqual(
                [route for route, _ in self.routes("k.kpk", "--device", "sm_80,sm_90")], ["exact-sass", "ptx"]
            )
            self.assertEqual(self.json("inspect", "k.kpk")["kernel_count"], 1)


class Machine(ProgramTest):
    def test_arch_gives_toolkits_and_images(self):
        facts = self.json("arch", "RTX", "A4000")
        self.assertEqual((facts["arch"], facts["first_toolkit"], facts["last_toolkit"]), ("sm_86", "11.1", None))
        self.assertEqual(
            (facts["sass"], facts["ptx"][:3]), (["sm_86", "sm_80"], ["compute_86", "compute_80", "compute_75"])
        )
        self.assertEqual(self.json("arch", "12.1")["sass"], ["sm_121a", "sm_121f", "sm_121", "sm_120f", "sm_120"])
        self.assertIn("CUDA 9.0 to 12.9", self.kpack("arch", "V100").stdout)
        self.assertIn("general rules", self.kpack("arch", "sm_140").stdout)
        self.assertIn("not a device", self.error("arch", "Radeon", status=2))

    def test_doctor_reports_the_machine_and_each_setting_with_its_source(self):
        self.warm(self.write_ptx("k.ptx", "a"))
        report = self.json("doctor", env=FAKE_DRIVER | {"FAKE_CUDA_DEVICES": "90,130", "KPACK_JOBS": "3"})
        self.assertEqual(
            [(gpu["arch"], gpu["ptx_route"]) for gpu in report["devices"]], [("sm_90", "ptx"), ("sm_130", "driver")]
        )
        self.assertEqual(report["settings"]["KPACK_JOBS"], {"value": "3", "source": "environment"})
        self.assertEqual(report["settings"]["KPACK_POLICY"], {"value": "auto", "source": "default"})
        self.assertGreater(report["caches"][0]["entries"], 0)

    def test_doctor_names_each_problem(self):
        self.cache.mkdir()
        self.cache.chmod(0o777)
        env = FAKE_DRIVER | {"FAKE_CUDA_DEVICES": "none", "KPACK_POLICY": "fast", "KPACK_CACHE_SEED_DIRS": "absent"}
        text = self.kpack("doctor", env=env, status=1).stdout
        for problem in (
            "no usable GPU",
            "other users could put code",
            "ignoring KPACK_POLICY",
            "absent: it has no entries",
        ):
            self.assertIn(problem, text)


class Doctor(AdapterTest):
    def test_trying_the_adapter_beside_a_driver_gives_no_warning(self):
        self.assertEqual(self.kpack("doctor").stderr, "")

    def test_it_says_that_the_drivers_cache_variable_does_not_move_kpacks(self):
        moved = {"CUDA_CACHE_PATH": "/scratch/cuda", "HOME": str(self.folder)}
        self.assertEqual(self.json("doctor", env=moved)["notes"], [])
        (note,) = self.json("doctor", env=moved | {"KPACK_CACHE_DIR": ""})["notes"]
        self.assertRegex(note, "CUDA_CACHE_PATH .* /scratch/cuda.* KPACK_CACHE_DIR")

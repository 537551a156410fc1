"""What the adapter serves, what it leaves, and what it says about both."""

import json
import shutil
import signal
import sys
import time

from adapter_fixture import LTO_IR, SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, IS_SANITIZED, SOURCE, TOOL, compiled_in

DRIVER_PROGRAM = BUILD / "bin/driver_program"
WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}
JIT_DISABLED = 223


class DriverApi(AdapterTest):
    def test_the_program_passes_without_the_adapter(self):
        self.assertIn("[  PASSED  ]", self.execute(DRIVER_PROGRAM, env=WITH_JIT).stdout)

    def test_it_passes_cold_and_warm_on_mixed_gpus_with_no_help_from_the_driver(self):
        for is_cold in (True, False):
            run = self.kpack(
                "run", "--", DRIVER_PROGRAM, "--gtest_filter=Driver.*:Handles.*", env={"FAKE_CUDA_DEVICES": "90,86,120"}
            )
            self.assertEqual(bool(compiled_in(run.stderr)), is_cold)
            self.assertEqual(self.status()["adapter"]["left_to_driver"], [])

    def test_it_passes_by_the_drivers_compiler(self):
        self.kpack("run", "--", DRIVER_PROGRAM, env=WITH_JIT | {"KPACK_COMPILER": "driver"})
        self.assertGreater(self.status()["needed"]["done"], 3)

    def test_faults_and_unknown_options_are_left_to_the_driver_with_their_reasons(self):
        log = self.kpack("run", "--", DRIVER_PROGRAM, "--gtest_filter=DriverCompiles.*", env=WITH_JIT).stderr
        self.assertRegex(log, "warning: left memory to the driver: cannot compile broken in memory")
        self.assertIn("warning: left memory to the driver: it is loaded with CUjit_option 11", log)

    def test_a_register_limit_reaches_the_compiler(self):
        log = self.kpack("run", "--", DRIVER_PROGRAM, "--gtest_filter=*RegisterLimit*").stderr
        self.assertEqual(compiled_in(log), ["hungry", "hungry"])


class Serving(AdapterTest):
    def start(self, *images):
        return "init", f"open={self.library('libk.so', one=fatbin(*images))}", "load=one"

    def test_only_the_kernels_asked_for_are_compiled_and_only_once(self):
        steps = (*self.start(ptx_image("a", "b", "c")), "kernel=c", "kernel=a", "kernel=c")
        log = self.run_steps(*steps)
        self.assertEqual(compiled_in(log), ["a", "c"])
        self.assertIn("kpack: 1 module served; 2 units compiled, 0 cached; the program waited", log)
        self.assertFalse(self.status()["total_known"])
        self.assertIn("0 units compiled, 2 cached", self.run_steps(*steps))

    def test_sass_is_left_alone_in_silence_and_its_kernels_are_recorded(self):
        steps = (*self.start(self.sass_image(90, "a", "b"), ptx_image("a", "b")), "kernel=b")
        self.assertEqual(self.run_steps(*steps, flags=("--record", "p")), "")
        self.assertEqual((self.folder / "p").read_text(), "b @ libk.so#1\n")
        self.assertEqual(self.status()["adapter"]["modules_with_sass"], 1)
        self.assertEqual(self.compiled(*steps, env={"KPACK_POLICY": "ptx"}), ["b"])

    def test_a_library_may_be_unloaded_and_closed_while_its_units_compile(self):
        steps = self.start(ptx_image("a", "b", "c", steps=2000))
        flags = ("--profile", self.write("p", "*"))
        self.assertEqual(self.compiled_ahead(*steps, "kernel=a", "unload", "close", flags=flags), ["a", "b", "c"])

    def test_exit_waits_for_the_drivers_compiler_before_the_driver_shuts_down(self):
        library = self.library("libk.so", one=fatbin(ptx_image("quick")), two=fatbin(ptx_image("slow", steps=5000)))
        steps, flags = (f"open={library}", "init", "pause"), ("--profile", self.write("p", "*"))
        with self.paused(*steps, flags=flags, env=WITH_JIT | {"KPACK_COMPILER": "driver"}) as child:
            while (status := self.wait_for_status("needed"))["needed"]["done"] == 0 or status["needed"]["total"] < 2:
                time.sleep(0.01)
        self.assertEqual(child.returncode, 0, self.log)

    def test_a_kernel_may_be_needed_while_a_library_is_being_opened(self):
        self.assertEqual(self.compiled(f"open={BUILD / 'lib/libeager_library.so'}"), ["early"])

    def test_a_module_goes_back_whole_only_before_a_unit_has_loaded(self):
        good, bad = ptx_image("good"), ptx_image("bad", extra="bogus.u32 %s;\n")
        steps = self.start((*good[:3], good[3] + bad[3][bad[3].index(b".visible") :]))
        for first, reason in (((), "^cannot compile bad"), (("kernel=good",), "^for one unit, cannot compile bad")):
            self.run_steps(*steps, *first, "kernel=bad", env=WITH_JIT, status=218)
            self.assertRegex(self.status()["adapter"]["left_to_driver"][0]["reason"], reason)

    def test_the_drivers_compiler_takes_a_unit_that_nvptxcompiler_refuses_and_it_is_cached(self):
        steps = (*self.start(ptx_image("odd", extra="driver.only;\n")), "kernel=odd")
        self.assertIn("Trying compute_80 by route driver", self.run_steps(*steps, env=WITH_JIT))
        self.assertEqual((self.status()["ready"], self.status()["adapter"]["left_to_driver"]), (True, []))
        self.assertEqual(self.compiled(*steps), [])

    def test_ptx_that_is_older_than_the_sass_is_warned_of(self):
        log = self.run_steps(*self.start(self.sass_image(89, "a"), ptx_image("a")), "kernel=a")
        self.assertIn("libk.so#1 runs on sm_90 from compute_80, which is older than its sm_89 SASS", log)

    def test_compatible_sass_starts_at_once_and_is_upgraded_for_the_next_start(self):
        steps = (*self.start(self.sass_image(80, "used", "unused"), ptx_image("used", "unused")), "kernel=used")
        for split in ("always", "never"):
            shutil.rmtree(self.cache, ignore_errors=True)
            env = {"FAKE_CUDA_DEVICES": "86", "KPACK_POLICY": "upgrade", "KPACK_SPLIT": split}
            with self.paused(*steps, "pause", env=env):
                while self.wait_for_status("background")["background"]["done"] == 0:
                    time.sleep(0.01)
            self.assertEqual((compiled_in(self.log), self.status()["needed"]["total"]), (["used"], 0))
            self.assertEqual(self.compiled(*steps, env=env), [])
            self.assertEqual(self.status()["needed"]["cached"], 1)

    def test_no_compile_uses_the_cache_and_keeps_the_driver_from_compiling_too(self):
        steps = self.start(ptx_image("a", "b"))
        self.warm("libk.so", "--kernel", "a")
        env = WITH_JIT | {"KPACK_POLICY": "no-compile"}
        self.assertEqual(self.compiled(*steps, "kernel=a", env=env), [])
        self.assertIn("Run 'kpack warm'", self.run_steps(*steps, "kernel=b", env=env, status=JIT_DISABLED))

    def test_each_module_that_is_left_is_named_with_its_reason(self):
        for images, env, reason in (
            ((ptx_image("a"), (LTO_IR, 80, (1, 0), b"ir")), {}, "it holds LTO-IR"),
            ((ptx_image("a"),), {"CUDA_FORCE_PTX_JIT": "1"}, "CUDA_FORCE_PTX_JIT asks for it"),
        ):
            log = self.run_steps(*self.start(*images), "kernel=a", env=WITH_JIT | env)
            self.assertRegex(log, f"warning: left libk.so#1 to the driver: .*{reason}")
            self.assertNotIn("served", log)
            (left,) = self.status()["adapter"]["left_to_driver"]
            self.assertEqual(left["module"], "libk.so#1")
            self.assertIn(reason, left["reason"])

    def test_a_module_that_cannot_run_is_explained(self):
        steps = self.start(self.sass_image(86, "a"))
        self.assertEqual(self.run_steps(*steps), "")
        log = self.run_steps(*steps, "kernel=a", status=209)
        self.assertRegex(log, r"libk.so#1 cannot run on device 0 .*\n +sm_86 +built for another GPU generation")

    def test_a_library_with_an_old_runtime_is_named_if_it_needs_a_compiler(self):
        old = self.library("libold.so", one=fatbin(ptx_image("a", isa=(6, 5), arch=75)))
        fine = self.library("libfine.so", one=fatbin(self.sass_image(90, "a"), ptx_image("a", isa=(6, 5), arch=75)))
        never_started = self.library("libidle.so", one=fatbin(ptx_image("a", isa=(7, 1))))
        log = self.run_steps("init", f"open={old}", f"open={fine}", f"open={never_started}")
        self.assertIn(f"warning: could not reach {old}: its CUDA runtime is older than 11", log)
        self.assertEqual([item["library"] for item in self.status()["adapter"]["unreached"]], [str(old)])
        self.assertNotIn("could not reach", self.run_steps("init", f"open={old}", "load=one"))

    def test_a_build_without_nvptxcompiler_is_small_and_uses_the_drivers(self):
        folder = BUILD / "tests/driver_only"
        env = WITH_JIT | {"LD_LIBRARY_PATH": f"{folder}:{self.environment['LD_LIBRARY_PATH']}", "KPACK_LOG": "debug"}
        log = self.run_steps(*self.start(ptx_image("a", "b")), "kernel=b", env=env)
        self.assertEqual(compiled_in(log), ["b"])
        self.assertIn("by driver from compute_80", log)
        if not IS_SANITIZED:
            self.assertLess((folder / "libkpack.so.1").stat().st_size, 5_000_000)

    def test_json_progress_ends_with_the_status(self):
        log = self.run_steps(
            *self.start(ptx_image("a")), "kernel=a", env={"KPACK_PROGRESS": "json", "KPACK_LOG": "off"}
        )
        last = [json.loads(line) for line in log.splitlines()][-1]
        self.assertEqual((last["needed"]["done"], last["adapter"]["modules_served"]), (1, 1))


class Launcher(AdapterTest):
    def test_arguments_and_the_exit_status_pass_through(self):
        run = self.kpack(
            "run", "--", "sh", "-c", 'printf "%s|" "$@"; exit 7', "sh", "--json", "", "a b", "--", status=7
        )
        self.assertEqual((run.stdout, run.stderr), ("--json||a b|--|", ""))

    def test_a_signal_reaches_the_program(self):
        with self.paused("init", "pause") as child:
            child.send_signal(signal.SIGUSR1)
            self.assertEqual(child.wait(), -signal.SIGUSR1)

    def test_children_are_served(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a")))
        run = self.kpack("run", "--", "sh", "-c", f"cd / && {SCRIPTED} init open={library} load=one kernel=a; true")
        self.assertEqual(compiled_in(run.stderr), ["a"])

    def test_a_program_without_cuda_gets_one_small_library_and_sees_no_driver(self):
        script = (
            "import ctypes; assert not hasattr(ctypes.CDLL(None), 'cuInit'); assert ctypes.CDLL(None).getpid() > 0;"
            "print(open('/proc/self/maps').read())"
        )
        maps = self.kpack("run", "--", sys.executable, "-c", script).stdout
        self.assertIn("libkpack_adapter.so", maps)
        self.assertNotIn("libkpack.so", maps)
        self.assertFalse(self.cache.exists() or self.status_file.exists())

    def test_dlsym_still_counts_from_its_caller(self):
        source = "#include <dlfcn.h>\nint which(void) { return ((int (*)(void))dlsym(%s))(); }"
        self.execute(
            "cc",
            "-shared",
            "-fPIC",
            "-o",
            "libb.so",
            self.write("b.c", "int which(void) { return 5; } int own(void) { return 6; }"),
        )
        for arguments, expected in (('RTLD_NEXT, "which"', "5"), ('RTLD_DEFAULT, "own"', "6")):
            flags = ("-D_GNU_SOURCE", "-shared", "-fPIC", "-Wl,--no-as-needed", self.folder / "libb.so", "-ldl")
            self.execute("cc", "-o", "liba.so", self.write("a.c", source % arguments), *flags)
            run = self.kpack(
                "run", "--", sys.executable, "-c", "import ctypes; print(ctypes.CDLL('./liba.so').which())"
            )
            self.assertEqual(run.stdout.strip(), expected)

    def test_it_works_from_any_folder_and_keeps_other_preloads(self):
        home = self.folder / "home"
        for path in (TOOL, BUILD / "lib/libkpack_adapter.so", BUILD / "lib/libkpack.so.1"):
            shutil.copy(path, self.write(home / path.relative_to(BUILD), ""))
        library = self.library("libk.so", one=fatbin(ptx_image("a")))
        reset = f"LD_LIBRARY_PATH={self.environment['LD_LIBRARY_PATH']}"
        script = f'echo "$LD_PRELOAD"; {reset} {SCRIPTED} init open={library} load=one kernel=a'
        env = {"LD_PRELOAD": "libm.so.6", "TMPDIR": str(self.folder), "KPACK_CACHE_DISABLE": "1"}
        for name in ("my tools", "$LIB", "${ORIGIN}:2"):
            home = home.rename(self.folder / name)
            run = self.execute(home / "bin/kpack", "run", "--", "sh", "-c", script, env=env)
            self.assertRegex(run.stdout, "^libm.so.6:/[^:]*/libkpack_adapter.so\n$")
            self.assertEqual(compiled_in(run.stderr), ["a"])
        next(self.folder.glob("kpack-links-*")).chmod(0o777)
        run = self.execute(home / "bin/kpack", "run", "--", "true", env=env, status=1)
        self.assertRegex(run.stderr, "has a space, a colon or a \\$.* set TMPDIR")

    def test_a_shell_can_set_the_same_variables(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a")))
        once = f"""eval "$({TOOL} env --record "it's mine")";"""
        run = self.execute(
            "sh", "-c", f"{once} {once} echo $LD_PRELOAD; {SCRIPTED} init open={library} load=one kernel=a"
        )
        self.assertEqual((run.stdout.count("libkpack_adapter"), compiled_in(run.stderr)), (1, ["a"]))
        self.assertEqual((self.folder / "it's mine").read_text(), "a @ libk.so#1\n")

    def test_an_adapter_without_its_library_says_so(self):
        adapter = shutil.copy(BUILD / "lib/libkpack_adapter.so", self.folder)
        run = self.execute(SCRIPTED, "init", env={"LD_PRELOAD": adapter})
        self.assertRegex(run.stderr, "this program runs without kpack: .*libkpack.so.1")

    def test_bad_usage_is_explained_and_nothing_runs(self):
        self.assertIn("name the program", self.error("run", status=2))
        self.assertIn("cannot run absent: No such file", self.error("run", "--", "absent", status=127))
        self.assertIn("absent.profile", self.error("run", "--profile", "absent.profile", "--", "touch", "ran"))
        self.assertIn("no/where", self.error("run", "--record", "no/where", "--", "touch", "ran"))
        model = self.write("model.bin", b"weights\0")
        self.assertIn("not a profile", self.error("run", "--record", model, "--", "touch", "ran"))
        self.assertEqual(model.read_bytes(), b"weights\0")
        self.assertFalse((self.folder / "ran").exists())


class Linked(AdapterTest):
    def test_a_program_sets_options_warms_up_and_draws_its_own_progress(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a1", "b")), two=fatbin(ptx_image("a2")))
        steps = ("attach=own", f"open={library}", "warm=a*", "init", "load=one", "kernel=a1", "kernel=b", "status")
        run = self.execute(BUILD / "bin/attached", *steps)
        self.assertEqual(compiled_in(run.stderr), ["a1", "a2", "b"])
        self.assertRegex(run.stderr, r"own bar: .*100%  2/2 units.*\n(.*\n)*own log: compiled b")
        self.assertNotIn("kpack:", run.stderr)
        self.assertEqual(json.loads(run.stdout)["adapter"]["modules_served"], 1)
        self.assertTrue((self.folder / "own").exists() and not self.cache.exists())

    def test_linking_alone_is_enough(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a")))
        self.assertEqual(
            compiled_in(self.execute(BUILD / "bin/attached", "init", f"open={library}", "load=one", "kernel=a").stderr),
            ["a"],
        )

    def test_attaching_late_or_behind_the_c_library_is_an_error(self):
        self.assertIn(
            "before the first CUDA call", self.execute(BUILD / "bin/attached", "init", "attach=own", status=1).stderr
        )
        behind = self.execute(BUILD / "bin/attached", "attach=own", env={"LD_PRELOAD": "libc.so.6"}, status=1)
        self.assertIn("not in front of the driver", behind.stderr)

    def test_the_adapter_exports_only_its_hooks(self):
        lines = self.execute("nm", "--dynamic", "--defined-only", BUILD / "lib/libkpack_adapter.so").stdout.splitlines()
        hooks = {
            line.split("(")[1].split(",")[0]
            for line in (SOURCE / "src/adapter/hook_list.hpp").read_text().splitlines()
            if "  X(" in line
        }
        exports = {line.split()[-1] for line in lines if " kpk_" not in line}
        self.assertEqual(exports, hooks | {"dlsym", "__gmon_start__", "__asan_default_options"})

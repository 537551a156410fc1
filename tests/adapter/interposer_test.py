"""The adapter beside other libraries that stand in front of the driver or of the C library."""

import itertools

from adapter_fixture import AdapterTest, ptx_image
from kpack_test import BUILD, IS_SANITIZED, compiled_in

ADAPTER = BUILD / "lib/libkpack_adapter.so"
DRIVER = BUILD / "tests/fake/libcuda.so.1"
BY_DLSYM, LINKED = BUILD / "bin/module_user", BUILD / "bin/linked_module_user"
WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}
# Each way of wrapping, with a program that it reaches.
WAYS = [("export", LINKED), ("handle", LINKED), ("dlsym", BY_DLSYM)]


def interposer(way, role):
    return BUILD / f"tests/interposers/lib{way}_{role}.so"


class Interposers(AdapterTest):
    def setUp(self):
        super().setUp()
        if IS_SANITIZED:
            self.skipTest("a sanitizer's runtime needs dlsym before a library that wraps it can answer")
        self.write("k.ptx", ptx_image("a", "b")[3])
        self.caches = (self.folder / f"cache{i}" for i in itertools.count())

    def use(self, preloads, program, *steps, env=None):
        settings = {"LD_PRELOAD": ":".join(map(str, preloads)), "KPACK_CACHE_DIR": str(next(self.caches))}
        return self.execute(program, *steps, "module=k.ptx", "function=b", env=settings | (env or {}))

    def test_every_kind_behind_the_adapter_sees_the_calls_and_kpack_still_splits(self):
        for (way, program), role in itertools.product(WAYS, ("init", "tracer", "limiter")):
            with self.subTest(way=way, role=role):
                log = self.use([ADAPTER, interposer(way, role)], program).stderr
                self.assertIn("interposer: cuInit", log)
                self.assertEqual(compiled_in(log), ["b"])
                # The empty module and the unit.
                self.assertEqual(log.count("interposer: cuModuleLoadData"), 0 if role == "init" else 2)

    def test_kpack_sees_only_the_gpus_that_a_limiter_behind_it_shows(self):
        for way, program in WAYS:
            preloads = [ADAPTER, interposer(way, "limiter")]
            run = self.use(
                preloads, program, "devices", "library=k.ptx", "function=a", env={"FAKE_CUDA_DEVICES": "90,86"}
            )
            self.assertEqual((run.stdout, compiled_in(run.stderr)), ("1\n", ["a", "b"]))
            self.assertNotIn("sm_86", run.stderr)

    def test_one_in_front_that_passes_calls_on_is_chained(self):
        for way in ("export", "handle"):
            log = self.use([interposer(way, "init"), ADAPTER], LINKED).stderr
            self.assertEqual((log.count("interposer: cuInit"), compiled_in(log)), (1, ["b"]))

    def test_with_a_tracer_in_front_each_load_is_one_real_module(self):
        for way in ("export", "handle", "dlsym"):
            log = self.use([interposer(way, "tracer"), ADAPTER], LINKED, "module=k.ptx", "hidden=a").stderr
            self.assertEqual(log.count("interposer: cuModuleLoadData"), 0 if way == "dlsym" else 2)
            self.assertEqual(self.status()["adapter"]["modules_served_whole"], 2)

    def test_kpack_steps_aside_for_a_limiter_in_front_and_says_so(self):
        for way, program in [*WAYS, ("dlsym", LINKED)]:
            with self.subTest(way=way, program=program.name):
                limiter = interposer(way, "limiter")
                log = self.use([limiter, ADAPTER], program, env=WITH_JIT).stderr
                self.assertRegex(log, f"kpack: warning: .*{limiter.name}")
                self.assertIn("LD_PRELOAD", log)
                self.assertEqual(compiled_in(log), [])

    def test_a_library_of_the_programs_own_that_defines_the_drivers_symbols_is_no_interposer(self):
        env = {"OPEN_FIRST": str(interposer("handle", "limiter"))}
        log = self.use([ADAPTER], BY_DLSYM, env=env).stderr
        self.assertEqual((compiled_in(log), "interposer:" in log), (["b"], False))

    def test_a_preloaded_driver_is_served_by_the_launcher_and_reported_otherwise(self):
        for program in (LINKED, BY_DLSYM):
            env = {"LD_PRELOAD": f"libm.so.6 {DRIVER}", "KPACK_CACHE_DIR": str(next(self.caches))}
            log = self.kpack("run", "--", program, "module=k.ptx", "function=b", env=env).stderr
            self.assertEqual((compiled_in(log), "warning" in log), (["b"], False))
        self.assertRegex(self.use([DRIVER, ADAPTER], LINKED, env=WITH_JIT).stderr, "past kpack.*libcuda.so.1")
        self.use([DRIVER, ADAPTER], BY_DLSYM, "module=k.ptx", "hidden=a")
        self.assertEqual(self.execute("true", env={"LD_PRELOAD": f"{DRIVER}:{ADAPTER}"}).stderr, "")


class AsWithoutKpack(AdapterTest):
    def compile(self, name, source, *flags):
        text = "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>\n" + source
        self.execute("cc", "-O2", "-o", name, self.write(f"{name}.c", text), *flags, "-ldl")
        return self.folder / name

    def test_dlsym_finds_the_driver_exactly_where_it_would(self):
        probe = """void probe(void) {
          void* handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(0, RTLD_NOW)};
          for (int i = 0; i < 3; ++i) {
            int found = !!dlsym(handles[i], "cuInit");
            printf("%d%d ", found, !dlerror());
          }
        }"""
        main = """int main(int argc, char** argv) {
          if (argv[1][0] != '-') dlopen("libcuda.so.1", RTLD_NOW | (argv[1][0] == 'g' ? RTLD_GLOBAL : RTLD_LOCAL));
          if (argc > 2) ((void (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "probe"))(); else probe();
        }"""
        program = self.compile("program", probe + main)
        plain = self.compile("libplain.so", probe, "-shared", "-fPIC")
        linked = self.compile("liblinked.so", probe, "-shared", "-fPIC", "-Wl,--no-as-needed", DRIVER)
        if IS_SANITIZED:
            self.skipTest("a plain program cannot open the sanitized driver")
        answers = set()
        for driver, caller in itertools.product(("-", "local", "global"), ([], [plain], [linked])):
            with self.subTest(driver=driver, caller=caller):
                expected = self.execute(program, driver, *caller).stdout
                self.assertEqual(self.kpack("run", "--", program, driver, *caller).stdout, expected)
                answers.add(expected)
        self.assertGreater(len(answers), 2)

    def test_programs_built_with_gccs_sanitizers_run_and_are_served(self):
        if IS_SANITIZED:
            self.skipTest("two sanitizers cannot share a process")
        source = """#define CALL(f, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #f))(__VA_ARGS__)
        int main(void) {
          void *library, *kernel;
          const char* text = ".version 8.0\\n.target sm_80\\n.address_size 64\\n.entry a{ret;}\\n.entry b{ret;}";
          return CALL(cuInit, 0) || CALL(cuLibraryLoadData, &library, text, 0L, 0L, 0, 0L, 0L, 0) ||
                 CALL(cuLibraryGetKernel, &kernel, library, "b");
        }"""
        for sanitizer in ("address", "undefined", "leak"):
            program = self.compile(sanitizer, source, f"-fsanitize={sanitizer}")
            env = {"KPACK_CACHE_DIR": sanitizer + ".cache", "ASAN_OPTIONS": "exitcode=9"}
            self.assertEqual(compiled_in(self.kpack("run", "--", program, env=env).stderr), ["b"])
        self.assertIn("exitcode=9", self.kpack("run", "--", "printenv", "ASAN_OPTIONS", env=env).stdout)

"""kpack.enable(), in an interpreter that has started without the adapter."""

import sys
from pathlib import Path

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, IS_SANITIZED, NVCC, SOURCE, compiled_in

USER = """#include <cuda.h>
#include <dlfcn.h>
#ifdef LINKED
#define DRIVER(name) name
#else
#define DRIVER(name) ((__typeof__(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))
#endif
int use(const char* path) {
  CUlibrary library;
  CUkernel kernel;
  return DRIVER(cuInit)(0) || DRIVER(cuLibraryLoadFromFile)(&library, path, 0, 0, 0, 0, 0, 0) ||
         DRIVER(cuLibraryGetKernel)(&kernel, library, "b");
}
"""
DRIVER = BUILD / "tests/fake/libcuda.so.1"
USE = "assert user.use(b'k.ptx') == 0"


class Enable(AdapterTest):
    def setUp(self):
        super().setUp()
        if IS_SANITIZED:
            self.skipTest("Python cannot load a library that was built with a sanitizer")
        self.environment |= {
            "KPACK_ROOT": str(BUILD),
            "PYTHONPATH": str(SOURCE / "python"),
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        self.write("k.ptx", ptx_image("a", "b")[3])

    def user(self, *flags):
        """The statement that opens a library which uses the driver."""
        include = f"-I{Path(NVCC).resolve().parents[1]}/include"
        self.execute("cc", "-shared", "-fPIC", include, "-o", "libuser.so", self.write("user.c", USER), *flags)
        return "user = ctypes.CDLL('./libuser.so')"

    def python(self, *statements, **options):
        script = "\n".join(("import ctypes, kpack, os, subprocess", *statements))
        return self.execute(sys.executable, "-c", script, **options)

    def test_lists_and_relative_paths_mean_the_same_after_a_change_of_folder(self):
        settings = "cache_dir='own', cache_seed_dirs=['one', '/two'], cache_disable=False"
        names = "('KPACK_CACHE_DIR', 'KPACK_CACHE_SEED_DIRS')"
        run = self.python(f"kpack.enable({settings})", "os.chdir('/')", f"print(*map(os.getenv, {names}))")
        self.assertEqual(run.stdout.split(), [f"{self.folder}/own", f"{self.folder}/one:/two"])

    def test_it_reaches_libraries_that_were_opened_before_and_after_however_they_find_the_driver(self):
        enable = "kpack.enable(cache_disable=True)"
        for flags in (
            (),
            ("-Wl,-z,now,-z,relro", "-fno-plt"),
            ("-DLINKED", DRIVER),
            ("-DLINKED", DRIVER, "-Wl,-z,now"),
        ):
            opening, first = self.user(*flags), f"ctypes.CDLL('{DRIVER}', ctypes.RTLD_GLOBAL)"
            for order in ((opening, enable), (enable, opening), (first, opening, enable), (first, enable, opening)):
                with self.subTest(flags=flags, order=order):
                    log = self.python(*order, USE).stderr
                    self.assertEqual((compiled_in(log), "warning" in log), (["b"], False))
        self.python(opening, USE, status=1)  # The driver may not compile.

    def test_it_reaches_a_cuda_11_runtime(self):
        library = self.registering_library(
            "libold.so", (fatbin(ptx_image("a", "b", isa=(7, 2))), "a b"), runtime="static"
        )
        opening = f"old = ctypes.CDLL('{library}')"
        for order in ((opening, "kpack.enable()"), ("kpack.enable()", opening)):
            log = self.python(*order, "assert old.old_launch(b'b') == 0", env={"KPACK_CACHE_DISABLE": "1"}).stderr
            self.assertEqual(compiled_in(log), ["b"])

    def test_children_profiles_and_settings_are_as_under_the_launcher(self):
        library = self.library("libk.so", one=fatbin(ptx_image("c")))
        child = f"subprocess.run(['{SCRIPTED}', 'init', 'open={library}', 'load=one', 'kernel=c'], check=True)"
        report = "print(kpack.status()['adapter']['modules_served'])"
        run = self.python(
            "kpack.enable(record='p', cache_dir='mine')", "kpack.enable()", self.user(), USE, child, report
        )
        self.assertEqual((run.stdout, compiled_in(run.stderr), self.cache.exists()), ("1\n", ["b", "c"], False))
        self.assertEqual((self.folder / "p").read_text().splitlines(), ["b @ memory", "c @ libk.so#1"])

    def test_it_says_so_if_it_comes_too_late_and_is_content_under_the_launcher(self):
        steps = (
            "ctypes.CDLL('libcuda.so.1').cuInit(0)",
            "try: kpack.enable()",
            "finally: print('LD_PRELOAD' in os.environ)",
        )
        run = self.python(*steps, status=1)
        self.assertEqual(run.stdout, "False\n")
        self.assertRegex(run.stderr, "too late to enable kpack: .* initialised CUDA already.*'kpack run'")
        self.python(*steps, env={"LD_PRELOAD": str(BUILD / "lib/libkpack_adapter.so")})
        self.assertIn("no setting 'cache'", self.python("kpack.enable(cache='x')", status=1).stderr)

    def test_it_never_gets_round_a_limiter(self):
        limiter = BUILD / "tests/interposers"
        run = self.python("kpack.enable()", env={"LD_PRELOAD": str(limiter / "libdlsym_limiter.so")}, status=1)
        self.assertIn("libdlsym_limiter.so, which wraps dlsym", run.stderr)
        env = {"LD_PRELOAD": str(limiter / "libexport_limiter.so"), "CUDA_DISABLE_PTX_JIT": "0"}
        log = self.python(self.user("-DLINKED", DRIVER), "kpack.enable()", USE, env=env).stderr
        self.assertEqual(("interposer: cuInit" in log, compiled_in(log)), (True, []))
        self.assertIn("runs without kpack", log)

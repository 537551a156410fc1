"""The files in dist/, outside the checkout and on glibc 2.28. `tools/dev release` runs this."""

import re
import shutil
import zipfile

import servers
from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, SOURCE, compiled_in

RELEASE = SOURCE / ".deps/release"
SYSROOTS = {arch: RELEASE / f"compilers/{arch}-conda-linux-gnu/sysroot" for arch in ("x86_64", "aarch64")}
GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"}
BINARIES = ("bin/kpack", "lib/libkpack.so.1", "lib/libkpack_adapter.so", "lib/libkpack_remote.so")
OTHER_FILES = (
    "include/kpack/kpack.hpp",
    "lib/libkpack.a",
    "lib/cmake/kpack/kpackConfig.cmake",
    "share/man/man1/kpack.1",
    "share/doc/kpack/LICENSE",
    *(
        f"share/doc/kpack/notices/{name}.txt"
        for name in ("nvptxcompiler", "libssl", "libcurl", "libzstd", "gcc-runtime")
    ),
)
IN_PYTHON = """import ctypes, kpack, sys
kpack.enable()
driver, library, kernel = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
assert driver.cuInit(0) == driver.cuLibraryLoadFromFile(ctypes.byref(library), b"k.ptx", *[None, None, 0] * 2) == 0
assert driver.cuLibraryGetKernel(ctypes.byref(kernel), library, b"a") == 0
print(open("/proc/self/maps").read())
"""


class Release(AdapterTest):
    def setUp(self):
        super().setUp()
        self.steps = (
            "init",
            f"open={self.library('libk.so', one=fatbin(ptx_image('a', 'b')))}",
            "load=one",
            "kernel=a",
        )
        self.write("k.ptx", ptx_image("a", "b")[3])

    def find(self, pattern):
        found = list(SOURCE.glob(f"dist/{pattern}"))
        if not found:
            self.skipTest(f"this release has no {pattern}")
        return found[0]

    def unpack_archive(self, arch):
        self.execute("tar", "xf", self.find(f"kpack-*-linux-{arch}.tar.gz"))
        return next(self.folder.glob(f"kpack-*-linux-{arch}"))

    def on_old_glibc(self, *programs):
        """Returns the variables with which these programs, and the workers that they start, get only glibc 2.28."""
        libraries = SYSROOTS["x86_64"] / "lib64"
        for program in programs:
            self.execute("patchelf", "--set-interpreter", libraries / "ld-2.28.so", program)
        only_glibc = self.folder / "glibc"
        only_glibc.mkdir()
        for name in (*GLIBC, "libutil.so.1", "libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"):
            (only_glibc / name).symlink_to(libraries / name)
        return {"LD_LIBRARY_PATH": f"{only_glibc}:{BUILD / 'tests/fake'}"}

    def check_starts(self, command, env):
        """Cold, warm, and on an empty disk beside Redis with TLS."""
        self.execute("openssl", "genpkey", "-algorithm", "ed25519", "-out", "fleet.pem")
        with servers.redis(self.folder, tls=True) as (port, _):
            remote = {"KPACK_REMOTE": f"rediss://{servers.HOST}:{port}", "KPACK_REMOTE_KEY_FILE": "fleet.pem"}
            env = env | remote | {"SSL_CERT_FILE": "server.crt", "KPACK_REMOTE_TIMEOUT": "30000"}
            for cache, compiled in (("first", ["a"]), ("first", []), ("second", [])):
                run = self.execute(*command, env=env | {"KPACK_CACHE_DIR": cache})
                self.assertEqual(compiled_in(run.stderr), compiled)
                self.assertNotRegex(run.stderr, "warning|compiling on threads")
        return run.stdout

    def check_contents(self, arch):
        prefix = self.unpack_archive(arch)
        with zipfile.ZipFile(self.find(f"kpack-*-py3-none-manylinux_2_28_{arch}.whl")) as wheel:
            wheel.extractall(self.folder / "wheel")
        for root in (prefix, self.folder / "wheel/kpack"):
            for name in OTHER_FILES:
                self.assertGreater((root / name).stat().st_size, 0)
            for name in BINARIES:
                listing = self.execute("readelf", "--dynamic", "--version-info", root / name).stdout
                needed = {name for name in re.findall(r"NEEDED.*\[(.*)\]", listing) if not name.startswith("ld-linux")}
                self.assertLessEqual(needed, GLIBC, name)
                self.assertLessEqual(max(map(int, re.findall(r"GLIBC_2\.(\d+)", listing))), 28, name)
                self.assertLessEqual(set(re.findall(r"R(?:UN)?PATH.*\[(.*)\]", listing)), {"$ORIGIN"}, name)
        return prefix

    def test_the_files_for_x86_64_hold_everything_and_need_only_glibc(self):
        self.check_contents("x86_64")

    def test_the_tool_for_aarch64_compiles_what_the_one_for_x86_64_would(self):
        tool = ("qemu-aarch64", "-L", SYSROOTS["aarch64"], self.check_contents("aarch64") / "bin/kpack")
        warm = ("warm", "libk.so", "--device", "H100", "--seed", "seed")
        self.assertIn("2 compiled", self.execute(*tool, *warm, env={"LD_LIBRARY_PATH": ""}).stdout)
        self.execute(self.unpack_archive("x86_64") / "bin/kpack", *warm, "--check")

    def test_the_archive_runs_a_program(self):
        tool, program = self.unpack_archive("x86_64") / "bin/kpack", shutil.copy(SCRIPTED, self.folder)
        env = self.on_old_glibc(tool, program)
        self.check_starts((tool, "run", "--", program, *self.steps), env)
        self.assertIn("/glibc/libc.so.6", self.execute(tool, "-V", env=env | {"LD_DEBUG": "libs"}).stderr)

    def test_the_wheel_serves_python(self):
        self.execute(RELEASE / "python/bin/python", "-m", "venv", "--copies", "venv")
        self.environment["PYTHONPATH"] = ""
        self.execute("venv/bin/pip", "install", "--no-index", self.find("kpack-*-manylinux_2_28_x86_64.whl"))
        self.assertIn("no SASS fits", self.execute("venv/bin/kpack", "explain", "libk.so", "--device", "H100").stdout)
        env = self.on_old_glibc(self.folder / "venv/bin/python", *self.folder.glob("venv/lib/*/*/kpack/bin/kpack"))
        self.assertIn("libc-2.28.so", self.check_starts(("venv/bin/python", "-c", IN_PYTHON), env))

    def test_the_archive_and_the_wheel_alone_compile_ptx_that_is_too_new_for_the_built_in_compiler(self):
        self.execute(RELEASE / "python/bin/python", "-m", "venv", "venv")
        self.environment |= {"PYTHONPATH": "", "PATH": "/usr/bin:/bin"}
        self.execute("venv/bin/pip", "install", "--no-index", self.find("kpack-*-manylinux_2_28_x86_64.whl"))
        library = self.library("libnew.so", one=fatbin(ptx_image("a", isa=(9, 2))))
        prefix = self.unpack_archive("x86_64")
        self.assertEqual(len(list(prefix.glob("share/doc/kpack/notices/nvptxcompiler-13.*.txt"))), 1)
        for cache, tool in enumerate((prefix / "bin/kpack", "venv/bin/kpack")):
            steps = ("init", f"open={library}", "load=one", "kernel=a")
            run = self.execute(tool, "run", "--", SCRIPTED, *steps, env={"KPACK_CACHE_DIR": f"cache{cache}"})
            self.assertEqual(compiled_in(run.stderr), ["a"])

    def test_programs_link_with_the_archive_and_with_the_wheel(self):
        prefix, sources = self.unpack_archive("x86_64"), SOURCE / "tests/install/consumer"
        with zipfile.ZipFile(self.find("kpack-*-manylinux_2_28_x86_64.whl")) as wheel:
            wheel.extractall(self.folder / "wheel")
        self.execute(prefix / "bin/kpack", "build", "-o", "k.kpk", "k.ptx")
        # The second has a C++ runtime of its own beside kpack's.
        self.write("other.cpp", "#include <sstream>\nstatic const auto text = (std::ostringstream() << 1.5).str();")
        for root in (prefix, self.folder / "wheel/kpack"):
            static = (root / "lib/libkpack.a", "-lm", "-ldl", "-lpthread")
            for flags in (
                static,
                ("other.cpp", *static, "-lstdc++"),
                (f"-L{root}/lib", f"-Wl,-rpath={root}/lib", "-lkpack"),
            ):
                self.execute("cc", f"-I{root}/include", "-o", "plain", sources / "plain.c", *flags)
                self.assertEqual(self.execute("./plain", "k.kpk", env={"KPACK_CACHE_DISABLE": "1"}).stdout, "2 units\n")

"""kpack as other projects take it, outside the checkout."""

import re
import shlex
import shutil
import sys
import time

from adapter_fixture import fatbin, ptx_image
from kpack_test import BUILD, FAKE_DRIVER, IS_SANITIZED, SOURCE, GpuTest, ProgramTest

WITH_FAKE = FAKE_DRIVER | {"FAKE_CUDA_DEVICES": "90"}


class Consumers(ProgramTest):
    def setUp(self):
        super().setUp()
        if IS_SANITIZED:
            self.skipTest("a build with a sanitizer is not installed")
        self.project = self.folder / "my project"
        shutil.copytree(SOURCE / "tests/install/consumer", self.project)

    def unpack_archive(self):
        self.execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-G", "TZST", "-B", self.folder / "cpack")
        self.execute("cmake", "-E", "tar", "xf", *self.folder.glob("cpack/kpack-*.tar.zst"))
        (unpacked,) = self.folder.glob("kpack-*-linux-*")
        return unpacked.rename(self.folder / "moved")

    def repository(self):
        """A git repository of the working tree."""
        copy = self.folder / "kpack.git"
        shutil.copytree(SOURCE, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*", "dist", "__pycache__"))
        identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
        for step in (("init", "-b", "main"), ("add", "."), (*identity, "commit", "-m", "Copy")):
            self.execute("git", *step, cwd=copy)
        return copy.as_uri()

    def build(self, generator, *options):
        self.execute("cmake", "-S", self.project, "-B", "out", "-G", generator, *options)
        return self.rebuild()

    def rebuild(self):
        """Returns the kernels' sources that were compiled."""
        build = self.execute("cmake", "--build", "out", "-j2")
        self.log = build.stdout + build.stderr
        return sorted(re.findall(r"Compiling (\S+ for \w+)", self.log))

    def run_programs(self):
        self.assertEqual(self.execute("out/app", env=WITH_FAKE).stdout, "0 0\n")
        for library in ("kpack", "static", "adapter"):
            self.assertEqual(self.execute(f"out/c_{library}", "out/side_kernels.kpk").stdout, "2 units\n")

    def touch(self, name):
        time.sleep(0.05)
        (self.project / name).touch()


class Installed(Consumers):
    def check_generator(self, generator):
        prefix = self.unpack_archive()
        own = self.write("own.fatbin", fatbin(ptx_image("_ZN3lib4sortIiEEvPT_", "_ZN3lib4sortIfEEvPT_")))
        section = f'.section .note.GNU-stack,""\n.section .nv_fatbin,"a"\n.balign 8\n.incbin "{own}"\n'
        self.execute("cc", "-c", self.write("own.s", section))
        self.assertEqual(
            len(self.build(generator, f"-DCMAKE_PREFIX_PATH={prefix}", f"-DOWN_KERNELS={self.folder}/own.o")), 3
        )
        self.assertEqual(
            re.findall(r"warning: (.*) outside any package \((.*)\)", self.log),
            [("own_kpack keeps 2 kernels", "lib::sort")],
        )
        self.assertIn("Link kpack::adapter", self.log)
        self.run_programs()
        self.assertEqual((self.rebuild(), "Auditing" in self.log), ([], False))
        self.touch("include/params.hpp")
        self.assertEqual(self.rebuild(), ["scale.cu for model_kernels"])
        return prefix

    def test_with_make(self):
        self.check_generator("Unix Makefiles")

    def test_with_ninja_and_then_installed(self):
        prefix = self.check_generator("Ninja")
        report = self.json("inspect", "out/model_kernels.kpk")
        self.assertEqual((report["archs"], report["profile_size"]), (["sm_80", "sm_90", "compute_90"], 1))
        self.assertEqual(self.json("inspect", "out/side_kernels.kpk")["archs"], ["compute_75"])

        self.assertRegex(
            (self.folder / "out/model_kernels.dir/model_kernels.hpp").read_text(), r"> out, .*> x, .*> params\)"
        )
        source = (self.project / "app.cpp").read_text()
        for right, wrong in (("out, 4, {0}", "flag, 4, {0}"), ("out, 4, {0}", "out, 4"), ("<int, 3,", "<int, 4,")):
            includes = (f"-I{prefix}/include", "-Iout/model_kernels.dir", "-Iout/side_kernels.dir")
            wrong_file = self.write("wrong.cpp", source.replace(right, wrong))
            self.assertIn(
                "no matching function",
                self.execute("c++", "-std=c++17", "-fsyntax-only", *includes, wrong_file, status=1).stderr,
            )

        self.execute("cmake", "--install", "out", "--prefix", "installed")
        shutil.rmtree(self.folder / "out")
        env = WITH_FAKE | {"LD_LIBRARY_PATH": f"{WITH_FAKE['LD_LIBRARY_PATH']}:{prefix}/lib"}
        self.execute("installed/bin/app", env=env)
        (self.folder / "installed/bin/side_kernels.kpk").unlink()
        self.assertIn("installed/bin/side_kernels.kpk", self.execute("installed/bin/app", env=env, status=1).stderr)
        self.assertIn(
            "libkpack_adapter.so", self.execute(prefix / "bin/kpack", "run", "--", "cat", "/proc/self/maps").stdout
        )

    def test_a_port_keeps_its_flags_and_may_not_have_a_variable_twice(self):
        self.project = SOURCE / "tests/install/port"
        flags = f"-DCMAKE_CUDA_FLAGS=-DKPACK_PORT_CHECKS -L{BUILD}/tests/cudart"
        self.build("Ninja", f"-DCMAKE_PREFIX_PATH={self.unpack_archive()}", "-DCMAKE_BUILD_TYPE=Release", flags)
        self.assertEqual(self.execute("out/app", env=WITH_FAKE).stdout, "8\n")

        self.execute("cmake", "-DOWN_COPY=ON", "out")
        failed = self.execute("cmake", "--build", "out", status=1)
        self.assertRegex(failed.stdout, r"(?s)their own copy of gain\..*::variables")

    def test_with_pkg_config(self):
        prefix = self.folder / "prefix"
        self.execute("cmake", "--install", BUILD, "--prefix", prefix)

        def ask(*question):
            return shlex.split(
                self.execute(
                    "pkg-config", *question, "kpack", env={"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
                ).stdout
            )

        self.execute(*ask("--variable=tool"), "build", "-o", "k.kpk", self.project / "prebuilt.ptx")
        shared = ask("--cflags", "--libs")
        static = [flag.replace("-lkpack", "-l:libkpack.a") for flag in ask("--static", "--cflags", "--libs")]
        for flags, env in ((shared, {"LD_LIBRARY_PATH": str(prefix / "lib")}), (static, {})):
            self.execute("cc", "-std=c99", "-pedantic-errors", "-o", "plain", self.project / "plain.c", *flags)
            self.assertEqual(self.execute("./plain", "k.kpk", env=env).stdout, "1 units\n")
        symbols = self.execute("nm", "--defined-only", "--extern-only", prefix / "lib/libkpack.a").stdout
        self.assertEqual([line for line in symbols.splitlines()[2:] if " T kpk_" not in line], [])


class FromGit(Consumers):
    def test_fetch_content(self):
        self.build("Ninja", f"-DKPACK_GIT_URL={self.repository()}", "-DCMAKE_BUILD_TYPE=None")
        self.run_programs()

    def test_a_wheel_in_a_clean_environment(self):
        self.execute(sys.executable, "-m", "venv", "clean")
        self.execute(
            "clean/bin/pip", "wheel", "--no-deps", f"git+{self.repository()}", "--config-settings=cmake.build-type=None"
        )
        self.execute("clean/bin/pip", "install", "--no-index", *self.folder.glob("kpack-*-py3-none-*.whl"))
        self.execute("clean/bin/kpack", "build", "-o", "k.kpk", self.project / "prebuilt.ptx")
        self.assertIn(
            "libkpack_adapter.so", self.execute("clean/bin/kpack", "run", "--", "cat", "/proc/self/maps").stdout
        )
        script = (
            "import kpack; k = kpack.open('k.kpk').kernel('prebuilt'); k(1, 1); print(k.info.route, kpack.__file__)"
        )
        self.assertRegex(
            self.execute("clean/bin/python", "-c", script, env=WITH_FAKE | {"PYTHONPATH": ""}).stdout, "^ptx .*/clean/"
        )


class OnGpu(Consumers, GpuTest):
    def test_the_installed_consumer_gives_the_right_results(self):
        self.build("Ninja", f"-DCMAKE_PREFIX_PATH={self.unpack_archive()}")
        self.assertEqual(self.execute("out/app").stdout, "42 7\n")

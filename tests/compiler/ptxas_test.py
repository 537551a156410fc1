"""ptxas programs, for drivers and GPUs that the linked compiler does not suit."""

import os
import re
import signal
import struct
import subprocess
import time
from pathlib import Path

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, link_pieces, ptx_image
from kpack_test import BUILD, SOURCE, TOOL, compiled_in

WHEELS = SOURCE / ".deps/cuda12"
PTXAS = WHEELS / "nvidia/cuda_nvcc/bin/ptxas"
NAMED, FOUND = {"KPACK_PTXAS": str(PTXAS)}, {"PYTHONPATH": str(WHEELS)}
DRIVER_550 = {"FAKE_CUDA_VERSION": "12040", "CUDA_DISABLE_PTX_JIT": "0"}
FOR_550 = ("--driver", "550")


class Ptxas(AdapterTest):
    def setUp(self):
        super().setUp()
        self.needs_cuda_13()
        if not PTXAS.exists():
            self.skipTest("this test needs the ptxas of CUDA 12, which 'tools/dev test' installs")
        if any("ptxas 12" in each["name"] for each in self.json("doctor")["ptxas"]):
            self.skipTest("this test needs a machine with no CUDA 12 toolkit")
        self.steps = self.steps_for(ptx_image("a", "b"))

    def steps_for(self, image):
        return "init", f"open={self.library('libk.so', one=fatbin(image))}", "load=one", "kernel=a"

    def compiler(self, *flags, env=None):
        return self.json("doctor", *flags, env=env)["devices"][0]["compiler"]

    def wrapper(self, script):
        path = self.write("bin/ptxas", f'#!/bin/sh\n[ "$1" = --version ] && exec {PTXAS} "$1"\n{script}\n')
        path.chmod(0o755)
        return {"KPACK_PTXAS": str(path)}

    def test_doctor_says_which_compiler_serves_and_why(self):
        self.assertRegex(self.compiler(env=FOUND), "^nvPTXCompiler 13")
        self.assertEqual(self.compiler(env=NAMED), "ptxas 12.9.86, since KPACK_PTXAS names it")
        self.assertRegex(self.compiler(env=DRIVER_550), "^the driver's compiler, since the driver for CUDA 12.4 cannot")
        self.assertRegex(self.compiler(env=DRIVER_550 | FOUND), "^ptxas 12.9.86, since the driver for CUDA 12.4 cannot")
        self.assertRegex(self.compiler(env=DRIVER_550 | FOUND | {"KPACK_PTXAS": "None"}), "^the driver's")
        self.assertRegex(self.compiler("--device", "V100", env=FOUND), "^ptxas 12.9.86, since .* cannot target sm_70")
        self.assertRegex(self.compiler(env=NAMED | {"KPACK_COMPILER": "driver"}), "^the driver's")

    def test_it_is_found_in_a_toolkit_on_the_path_and_in_an_environment(self):
        site = self.folder / "venv/lib/python3.12"
        site.mkdir(parents=True)
        (site / "site-packages").symlink_to(WHEELS)
        for place in (
            {"CUDA_HOME": str(PTXAS.parents[1])},
            {"PATH": f"{PTXAS.parent}:{os.environ['PATH']}"},
            {"VIRTUAL_ENV": str(self.folder / "venv")},
            {"PATH": str(PTXAS.parent), "KPACK_PTXAS": "ptxas"},
        ):
            self.assertRegex(self.compiler(env=DRIVER_550 | place), "^ptxas 12.9.86")

    def test_a_wrong_setting_is_named_and_the_other_compilers_still_serve(self):
        for value, cause in (
            ("/absent/ptxas", "No such file"),
            ("/bin/true", "is not NVIDIA's ptxas"),
            ("x", "no x on"),
        ):
            env = {"KPACK_PTXAS": value, "KPACK_CACHE_DISABLE": "1"}
            log = self.run_steps(*self.steps, env=env)
            self.assertEqual((log.count("ignoring KPACK_PTXAS"), compiled_in(log)), (1, ["a"]))
            self.assertIn(cause, self.json("doctor", env=env, status=1)["problems"][0])

    def test_its_code_is_what_the_program_gives_for_the_module(self):
        source = self.write("k.ptx", ptx_image("a", steps=20)[3])
        self.execute(PTXAS, "--gpu-name=sm_70", "-o", "own.cubin", self.write("old.ptx", ptx_image("a", arch=70)[3]))
        self.kpack(
            "retarget",
            self.write("k.fatbin", fatbin(ptx_image("a", arch=70))),
            "--device",
            "V100",
            "-o",
            "out",
            env=FOUND,
        )
        self.kpack("build", "-o", "k.kpk", "--arch", "sm_70", "old.ptx", env=FOUND)
        expected = self.json("inspect", "own.cubin", "--kernels")["kernels"][0]["resources"]
        for made in ("out", "k.kpk"):
            self.assertEqual(self.json("inspect", made, "--kernels")["kernels"][0]["resources"], expected)
        self.assertIn(
            "compiled by ptxas 12.9", self.kpack("explain", source, "--device", "H100", *FOR_550, env=FOUND).stdout
        )

    def test_a_copy_for_an_old_driver_has_its_compiler_and_compression(self):
        library = self.write("k.fatbin", fatbin(ptx_image("a", steps=50)))
        self.assertIn("KPACK_PTXAS", self.error("retarget", library, "--device", "H100", *FOR_550, "-o", "out"))
        for driver, compression in (("535", 0x2000), ("550", 0x8000)):
            flags = ("--device", "H100", "--driver", driver)
            self.kpack("retarget", library, *flags, "-o", "out", env=FOUND)
            self.kpack("check", "out", *flags, "--require", "sass")
            added = (self.folder / "out").read_bytes()[len(library.read_bytes()) :]
            self.assertEqual(struct.unpack_from("<Q", added, 40)[0] & 0xA000, compression)

    def test_a_seed_for_an_old_driver_hits_where_its_compiler_is_missing(self):
        self.assertIn("KPACK_PTXAS", self.error("warm", "libk.so", "--device", "A100", *FOR_550))
        self.assertEqual(self.warm("libk.so", *FOR_550, "--kernel", "a", "--seed", "seed", env=FOUND), (1, 1, 0, 0))
        self.kpack("warm", "libk.so", "--device", "H100", *FOR_550, "--kernel", "a", "--seed", "seed", "--check")
        seeded = {"KPACK_CACHE_SEED_DIRS": "seed"}
        for machine in (DRIVER_550, DRIVER_550 | FOUND, DRIVER_550 | {"KPACK_PTXAS": "/gone"}, {}):
            self.assertEqual(self.compiled(*self.steps, env=seeded | machine | {"KPACK_POLICY": "no-compile"}), [])
        log = self.run_steps(*self.steps, "kernel=b", env=seeded | DRIVER_550)
        self.assertEqual((compiled_in(log), "warning" in log), (["b"], False))
        # Whoever asks for one compiler gets that one's code.
        other = {"KPACK_COMPILER": "nvptx", "KPACK_CACHE_DIR": "other"}  # The first cache remembers that b was used.
        self.assertEqual(self.compiled(*self.steps, env=seeded | other), ["a"])

    def test_a_seed_serves_ptx_that_is_too_new_for_the_driver_and_says_what_it_lacks(self):
        self.steps = self.steps_for(ptx_image("a", "b", isa=(8, 8)))
        self.warm("libk.so", *FOR_550, "--kernel", "a", "--seed", "seed", env=NAMED)
        env = DRIVER_550 | {"KPACK_CACHE_SEED_DIRS": "seed"}
        self.assertEqual(self.compiled(*self.steps, env=env), [])
        log = self.run_steps(*self.steps, "kernel=b", env=env)
        self.assertRegex(log, "warning: left libk.so#1 to the driver: .*not in the seed, and ptxas 12.9.86")

    def test_what_the_driver_compiled_still_hits_once_a_program_is_installed(self):
        env = DRIVER_550
        self.assertEqual(self.compiled(*self.steps, env=env), ["a"])
        self.assertEqual(self.compiled(*self.steps, "kernel=b", env=env | FOUND), ["b"])

    def test_a_device_link_takes_the_linker_of_the_same_version(self):
        library = self.registering_library("liblinked.so", (fatbin(), "near"), pieces=link_pieces())
        self.assertEqual(self.warm(library, *FOR_550, "--seed", "seed", env=FOUND), (1, 1, 0, 0))
        makers = {path.read_text() for path in self.folder.glob("seed/v1/made-by-*")}
        self.assertEqual(makers, {"ptxas 12.9.86\n", "nvjitlink of ptxas 12.9.86\n"})
        self.kpack("warm", library, "--device", "H100", *FOR_550, "--seed", "seed", "--check")

    def test_a_refusal_and_a_crash_each_fail_their_unit_with_the_cause(self):
        bad = self.write("bad.ptx", ptx_image("a", extra="nonsense.u32 %r;\n")[3])
        self.assertRegex(
            self.error("warm", bad, "--device", "H100", env=NAMED), "(?s)ptxas 12.9.86 refused.*in: nonsense"
        )
        self.assertIn(
            "crashed (SIGSEGV)", self.error("warm", "libk.so", "--device", "H100", env=self.wrapper("kill -SEGV $$"))
        )

    def test_a_lack_of_memory_is_found_behind_many_warnings(self):
        log = self.write(
            "log", "ptxas warning : Unused parameter\n" * 20 + "ptxas fatal   : Memory allocation failure\n"
        )
        error = self.error("warm", "libk.so", "--device", "H100", env=self.wrapper(f"cat {log} >&2; exit 255"))
        self.assertIn("ran out of memory", error)

    def test_it_works_in_a_host_that_ignores_sigchld_and_on_threads(self):
        env = NAMED | {"KPACK_ISOLATION": "thread"}
        run = self.execute("env", "--ignore-signal=CHLD", TOOL, "run", "--", SCRIPTED, *self.steps, env=env)
        self.assertEqual(compiled_in(run.stderr), ["a"])
        self.assertEqual(self.compiled(*self.steps, env=NAMED), [])

    def test_the_program_does_not_outlive_its_host(self):
        env = self.environment | self.wrapper("echo $$ >pid.new; mv pid.new pid; exec sleep 600") | {"KPACK_JOBS": "1"}
        with subprocess.Popen([TOOL, "warm", "libk.so"], env=env, cwd=self.folder) as host:
            while not (self.folder / "pid").exists():
                self.assertIsNone(host.poll())
                time.sleep(0.01)
            host.send_signal(signal.SIGKILL)
        status = Path(f"/proc/{(self.folder / 'pid').read_text().strip()}/cmdline")
        deadline = time.monotonic() + 30
        while subprocess.run(["cat", status], capture_output=True, check=False).stdout:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def test_a_late_line_of_a_profile_stands_still_while_the_program_waits_for_another_kernel(self):
        # Its compile ends only once it has been stopped and continued.
        script = f"""if grep -q "entry b" "$1"; then trap 'exec {PTXAS} "$@"' CONT
touch started; while :; do sleep 0.01; done; fi
            sleep 0.2; exec {PTXAS} "$@" """
        env = self.wrapper(script) | {"KPACK_JOBS": "1"}
        steps = (self.steps[1], "init", "pause", *self.steps[2:], "kernel=b")
        with self.paused(*steps, flags=("--profile", self.write("p", "b")), env=env):
            self.until((self.folder / "started").exists)
        self.assertEqual(re.findall(r"compiled (\w) in", self.log), ["a", "b"])


class NewestPtx(AdapterTest):
    """PTX that is too new for the driver and the built-in compiler alike."""

    def setUp(self):
        super().setUp()
        if "nvPTXCompiler 13.0" not in self.kpack("--version").stdout or not (BUILD / "libexec/kpack").exists():
            self.skipTest("this test needs a build with CUDA 13.0 and the bundled compilers")

    def steps(self, isa, **options):
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b", isa=isa, **options)))
        return "init", f"open={library}", "load=one", "kernel=a"

    def test_the_bundled_compiler_takes_it_with_no_setting_and_only_then(self):
        for isa, maker in (((9, 2), "ptxas 13."), ((9, 0), "nvptxcompiler 13.0")):
            self.assertEqual(self.compiled(*self.steps(isa)), ["a"])
            self.assertEqual(self.compiled(*self.steps(isa)), [])
            self.warm("libk.so", "--seed", seed := self.folder / str(isa[1]))
            self.assertEqual([path.read_text()[: len(maker)] for path in seed.glob("v1/made-by-*")], [maker])

    def test_its_refusal_quotes_the_line(self):
        self.steps((9, 2), extra="nonsense.u32 %r;\n")
        self.assertRegex(self.error("warm", "libk.so", "--device", "H100"), "(?s)ptxas 13.* refused.*in: nonsense")

    def test_tritons_compiler_serves_a_driver_that_the_bundled_one_does_not(self):
        if not PTXAS.exists():
            self.skipTest("this test needs the ptxas of CUDA 12, which 'tools/dev test' installs")
        self.write("site/triton/backends/nvidia/bin/other", "").with_name("ptxas-blackwell").symlink_to(PTXAS)
        env = {"FAKE_CUDA_VERSION": "12040", "PYTHONPATH": str(self.folder / "site")}
        self.assertEqual(self.compiled(*self.steps((8, 8)), env=env), ["a"])

    def test_what_no_compiler_here_can_read_names_its_cure(self):
        for isa, driver, env, cure in (
            ((9, 99), "580", {}, 'pip install --no-deps --upgrade "nvidia-cuda-nvcc>=13.99,<14"'),
            ((9, 2), "580", {"KPACK_PTXAS": "none"}, "unset KPACK_PTXAS"),
            ((9, 2), "550", {}, "upgrade the driver to one for CUDA 13"),
            ((8, 8), "550", {}, '"nvidia-cuda-nvcc-cu12>=12.9,<13"'),
        ):
            self.steps(isa)
            self.assertIn(cure, self.error("warm", "libk.so", "--device", "H100", "--driver", driver, env=env))

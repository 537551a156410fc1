"""Runs each fuzzer from generated samples: briefly and repeatably, or for FUZZ_SECONDS."""

import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

from adapter_fixture import dll, fatbin, link_pieces, ptx_image
from kpack_test import BUILD
from retarget_fixture import RetargetTest, pe_image

FUZZER = BUILD / "bin/fuzz"
# The targets whose samples are whole binaries.
LARGE = ("linked", "objects", "dll", "bundle")
PTX = """.version 8.0
.target sm_80
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 a);
.global .align 1 .b8 $str$1[2] = {1, 0};
.const .u32 c[2] = {1, 2};
.global .u64 p = generic(c);
.extern .shared .align 16 .b8 s[];
.func f() { ld.const.u32 %r, [c]; ret; } // note
.visible .entry _ZN36_GLOBAL__N__a2a01643_4_t_cu_1b2c3d4e4markEPi() {
.loc 1 2 3, function_name $L__info_string0, inlined_at 1 4 5
$L__BB0_1: call.uni (r), vprintf, (a); mov.u64 %x, $str$1; call f; }
.entry k() { ld.global.u64 %x, [p]; }
.file 1 "k.cu"
.section .debug_str { $L__info_string0: .b8 102,0 }
"""


class Fuzz(RetargetTest):
    def setUp(self):
        if not FUZZER.exists():
            self.skipTest("the fuzzers are in the asan preset's build")
        super().setUp()

    def fuzz(self, target, *samples):
        for number, sample in enumerate(samples):
            self.write(f"corpus/{number}", sample)
        seconds = os.environ.get("FUZZ_SECONDS")
        length = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", "-runs=4000"]
        command = [
            FUZZER,
            *length,
            f"-max_len={24576 if target in LARGE else 8192}",
            "-timeout=60",
            "-malloc_limit_mb=512",
            f"-artifact_prefix={BUILD}/fuzz-{target}-",
            "corpus",
        ]
        run = subprocess.run(
            command, env=self.environment | {"FUZZ_TARGET": target}, cwd=self.folder, capture_output=True, check=False
        )
        log = run.stderr.decode(errors="replace")
        self.assertEqual(run.returncode, 0, log[-6000:])
        first, *_, last = map(int, re.findall(r"cov: (\d+)", log))
        self.assertGreater(last, first)
        print(log.splitlines()[-1], f"and covered {last} edges")

    def fatbins(self):
        return [
            fatbin(ptx_image("a"), self.sass_image(80, "a")),
            *(path.read_bytes() for path in BUILD.glob("tests/saxpy-*.fatbin")),
        ]

    def filled_cache(self):
        self.warm(self.write_ptx("k.ptx", "a"))
        return [path.read_bytes() for path in self.cache.glob("v1/*/*.kpe")]

    def test_package(self):
        self.kpack(
            "build",
            "-o",
            "k.kpk",
            "--profile",
            self.write("p", "k"),
            self.write("k.ptx", PTX),
            self.write("s.cubin", self.sass_image(90, "a")[3]),
        )
        self.fuzz("package", (self.folder / "k.kpk").read_bytes())

    def test_entry(self):
        self.fuzz("entry", *self.filled_cache())

    def test_export(self):
        self.filled_cache()
        self.kpack("cache", "export", "k.kpx")
        self.fuzz("export", (self.folder / "k.kpx").read_bytes())

    def test_fatbin(self):
        self.fuzz("fatbin", *self.fatbins())

    def test_elf(self):
        self.library("libk.so", one=fatbin(ptx_image("a")))
        self.execute("cc", "-c", "library.s")
        shutil.copy(self.folder / "library.o", self.folder / "an_object_with_a_long_name.o")
        self.execute("ar", "rcs", "k.a", "an_object_with_a_long_name.o")
        self.fuzz(
            "elf", self.sass_image(90, "a")[3], *((self.folder / name).read_bytes() for name in ("library.o", "k.a"))
        )

    def test_pe(self):
        self.fuzz("pe", dll(fatbin(ptx_image("a"))), dll(fatbin(ptx_image("a")), b"__nv_rel"))

    def small_modules(self):
        return [
            fatbin(ptx_image("a")),
            fatbin(ptx_image("b", declarations="//" * 2500 + "\n"), ptx_image("b", arch=86)),
        ]

    def test_linked(self):
        tight = ("-nostdlib", "-Wl,-z,noseparate-code,-z,norelro,--unresolved-symbols=ignore-all")
        data = "".join(f"{byte}," for byte in fatbin(ptx_image("d")))
        text = ptx_image("t")[3].decode().replace("\n", "\\n")
        direct = f'extern char fatbin0[]; static const char d[] = {{{data}}}; show(fatbin0); show(d); show("{text}");'
        samples = [
            self.program("app", *self.small_modules(), flags=(*tight, *flags), extra=extra).read_bytes()
            for flags, extra in ((["-shared", "-fPIC"], ""), (["-no-pie", "-fno-PIE"], direct), (["-pie", "-fPIE"], ""))
        ]
        as_arm = samples[0][:18] + b"\xb7" + samples[0][19:]
        self.fuzz("linked", *samples, as_arm, *(sample + b"1" for sample in samples))

    def test_objects(self):
        self.execute("cc", "-c", self.sources(*self.small_modules())[0], "-o", "an_object_with_a_long_name.o")
        self.execute("ar", "rcs", "k.a", self.write("odd", "odd"), "an_object_with_a_long_name.o")
        self.kpack("build", "-o", "k.kpk", self.write_ptx("k.ptx", "a"))
        files = [(self.folder / name).read_bytes() for name in ("an_object_with_a_long_name.o", "k.a", "k.kpk")]
        self.fuzz("objects", *files, *self.fatbins(), *link_pieces())

    def test_dll(self):
        modules = self.small_modules()
        self.fuzz("dll", pe_image(modules), pe_image(modules, has_room=False, signature=b"signature"))

    def test_bundle(self):
        record = self.write("k/k.dist-info/RECORD", 'k/a.so,sha256=x,1\r\n"k/b,"".so",,\n').read_bytes()
        self.write("k/k/a.so", "old" * 100)
        kinds = ("zip", "tar", "gztar", "bztar", "xztar")
        self.fuzz(
            "bundle",
            record,
            *(Path(shutil.make_archive(self.folder / "x", kind, self.folder / "k")).read_bytes() for kind in kinds),
        )

    def test_recording(self):
        def string(text):
            return struct.pack("<I", len(text)) + text

        image = self.write("k.ptx", ptx_image("a")[3])
        self.run_steps(
            "init", f"open={self.library('libk.so', one=fatbin(ptx_image('a')))}", "load=one", flags=("--record", "p")
        )
        options = struct.pack("<I", 2) + string(b"-I/include") + string(b"-arch=sm_90")
        call = string(b"/libnvrtc.so") + struct.pack("<I", 1102) + string(b"/") + struct.pack("<IB", 90, 1)
        call += string(b"/a/k.cu") + string(b"source") + bytes(4) + options + bytes(4)
        module = b"\0" + string(b"memory") + struct.pack("<5I", 1, 2, 80, 0, 800) + string(b"")
        module += struct.pack("<IQ", 0, image.stat().st_size) + string(image.read_bytes())
        self.fuzz("recording", (self.folder / "p.sources").read_bytes(), call, call + b"1", module, module + b"1")

    def test_ptx(self):
        self.fuzz("ptx", PTX, ptx_image("a", "b")[3])

    def test_profile(self):
        text = "\ufeff# c\r\ngemm<const half, 128u>(int) @ m.cu\n_Z4gemmI6__halfLi128EEvPKT_i\npl[a-z]*  # note\n"
        self.fuzz("profile", text, text.encode("utf-16"))

    def test_arch(self):
        self.fuzz("arch", "sm_86,compute_90a;75-virtual 8.6+PTX all-major", "RTX A4000, H100 12.0 ")

    def test_settings(self):
        self.fuzz(
            "settings",
            "dir\n1.5GiB\n90d\non\n0\na:b\n4\n500M\n3\nupgrade\ndriver\njson\n%p\np\nr\nwarn",
            "-O2 --fmad false -maxrregcount=40",
        )

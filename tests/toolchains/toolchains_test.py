"""kpack retarget, on what other linkers and platforms make. `tools/dev toolchains` installs them."""

import itertools

from adapter_fixture import fatbin, ptx_image
from retarget_fixture import AFTER, MAIN, RetargetTest

ARM = "aarch64-linux-gnu-"
QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
MINGW = "x86_64-w64-mingw32-"
DIRECT_USE = "extern char fatbin3[]; show(fatbin3);"
ROOMY = fatbin(ptx_image("r", declarations="// padding\n" * 2000))
KINDS = {"pie": ["-pie", "-fPIE"], "fixed": ["-no-pie", "-fno-PIE"], "library": []}
TOOLS = {
    "nothing": ["true"],
    "strip": ["strip"],
    "llvm-strip": ["llvm-strip"],
    "objcopy": ["objcopy", "--strip-debug"],
    "patchelf": ["patchelf", "--set-rpath", "/nowhere" * 100],
}


class Toolchains(RetargetTest):
    def check_linker(self, linker):
        """With each tool before, and then each after. Files are programs of both kinds, and a library."""
        for (kind, flags), before, is_dropping in itertools.product(KINDS.items(), TOOLS, (False, True)):
            with self.subTest(kind=kind, before=before, is_dropping=is_dropping):
                make, listed = (self.program, self.listed) if flags else (self.shared_library, self.listed_in)
                modules = self.modules(1 << 20 if is_dropping else 20000)
                file = make("libk.so", *modules, flags=[f"-fuse-ld={linker}", *flags])
                self.execute(*TOOLS[before], file)
                copy = self.retarget(file, *["--drop=sm_50"] * is_dropping)
                expected = [AFTER[0].removeprefix("sm_50 " * is_dropping), *AFTER[1:]]
                retargeted = copy.read_bytes()
                for after, tool in TOOLS.items():
                    if (before, after) == ("patchelf", "llvm-strip") and kind != "fixed":
                        continue  # That breaks the original too.
                    copy.write_bytes(retargeted)
                    self.execute(*tool, copy)
                    self.assertEqual(listed(copy), expected, after)

    def test_bfd(self):
        self.check_linker("bfd")

    def test_gold(self):
        self.check_linker("gold")

    def test_lld(self):
        self.check_linker("lld")

    def test_aarch64(self):
        for flags in (["-pie", "-fPIE"], ["-no-pie", "-fno-PIE", "-O2"], ["-s"]):
            with self.subTest(flags):
                extra = f'_Pragma("GCC visibility push(hidden)") {DIRECT_USE}'
                copy = self.retarget(
                    self.program("app", *self.modules(1 << 18), ROOMY, cc=f"{ARM}gcc", flags=flags, extra=extra)
                )
                self.assertEqual(self.listed(*QEMU, copy), [*AFTER, "compute_80 sm_90", "compute_80 sm_90"])
        copy = self.retarget(
            self.shared_library("libk.so", *self.modules(1 << 18), cc=f"{ARM}gcc"), device="Jetson Orin,GH200"
        )
        self.assertEqual(self.execute(f"{ARM}strip", copy).stderr, "")
        self.assertEqual(self.listed(*QEMU, "-E", "LD_LIBRARY_PATH=fixed", "user")[2], "compute_80 sm_87 sm_90")
        self.kpack("check", copy, "--device", "Jetson Orin,GH200", "--require", "sass")

    def test_a_dll_and_a_program_under_wine(self):
        self.environment |= {"WINEPREFIX": str(self.folder / "wine"), "WINEDEBUG": "-all"}
        self.addCleanup(self.execute, "wineserver", "-w")
        main = self.write("main.c", MAIN)
        for extra, more in (("", []), (DIRECT_USE, [ROOMY])):
            sources = self.sources(*self.modules(), *more, extra=extra, is_pe=True)
            export = self.write("k.def", "EXPORTS\nlist\n")
            self.execute(f"{MINGW}gcc", "-shared", "-static", "-Wl,--build-id", "-o", "k.dll", export, *sources)
            self.execute(f"{MINGW}gcc", "-static", "-o", "whole.exe", main, *sources)
            dll = self.retarget("k.dll")
            self.execute(f"{MINGW}gcc", "-o", "fixed/user.exe", main, dll)
            expected = AFTER + ["compute_80 sm_90"] * 2 * len(more)
            self.assertEqual(self.listed("wine", "user.exe", cwd=dll.parent), expected)
            self.assertEqual(self.listed("wine", self.retarget("whole.exe")), expected)
            self.assertIn("RSDS", self.execute(f"{MINGW}objdump", "-p", dll).stdout)
            self.execute(f"{MINGW}strip", dll)
            self.assertEqual(self.listed("wine", "user.exe", cwd=dll.parent), expected)

"""The zip and the wheel in dist/, outside the checkout. `tools/dev release` runs this."""

import os
import re
import unittest
import zipfile

from adapter_fixture import fatbin, ptx_image
from kpack_test import SOURCE, compiled_in
from retarget_fixture import pe_image
from wine_fixture import WineTest, on_windows

DEPENDENCIES = SOURCE / ".deps/windows"
SYSTEM_LIBRARIES = (
    r"(?i)(kernel32|ntdll|advapi32|shell32|user32|ws2_32|crypt32|bcrypt|msvcrt|api-ms-win-core-[a-z0-9-]+)\.dll"
)
IN_PYTHON = """import ctypes, kpack
package = kpack.open_code(open("k.ptx").read())
package.kernel("a")((1,), (1,), (ctypes.c_void_p(0),))
assert "runs at once" in repr(kpack.explain("é核.dll", "H100"))
assert kpack.retarget("é核.dll", "fixed/", "H100")["compiled"] == 1
assert kpack.check("fixed", "H100", require="sass")
try:
    kpack.enable()
except kpack.Error as error:
    print(error)
"""
# It has no C runtime, since MSVC's cannot be had here.
FOR_MSVC = """#include <kpack/kpack.h>
__declspec(dllimport) void ExitProcess(unsigned);
extern const char k_kpk_start[], k_kpk_end[];
void start(void) {
  kpk_loader* loader;
  kpk_package* package;
  kpk_kernel* kernel;
  ExitProcess(kpk_loader_create(0, &loader) ||
              kpk_package_open_memory(loader, k_kpk_start, k_kpk_end - k_kpk_start, &package) ||
              kpk_package_get_kernel(package, "a", 0, &kernel) ? 1 : 42);
}
"""
IN_DOTNET = """using System;
using System.Runtime.InteropServices;

[StructLayout(LayoutKind.Sequential)]
struct LaunchConfig {
  public UIntPtr size;
  public uint gridX, gridY, gridZ, blockX, blockY, blockZ, sharedBytes, cooperative;
  public IntPtr stream;
  public uint clusterX, clusterY, clusterZ, dependent;
  public IntPtr attributes;
  public UIntPtr attributeCount;
}

unsafe class User {
  const UnmanagedType Text = UnmanagedType.LPUTF8Str;
  [DllImport("kpack")] static extern IntPtr kpk_last_error();
  [DllImport("kpack")] static extern int kpk_loader_create(IntPtr options, out IntPtr loader);
  [DllImport("kpack")] static extern int kpk_package_open(IntPtr loader, [MarshalAs(Text)] string path, out IntPtr to);
  [DllImport("kpack")]
  static extern int kpk_package_get_kernel(IntPtr package, [MarshalAs(Text)] string name, int device, out IntPtr to);
  [DllImport("kpack")]
  static extern int kpk_kernel_launch(IntPtr kernel, ref LaunchConfig config, void** values, IntPtr sizes, long count);

  static int Main() {
    IntPtr loader, package, kernel, pointer = IntPtr.Zero;
    void* argument = &pointer;
    var config = new LaunchConfig { gridX = 1, gridY = 1, gridZ = 1, blockX = 1, blockY = 1, blockZ = 1 };
    config.size = (UIntPtr)sizeof(LaunchConfig);
    if (kpk_loader_create(IntPtr.Zero, out loader) == 0 && kpk_package_open(loader, "é核.kpk", out package) == 0 &&
        kpk_package_get_kernel(package, "a", 0, out kernel) == 0 &&
        kpk_kernel_launch(kernel, ref config, &argument, IntPtr.Zero, 1) == 0) return 42;
    Console.WriteLine(Marshal.PtrToStringAnsi(kpk_last_error()));
    return 1;
  }
}
"""


@unittest.skipUnless(os.environ.get("TEST_RELEASE"), "this test needs what tools/dev release makes")
class Release(WineTest):
    def unpack(self, pattern, to):
        (archive,) = SOURCE.glob(f"dist/{pattern}")
        with zipfile.ZipFile(archive) as opened:
            opened.extractall(self.folder / to)
        return self.folder / to

    def test_the_zip_needs_only_windows_and_links_as_msvc_does(self):
        (root,) = self.unpack("kpack-*-windows-x86_64.zip", "zip").iterdir()
        for name in ("bin/kpack.exe", "bin/kpack.dll", "bin/kpack_remote.dll"):
            for library in re.findall(r"DLL Name: (.*)", self.execute("objdump", "-p", root / name).stdout):
                self.assertRegex(library, SYSTEM_LIBRARIES)
            self.assertFalse(b"/.deps/" in (root / name).read_bytes(), name)
        self.assertTrue((root / "share/doc/kpack/notices/libarchive.txt").exists())
        self.wine(root / "bin/kpack.exe", "doctor")

        self.kpack("header", self.package("a"), "-o", "k.hpp", "--namespace", "k", "--windows-object", "k.obj")
        clang = next(path for version in range(22, 18, -1) if os.path.exists(path := f"/usr/bin/clang-{version}"))
        flags = ("--target=x86_64-pc-windows-msvc", "-ffreestanding", "-fuse-ld=lld", "-nostdlib", "-Wl,-entry:start")
        libraries = (root / "lib/kpack.lib", "/usr/x86_64-w64-mingw32/lib/libkernel32.a")
        source = self.write("user.c", FOR_MSVC)
        self.execute(
            clang,
            *flags,
            "-Wl,-subsystem:console",
            f"-I{root}/include",
            source,
            "k.obj",
            *libraries,
            "-o",
            root / "bin/user.exe",
        )
        self.wine(root / "bin/user.exe", status=42)

    def test_dotnet_launches_a_kernel_through_the_zip(self):
        (root,) = self.unpack("kpack-*-windows-x86_64.zip", "zip").iterdir()
        (self.folder / self.package("a")).rename(self.folder / "é核.kpk")
        self.execute("mcs", "-unsafe", "-codepage:utf8", f"-out:{root}/bin/user.exe", self.write("user.cs", IN_DOTNET))
        log = self.dotnet(root / "bin/user.exe", status=42).stderr
        self.assertEqual(compiled_in(log), ["a"])

    def test_the_wheel_finds_nvidias_beside_it(self):
        site = self.unpack("kpack-*-py3-none-win_amd64.whl", "site")
        (site / "nvidia").symlink_to(DEPENDENCIES / "cuda/nvidia")
        self.write("k.ptx", ptx_image("a")[3])
        self.write("é核.dll", pe_image([fatbin(ptx_image("b"))]))
        env = {"PYTHONPATH": on_windows(site), "CUDA_PATH": ""}
        python = DEPENDENCIES / "python/python.exe"
        self.assertIn("kpack retarget", self.wine(python, self.write("use.py", IN_PYTHON), env=env).stdout)
        self.wine(python, "-m", "kpack", "no-such-command", env=env, status=2)

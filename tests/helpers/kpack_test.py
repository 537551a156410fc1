"""What the tests that run whole programs share. ctest gives the paths in the environment."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import tempfile
import termios
import unittest
from pathlib import Path

BUILD = Path(os.environ["TEST_BUILD_DIR"])
SOURCE = Path(__file__).resolve().parents[2]
NVCC = os.environ["CUDACXX"]
TOOL = BUILD / "bin/kpack"
IS_SANITIZED = bool(os.environ.get("TEST_SANITIZE"))
# The settings that the GPU tests keep, so that they can be run by either compiler and in either mode.
COMPILER = os.environ.get("KPACK_COMPILER", "auto")
ISOLATION = os.environ.get("KPACK_ISOLATION", "auto")
FAKE_DRIVER = {"LD_LIBRARY_PATH": str(BUILD / "tests/fake")}
PTX_HEADER = ".version 8.0\n.target sm_80\n.address_size 64\n"


def kernel_ptx(name, steps=0, extra=""):
    work = "".join(f"ld.volatile.u32 %r, [%p+{4 * i}];\nmad.lo.u32 %s, %s, %r, %r;\n" for i in range(steps))
    return (
        f".visible .entry {name}(.param .u64 out)\n{{\n.reg .b32 %r, %s;\n.reg .b64 %p;\nld.param.u64 %p, [out];\n"
        f"mov.u32 %s, %tid.x;\n{work}{extra}st.u32 [%p], %s;\nret;\n}}\n"
    )


def run_on_terminal(command, columns=80, **options):
    """Returns the exit status, and all that the terminal has shown. One read may give only a part of that."""
    reader, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
    shown = b""
    with subprocess.Popen(command, start_new_session=True, **streams, **options) as child:
        os.close(terminal)
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while part := os.read(reader, 4096):
                shown += part
    os.close(reader)
    return child.returncode, shown.decode()


class ProgramTest(unittest.TestCase):
    """Each test has a folder and a cache of its own, and none of the developer's settings."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.cache = self.folder / "cache"
        self.environment = {name: value for name, value in os.environ.items() if not name.startswith("KPACK_")}
        self.environment["KPACK_CACHE_DIR"] = str(self.cache)

    def write(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    def write_ptx(self, name, *kernels):
        return self.write(name, PTX_HEADER + "".join(kernel_ptx(kernel) for kernel in kernels))

    def execute(self, *command, status=0, env=None, cwd=None):
        result = subprocess.run(
            [str(part) for part in command],
            env={**self.environment, **(env or {})},
            cwd=cwd or self.folder,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        self.assertEqual(result.returncode, status, f"{command}\n{result.stdout}\n{result.stderr}")
        return result

    def kpack(self, *arguments, **options):
        return self.execute(TOOL, *arguments, **options)

    def json(self, command, *arguments, **options):
        return json.loads(self.kpack(command, "--json", *arguments, **options).stdout)

    def error(self, *arguments, status=1, **options):
        return self.kpack(*arguments, status=status, **options).stderr

    def needs_cuda_13(self):
        if "nvPTXCompiler 12." in self.kpack("--version").stdout:
            self.skipTest("this test needs a toolkit that is too new for the drivers for CUDA 12")

    def warm(self, *arguments, **options):
        """Returns the units, and how many of them were compiled, cached and failed."""
        report = self.json("warm", "--device", "sm_90", *arguments, **options)
        return report["units"], report["compiled"], report["cached"], report["failed"]


class GpuTest(ProgramTest):
    def setUp(self):
        super().setUp()
        self.environment |= {"KPACK_COMPILER": COMPILER, "KPACK_ISOLATION": ISOLATION}
        probe = [TOOL, "warm", "--check", "--json", self.write_ptx("probe.ptx", "probe")]
        report = json.loads(subprocess.run(probe, env=self.environment, capture_output=True, check=False).stdout)
        if "error" in report:
            self.skipTest(f"this test needs a GPU: {report['error']}")


def compiled_in(log):
    """The first kernel of each unit that a log of level `info` says was compiled, sorted."""
    names = re.findall(r"compiled (.*?)(?: and \d+ more)? in \S+ for sm_", log)
    return sorted(name for name in names if name != "the variables")

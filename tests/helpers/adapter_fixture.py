"""Programs under the adapter, on the fake driver."""

import json
import struct
import subprocess
import time
from contextlib import contextmanager

from kpack_test import BUILD, FAKE_DRIVER, PTX_HEADER, TOOL, ProgramTest, compiled_in, kernel_ptx

SCRIPTED = BUILD / "bin/scripted"
PTX, SASS, LTO_IR = 1, 2, 8


def fatbin(*images, options=b""):
    """Each image is a kind, an architecture, a version of the ISA and its bytes. `options` are for ptxas."""
    body = b""
    for kind, arch, (major, minor), code in images:
        code += bytes(8 - len(code) % 8)
        extra = struct.pack("<II", 72, len(options)) + options + bytes(8 - len(options) % 8) if options else b""
        fields = (kind, 0x101, 64 + len(extra), len(code), 64 if options else 0, minor, major, arch, 0x11)
        body += struct.pack("<HHIQ4xIHHI8xQ16x", *fields) + extra + code
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


def dll(contents, section=b".nv_fatb"):
    header = b"MZ".ljust(0x3C, b"\0") + struct.pack("<I4sHH12xHH", 0x40, b"PE", 0x8664, 1, 240, 0) + bytes(240)
    header += struct.pack("<8sIIII16x", section, len(contents), 0x1000, len(contents) + 100, 1024)
    return header.ljust(1024, b"\0") + contents + bytes(100)


def ptx_image(*kernels, steps=0, extra="", isa=(8, 0), arch=80, declarations=""):
    header = PTX_HEADER.replace("8.0", f"{isa[0]}.{isa[1]}").replace("sm_80", f"sm_{arch}")
    return (
        PTX,
        arch,
        isa,
        (header + declarations + "".join(kernel_ptx(name, steps, extra) for name in kernels)).encode(),
    )


def link_pieces(isa=(8, 0), far="vfar"):
    """The kernel `near` reads a variable that the other piece defines."""
    images = (
        ptx_image("near", isa=isa, declarations=".extern .global .u32 vfar;\n", extra="ld.global.u32 %s, [vfar];\n"),
        ptx_image(isa=isa, declarations=f".visible .global .u32 {far} = 3;\n"),
    )
    return [fatbin(image, options=b"--compile-only") for image in images]


class AdapterTest(ProgramTest):
    """Unless a test says otherwise, the driver may not compile, and kpack may not guess."""

    most_seconds_until = 120

    def setUp(self):
        super().setUp()
        self.status_file = self.folder / "status.json"
        self.environment |= FAKE_DRIVER | {
            "FAKE_CUDA_DEVICES": "90",
            "CUDA_DISABLE_PTX_JIT": "1",
            "KPACK_GUESSES": "0",
            "KPACK_LOG": "info",
            "KPACK_STATUS_FILE": str(self.status_file),
        }

    def library(self, name, wrapped=False, **modules):
        """Builds a shared library with a symbol for each fatbin, or for a wrapper like nvcc's that points at it."""
        source = '.section .note.GNU-stack,""\n.section .nv_fatbin,"a"\n'
        for symbol, contents in modules.items():
            start = f"{symbol}:"
            if wrapped:
                start = f'.pushsection .nvFatBinSegment,"aw"\n.balign 8\n{symbol}: .long 0x466243B1, 1\n'
                start += ".quad 1f, 0\n.popsection\n1:"
            source += f'.globl {symbol}\n.balign 8\n{start} .incbin "{self.write(f"{symbol}.fatbin", contents)}"\n'
        self.execute("cc", "-shared", "-nostdlib", "-o", self.write(name, ""), self.write("library.s", source))
        return self.folder / name

    def registering_library(self, name, *modules, runtime="shared", pieces=(), first_kernel=None, section="aw"):
        """Builds a library as nvcc 11 does, for the double of its runtime. Each module is a fatbin and the names in it.
        With `pieces`, the last is their link. The wrappers are the symbols wrapper0, wrapper1 and so on."""
        code = '.section .note.GNU-stack,""\n'
        wrappers = f'.section .nvFatBinSegment,"{section}"\n.balign 8\n'
        start, stop = "", ""
        for i, contents in enumerate([*(contents for contents, _ in modules), *pieces]):
            is_piece, is_link = i >= len(modules), pieces and i == len(modules) - 1
            code += f'.section {"__nv_relfatbin" if is_piece else ".nv_fatbin"},"a"\n.balign 8\n'
            code += f'fatbin{i}: .incbin "{self.write(f"{i}.fatbin", contents)}"\n'
            wrappers += (
                f".globl wrapper{i}\n.protected wrapper{i}\nwrapper{i}: .long 0x466243B1, {2 if is_link else 1}\n"
            )
            wrappers += f".quad fatbin{i}, {'pieces' if is_link else 0}\n"
            if not is_piece:
                start += f'extern char wrapper{i}[]; old_register(wrapper{i}, "{modules[i][1]}");'
                stop += f"extern char wrapper{i}[]; old_unregister(wrapper{i});"
        # Constructors need not run in the order of the file.
        listed = "".join(f"fatbin{len(modules) + i}, " for i in reversed(range(len(pieces))))
        code += f"{wrappers}.data\n.balign 8\npieces: .quad {listed}0\n"
        start += f'if (old_launch("{first_kernel}")) __builtin_trap();' if first_kernel else ""
        source = "void old_register(void*, const char*), old_unregister(void*); int old_launch(const char*);\n"
        source += 'const char device_runtime[] = "cudaErrorInsufficientDriver";\n'
        source += f"__attribute__((constructor)) static void start(void) {{ {start} }}\n"
        source += f"__attribute__((destructor)) static void stop(void) {{ {stop} }}\n"
        old = BUILD / "tests/old"
        links = {
            "shared": (old / "libcudart.so", f"-Wl,-rpath={old}"),
            "static": (old / "libcudart.a", "-Wl,-Bsymbolic"),
        }
        inputs = (self.write("library.s", code), self.write("library.c", source))
        self.execute("cc", "-shared", "-fPIC", "-o", name, *inputs, *links[runtime], "-lstdc++")
        return self.folder / name

    def sass_image(self, arch, *kernels):
        source = self.write("s.ptx", ptx_image(*kernels, arch=75)[3])
        self.execute(BUILD / "tests/ptxas", f"-arch=sm_{arch}", "-o", "sass.cubin", source)
        return SASS, arch, (1, 8), (self.folder / "sass.cubin").read_bytes()

    def run_steps(self, *steps, flags=(), **options):
        """Returns standard error."""
        return self.kpack("run", *flags, "--", SCRIPTED, *steps, **options).stderr

    def compiled(self, *steps, **options):
        return compiled_in(self.run_steps(*steps, **options))

    def status(self):
        return json.loads(self.status_file.read_text())

    @contextmanager
    def paused(self, *steps, flags=(), env=None, program=SCRIPTED):
        """Holds the program at its step `pause`. Afterwards self.log is its standard error."""
        self.status_file.unlink(missing_ok=True)
        command = [str(part) for part in (TOOL, "run", *flags, "--", program, *steps)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            command, env=self.environment | (env or {}), cwd=self.folder, text=True, **pipes
        ) as child:
            self.assertEqual(child.stdout.readline(), "paused\n")
            yield child
            self.log = child.communicate("\n")[1]

    def until(self, condition):
        deadline = time.monotonic() + self.most_seconds_until
        while not (result := condition()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.002)
        return result

    def wait_for_status(self, key):
        deadline = time.monotonic() + 60
        while not (self.status_file.exists() and self.status()[key]):
            self.assertLess(time.monotonic(), deadline, f"the status never said {key}")
            time.sleep(0.02)
        return self.status()

    def compiled_ahead(self, *steps, goal="ready", **options):
        """What is compiled for a program that takes these steps and then only waits."""
        with self.paused(*steps, "pause", **options):
            self.wait_for_status(goal)
        return compiled_in(self.log)

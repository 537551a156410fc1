"""Input that asks for too much, and names that try to be more than text."""

import struct

from adapter_fixture import fatbin, ptx_image
from kpack_test import IS_SANITIZED, PTX_HEADER, TOOL, ProgramTest, kernel_ptx


class Limits(ProgramTest):
    def capped(self, *arguments, status=1):
        """Runs the tool in 600 MB of address space, which a sanitizer's shadow memory would not fit."""
        limit = "true" if IS_SANITIZED else "ulimit -v 600000"
        return self.execute(
            "sh", "-c", f'{limit}; exec "$@"', "sh", TOOL, *arguments, status=status, env={"KPACK_JOBS": "1"}
        )

    def test_past_a_limit_the_refusal_needs_no_memory(self):
        def claiming(flag, size):
            image = bytearray(fatbin(ptx_image("a")))
            struct.pack_into("<I", image, 16 + 16, 100)
            struct.pack_into("<QQQ", image, 16 + 40, 0x11 | flag, 0, size)
            return bytes(image)

        for contents, cause in (
            (claiming(0x8000, 1 << 40), "bytes in one image, and the limit is"),
            (claiming(0x8000, 1 << 30), "compressed data is damaged"),
            (claiming(0x2000, 1 << 30), "compressed data is damaged"),
            (fatbin(*[ptx_image("a")] * 1025), "images in a module, and the limit is 1024"),
            (PTX_HEADER + kernel_ptx("k" * 70000), "bytes in a name"),
            (b"\x89KPK\r\n\x1a\n" + struct.pack("<IIQ", 1, 1 << 31, 24), "sections, and the limit is 256"),
        ):
            self.assertIn(cause, self.capped("inspect", self.write("input", contents)).stderr)
        self.assertIn("it is a device", self.capped("inspect", "/dev/zero").stderr)
        self.assertIn("larger than", self.capped("warm", self.write_ptx("k.ptx", "a"), "--profile", "/dev/zero").stderr)

    def test_deep_nesting_and_much_sharing_stay_within_bounds(self):
        nested = PTX_HEADER + kernel_ptx("k", extra="{" * 1_000_000 + "}" * 1_000_000)
        self.assertIn("1 unit", self.capped("inspect", self.write("nested.ptx", nested), status=0).stdout)
        chain = ".func f0()\n{\nret;\n}\n" + "".join(f".func f{i + 1}()\n{{\ncall f{i};\n}}\n" for i in range(20000))
        callers = "".join(f".entry k{i}()\n{{\ncall f20000;\n}}\n" for i in range(20000))
        text = self.capped(
            "inspect", "--kernels", self.write("shared.ptx", PTX_HEADER + chain + callers), status=0
        ).stdout
        self.assertIn("stays whole because its kernels share so much code", text)

    def test_a_name_that_demangles_without_end_stays_mangled(self):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        name = "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)
        (kernel,) = self.json("inspect", "--kernels", self.write_ptx("k.ptx", name))["kernels"]
        self.assertEqual(kernel["demangled"], name)

    def test_names_stay_text(self):
        name = 'a\x1b[2J\u009b\u202e"\n..\\b.ptx'
        self.kpack("build", "-o", "k.kpk", self.write_ptx(name, "k"))
        self.assertEqual(self.json("inspect", "k.kpk")["modules"][0]["name"], name)
        for command in (("inspect", "--kernels"), ("explain",), ("check", "--require", "sass"), ("warm",)):
            run = self.kpack(
                *command, "k.kpk", "--device", "sm_90", env={"KPACK_LOG": "debug"}, status=int(command[0] == "check")
            )
            self.assertIn('a?[2J?????"?..\\b.ptx', run.stdout + run.stderr)
            self.assertFalse(set(run.stdout + run.stderr) & set("\x1b\u009b\u202e"), command)
        self.assertRegex(" ".join(path.name for path in self.cache.rglob("*")), r"^[0-9a-z. -]+$")

"""The C ABI against that of the last release, and against abi.txt, which records what has been added since too."""

import re

from kpack_test import BUILD, SOURCE, ProgramTest

# Only an older libkpack_adapter.so called it, and that ships together with the library.
WITHDRAWN = r"\bkpk_adapter_hook\b"


class Abi(ProgramTest):
    def describe(self):
        header = re.sub(r"/\*.*?\*/", "", (SOURCE / "include/kpack/kpack.h").read_text(), flags=re.S)
        lines = {
            " ".join(found.split()) for found in re.findall(r"^(?:KPK_API|typedef void) [^;]*", header, flags=re.M)
        }
        body = ""
        for struct, fields in re.findall(r"typedef struct (\w+) \{(.*?)\}", header, flags=re.S):
            for field in re.findall(r"(\w+)(?:\[\w+\])?;", fields):
                values = f"offsetof({struct}, {field}), sizeof((({struct}*)0)->{field})"
                body += f'printf("{struct}.{field} at %zu, size %zu\\n", {values});'
        for name in re.findall(r"(KPK_\w+) = \d", header) + re.findall(r"#define (KPK_\w+) (?:\(?-?\d|UINT)", header):
            body += f'printf("{name} = %lld\\n", (long long){name});'
        source = self.write("abi.c", f"#include <kpack/kpack.h>\n#include <stdio.h>\nint main(void) {{ {body} }}")
        self.execute("cc", "-std=c99", "-I", SOURCE / "include", "-o", "abi", source)
        symbols = self.execute("nm", "--dynamic", "--defined-only", BUILD / "lib/libkpack.so.1").stdout.splitlines()
        return (
            lines
            | set(self.execute("./abi").stdout.splitlines())
            | {f"exports {line.split()[-1]}" for line in symbols if " A " not in line}
        )

    def test_it_is_as_recorded(self):
        now = self.describe()
        (BUILD / "abi.txt").write_text("".join(f"{line}\n" for line in sorted(now)))
        released = (SOURCE / "tests/released/abi.txt").read_text().splitlines()
        lost = {line for line in released if line not in now and not re.search(WITHDRAWN, line)}
        self.assertEqual(lost, set(), "programs that were built against a release would break")
        recorded = set((SOURCE / "tests/api/abi.txt").read_text().splitlines())
        self.assertEqual(now, recorded, f"copy {BUILD}/abi.txt to tests/api")

    def test_the_library_needs_neither_a_driver_nor_a_toolkit(self):
        self.assertNotRegex(
            self.execute("ldd", BUILD / "lib/libkpack.so.1").stdout, "libcu|libnv|libzstd|libspdlog|libfmt|libcurl"
        )

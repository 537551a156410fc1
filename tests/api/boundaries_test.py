"""What each part of the source may know of the others."""

import re

from kpack_test import BUILD, SOURCE, ProgramTest

LIBRARY = BUILD / "lib/libkpack.so.1"
# In each list, a folder may use only those before it.
LAYERS = [*re.search(r"set\(layers ([^)]*)\)", (SOURCE / "src/CMakeLists.txt").read_text())[1].split(), "remote", "ops"]
ADAPTER_LAYERS = ["preload", "modules", "deferred", "cuda11", "hooks"]
ENGINE_INTERFACE = {"admission", "chore", "engine", "recipe", "ticket", "warmup"}


def sources(*folders):
    found = {
        path: path.read_text() for folder in folders for path in (SOURCE / folder).rglob("*.[ch]*") if path.is_file()
    }
    assert found, folders
    return found.items()


def outside_engine():
    return [(path, text) for path, text in sources("src", "tools/kpack") if path.parent.name != "engine"]


class Layers(ProgramTest):
    def test_each_source_folder_uses_only_those_before_it(self):
        for path, text in sources("src"):
            allowed = LAYERS[: LAYERS.index(path.relative_to(SOURCE / "src").parts[0]) + 1]
            for used in re.findall(r'#include "([^/"]*)', text):
                self.assertIn(used, allowed, path)

    def test_so_does_each_folder_of_the_adapter(self):
        """The files of adapter/ itself tie the folders together, and only the hooks are above them."""
        for path, text in sources("src/adapter"):
            own = "cuda11" if path.parent.name == "adapter" else path.parent.name
            for used in re.findall(r'#include "adapter/(\w+)/', text):
                self.assertIn(used, ADAPTER_LAYERS[: ADAPTER_LAYERS.index(own) + 1], path)
            if path.parent.name == "modules":
                self.assertNotRegex(text, r'#include "adapter/(?!hook_list)\w+\.hpp', path)

    def test_the_engine_keeps_its_mutex_and_its_units_to_itself(self):
        for path, text in outside_engine():
            self.assertNotIn("schedule_mutex", text, path)
            self.assertLessEqual(set(re.findall(r'#include "engine/(\w+)', text)), ENGINE_INTERFACE, path)
        for name in ENGINE_INTERFACE:
            text = (SOURCE / f"src/engine/{name}.hpp").read_text()
            self.assertLessEqual(set(re.findall(r'#include "engine/(\w+)', text)), ENGINE_INTERFACE, name)

    def test_nothing_casts_to_a_compiler(self):
        everything = sources("src", "tools/kpack")
        kinds = [kind for _, text in everything for kind in re.findall(r"class (\w+)[^;{]*public Compiler\b", text)]
        self.assertGreaterEqual(len(kinds), 4)
        for path, text in everything:
            self.assertNotRegex(text, rf"_cast<[^>]*\b({'|'.join(kinds)})\b", path)

    def test_the_adapter_makes_no_cache_key(self):
        for path, text in sources("src/adapter"):
            self.assertNotRegex(text, r"CacheKey|key_for|key_of", path)

    def test_operations_print_nothing_and_are_not_in_the_library(self):
        for path, text in sources("src/ops"):
            self.assertNotRegex(text, r"iostream|cstdio|os/terminal|\bprint(_\w+|f)?\(", path)
        for archive, has_them in (("ops/libkpack_ops.a", True), ("libkpack_core.a", False)):
            self.assertEqual("3kpk3ops" in self.execute("nm", BUILD / "src" / archive).stdout, has_them)

    def test_the_drivers_double_has_nothing_of_kpack(self):
        for path, text in sources("tests/fake_driver"):
            self.assertLessEqual(set(re.findall(r'#include "([^/"]*)', text)), {"fake_driver"}, path)
        symbols = self.execute("nm", BUILD / "tests/fake/libcuda.so.1").stdout
        self.assertIn("cuInit", symbols)
        self.assertNotIn("N3kpk", symbols)


class Boundaries(ProgramTest):
    def test_the_library_exports_its_header_and_nothing_else(self):
        lines = self.execute("nm", "--dynamic", "--defined-only", LIBRARY).stdout.splitlines()
        exported = {line.split()[-1].split("@")[0] for line in lines if " A " not in line}
        declared = set(re.findall(r"KPK_API [^(]*?(kpk_\w+)\(", (SOURCE / "include/kpack/kpack.h").read_text()))
        self.assertEqual(exported, declared)

    def test_only_the_folders_for_one_system_know_of_it(self):
        folders = "kpack|spdlog|nlohmann|CLI|nettle|curl|openssl|hiredis"
        libraries = rf"({folders})/.*|(cuda|nvPTXCompiler|zstd|zlib|lz4(hc)?|xxhash|archive(_entry)?)\.h"
        portable = rf"[a-z_]+|std(def|int)\.h|(elf|emmintrin|arm_neon)\.h|{libraries}"
        versions = r"ZSTD_\w+|LIBCURL_VERSION_NUM|HIREDIS_MAJOR"
        conditions = rf"{versions}|KPK_\w+|KPACK_\w+_H|__clang__|__cplusplus|__x86_64__|_M_X64|defined"
        checked = 0
        for path in [*(SOURCE / "src").rglob("*.[ch]*"), *(SOURCE / "tools/kpack").rglob("*.?pp")]:
            if {"linux", "windows", "adapter"} & set(path.relative_to(SOURCE).parts):
                continue
            text = path.read_text()
            checked += 1
            self.assertNotRegex(text, r'#include "[\w/]*(linux|windows)/', path)
            for header in re.findall(r"^#include <(.*)>", text, re.MULTILINE):
                self.assertRegex(header, f"^({portable})$", path)
            for condition in re.findall(r"^#(?:if|ifn?def|elif) ([^/\n]*)", text, re.MULTILINE):
                for name in re.findall(r"\b[A-Za-z_]\w*", condition):
                    self.assertRegex(name, f"^({conditions})$", path)
        self.assertGreater(checked, 200)

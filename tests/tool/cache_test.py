"""kpack cache."""

import os

from kpack_test import ProgramTest


class CacheCommands(ProgramTest):
    def setUp(self):
        super().setUp()
        self.kpack("build", "-o", "k.kpk", self.write_ptx("k.ptx", "a", "b", "c"))
        self.warm("k.kpk")

    def entries(self):
        return sorted(self.cache.glob("v1/*/*.kpe"))

    def test_stats_add_up_over_processes(self):
        self.entries()[0].write_bytes(b"")
        log = self.kpack("warm", "k.kpk", "--device", "sm_90", env={"KPACK_LOG": "info"}).stderr
        self.assertIn("(cache: damaged)", log)
        stats = self.json("cache", "stats")
        self.assertEqual((stats["entries"], stats["bytes"]), (3, sum(path.stat().st_size for path in self.entries())))
        self.assertEqual((stats["hits"], stats["misses"]["absent"], stats["misses"]["damaged"]), (2, 3, 1))
        self.assertGreater(stats["seconds_saved"], 0)
        self.assertIn("4 (3 absent, 1 damaged)", self.kpack("cache", "stats").stdout)

    def test_verify_removes_damaged_and_swapped_entries(self):
        first, second, third = self.entries()
        first.write_bytes(first.read_bytes()[:-1])
        second.write_bytes(third.read_bytes())
        self.assertEqual(self.json("cache", "verify", status=1)["damaged"], [str(first), str(second)])
        self.assertEqual(self.json("cache", "verify")["entries"], 1)

    def test_prune_and_clear_remove_only_entries(self):
        mine = self.write(self.entries()[0].with_suffix(".txt"), "mine")
        os.utime(self.entries()[0], (0, 0))
        self.assertEqual(self.json("cache", "prune")["removed"], 1)
        self.assertEqual(
            self.json("cache", "prune", "--max-size", str(self.entries()[0].stat().st_size * 3 // 2))["entries"], 1
        )
        self.assertIn("not a size", self.error("cache", "prune", "--max-size", "big", status=2))
        self.assertEqual(self.json("cache", "clear")["entries"], 0)
        self.assertEqual((self.json("cache", "stats")["misses"]["absent"], mine.read_text()), (0, "mine"))

    def test_an_export_carries_the_cache_to_another_machine(self):
        self.assertEqual(self.json("cache", "export", "all.kpx")["exported"], 3)
        before = set(self.folder.iterdir())
        other = {"KPACK_CACHE_DIR": "other"}
        self.assertEqual(self.json("cache", "import", "all.kpx", env=other)["imported"], 3)
        self.assertEqual(set(self.folder.iterdir()) - before, {self.folder / "other"})
        self.assertEqual(self.warm("k.kpk", env=other), (3, 0, 3, 0))

    def test_a_damaged_export_adds_nothing(self):
        self.kpack("cache", "export", "all.kpx")
        whole = (self.folder / "all.kpx").read_bytes()
        flipped = whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:]
        for damaged, cause in (
            (whole[:-16], "truncated"),
            (flipped, "entry 3 is damaged"),
            (b"../../etc", "not an export"),
        ):
            self.assertIn(
                cause, self.error("cache", "import", self.write("bad.kpx", damaged), env={"KPACK_CACHE_DIR": "other"})
            )
        self.assertFalse((self.folder / "other").exists())

    def test_an_export_replaces_no_other_file_and_an_untrusted_cache_is_refused(self):
        self.assertIn("not an export", self.error("cache", "export", "k.kpk", status=2))
        self.cache.chmod(0o777)
        self.assertIn("KPACK_CACHE_SHARED", self.error("cache", "export", "all.kpx"))

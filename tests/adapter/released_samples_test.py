"""What the release with version 2 of plans has stored still serves. tests/released/v2 was made from these inputs."""

import shutil

from adapter_fixture import AdapterTest
from kpack_test import SOURCE, compiled_in
from remote_fixture import RemoteTest
from servers import nginx

SAMPLES = SOURCE / "tests/released/v2"
MADE_BY = "nvPTXCompiler 13.0"


class Samples(AdapterTest):
    def setUp(self):
        super().setUp()
        if MADE_BY not in self.kpack("--version").stdout:
            self.skipTest(f"the samples hit only with {MADE_BY}")
        modules = {name: (SAMPLES / f"{name}.fatbin").read_bytes() for name in ("split", "whole")}
        self.start = ("init", f"open={self.library('libk.so', **modules)}")

    def copy(self, sample, name):
        shutil.copytree(SAMPLES / sample, self.folder / name)
        for path in (self.folder / name, *(self.folder / name).rglob("*")):
            path.chmod(0o700 if path.is_dir() else 0o600)


class Stored(Samples):
    def test_a_cache_hits_for_units_and_for_a_whole_module(self):
        self.copy("cache", "cache")
        self.assertEqual(self.compiled(*self.start, "load=split", "kernel=a", "kernel=b", "kernel=c"), ["b"])
        self.assertEqual(self.compiled(*self.start, "load=whole", "kernel=x", env={"KPACK_SPLIT": "never"}), [])

    def test_remembered_kernels_are_compiled_ahead_for_another_gpu(self):
        self.copy("cache", "cache")
        compiled = self.compiled_ahead(
            *reversed(self.start), "load=split", goal="done", env={"FAKE_CUDA_DEVICES": "89"}
        )
        self.assertLessEqual({"a", "c"}, set(compiled))
        self.assertNotIn("b", compiled)

    def test_a_seed_serves_a_library_and_a_package_with_a_device_link(self):
        self.environment |= {"KPACK_CACHE_SEED_DIRS": str(SAMPLES / "seed"), "KPACK_POLICY": "no-compile"}
        self.assertEqual(self.compiled(*self.start, "load=split", "kernel=b", "load=whole", "kernel=y"), [])
        self.kpack("warm", "--check", "--device", "sm_90", SAMPLES / "link.kpk")


class Remote(Samples, RemoteTest):
    def test_a_working_set_brings_its_units_before_they_are_asked_for(self):
        self.copy("remote", "www")
        self.serve(nginx, "http://")
        del self.environment["KPACK_REMOTE_KEY_FILE"]
        with self.paused(*reversed(self.start), "load=split", "pause", env={"KPACK_REMOTE_UNSIGNED": "1"}):
            self.until(lambda: self.status_file.exists() and self.status()["remote"]["hits"] >= 3)
        self.assertEqual(compiled_in(self.log), [])

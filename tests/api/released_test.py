"""Programs that were built against the first release's header and library, on this library."""

import os
from pathlib import Path

from adapter_fixture import ptx_image
from kpack_test import BUILD, ProgramTest


class ReleasedPrograms(ProgramTest):
    def test_they_run_without_being_rebuilt(self):
        if "TEST_RELEASED_BUILD" not in os.environ:
            self.skipTest("`tools/dev released` builds the programs")
        programs = Path(os.environ["TEST_RELEASED_BUILD"]) / "bin"
        self.environment["LD_LIBRARY_PATH"] = f"{BUILD}/lib:{BUILD}/tests/fake"
        for name in ("c_api_test", "lifecycle"):
            self.assertIn(f"libkpack.so.1 => {BUILD}/lib/libkpack.so.1", self.execute("ldd", programs / name).stdout)
        self.execute(programs / "c_api_test", BUILD / "examples/saxpy.kpk")
        self.kpack("build", "-o", "k.kpk", self.write("k.ptx", ptx_image(*(f"k{i}" for i in range(16)), steps=200)[3]))
        for how in ("return", "destroy", "static-constructor", "static-destructor", "fork-compile"):
            env = {"HOW": how, "PACKAGE": "k.kpk", "DELAY_US": "0", "KPACK_CACHE_DIR": how}
            self.execute(programs / "lifecycle", env=env)

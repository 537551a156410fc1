"""The library inside somebody else's process. The compiler survives none of this without its guards."""

import json
import sys

from kpack_test import BUILD, IS_SANITIZED, PTX_HEADER, ProgramTest, kernel_ptx

LIBRARY = BUILD / "lib/libkpack.so.1"
ROUNDS = 6 if IS_SANITIZED else 12
# For the ways of ending that crash most without a guard.
MANY_ROUNDS = ROUNDS if IS_SANITIZED else 200

UNITS = 40

UNLOADER = """
import _ctypes, ctypes, os, sys, time
library = ctypes.CDLL(sys.argv[1])
loader, package, warmup = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
assert len(os.listdir("/proc/self/task")) == 1
assert library.kpk_loader_create(None, ctypes.byref(loader)) == 0
assert library.kpk_package_open(loader, b"slow.kpk", ctypes.byref(package)) == 0
assert len(os.listdir("/proc/self/task")) == 1 and "libcuda" not in open("/proc/self/maps").read()
assert library.kpk_package_warm_up(package, None, None, None, ctypes.byref(warmup)) == 0
time.sleep(0.03)
_ctypes.dlclose(library._handle)
while len(os.listdir("/proc/self/task")) > 1:
    time.sleep(0.01)
"""


class Lifecycle(ProgramTest):
    def setUp(self):
        super().setUp()
        self.write("slow.ptx", PTX_HEADER + "".join(kernel_ptx(f"k{i}", 150) for i in range(UNITS)))
        self.kpack("build", "-o", "slow.kpk", "slow.ptx")

    def survives(self, how, rounds=ROUNDS):
        if how.startswith("fork"):  # A child inherits the memory of threads that it does not have.
            self.environment["LSAN_OPTIONS"] = "detect_leaks=0"
        for turn in range(rounds):
            settings = {"HOW": how, "PACKAGE": "slow.kpk", "DELAY_US": str(turn % 20 * 700), "KPACK_JOBS": "2"}
            result = self.execute(BUILD / "bin/lifecycle", env={**settings, "KPACK_CACHE_DIR": f"cache{turn}"})
            self.assertEqual(result.stdout + result.stderr, "")

    def test_return_from_main(self):
        self.survives("return", MANY_ROUNDS)

    def test_exit_from_another_thread(self):
        self.survives("exit-from-thread", MANY_ROUNDS)

    def test_exit_in_a_signal_handler_while_its_thread_polls(self):
        if IS_SANITIZED:
            self.skipTest("a sanitizer reports the exit itself")
        self.survives("exit-in-handler", 40)

    def test_destroy(self):
        self.survives("destroy", MANY_ROUNDS)

    def test_first_use_in_a_static_constructor(self):
        self.survives("static-constructor")

    def test_last_use_in_a_static_destructor(self):
        self.survives("static-destructor")

    def test_forked_child_exits(self):
        self.survives("fork-exit")

    def test_forked_child_finishes_the_warm_up(self):
        self.survives("fork-compile", rounds=1 if IS_SANITIZED else 4)

    def test_a_forked_child_has_a_status_of_its_own(self):
        self.environment["KPACK_STATUS_FILE"] = "status-%p.json"
        self.survives("fork-compile", rounds=1)
        statuses = {path.name: json.loads(path.read_text()) for path in self.folder.glob("status-*.json")}
        self.assertEqual([f"status-{status['pid']}.json" for status in statuses.values()], list(statuses))
        self.assertEqual(len(statuses), 2)

    def test_dlclose(self):
        if IS_SANITIZED:
            self.skipTest("Python cannot load a library that was built with a sanitizer")
        self.execute(sys.executable, "-c", UNLOADER, LIBRARY, env={"LD_LIBRARY_PATH": str(BUILD / "tests/fake")})
        self.assertEqual(self.warm("slow.kpk"), (UNITS, 0, UNITS, 0))
        for _ in range(MANY_ROUNDS):
            self.execute(BUILD / "bin/unloader", LIBRARY, env={"KPACK_CACHE_DISABLE": "1"})

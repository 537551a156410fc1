"""The lifecycle and the adapter, with and without a remote cache, by each compiler, on threads and in processes."""

import itertools
import time
from contextlib import ExitStack

import servers
from adapter_fixture import AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, compiled_in

DRIVER_PROGRAM = BUILD / "bin/driver_program"
ENDINGS = (
    "return",
    "exit-from-thread",
    "destroy",
    "static-constructor",
    "static-destructor",
    "fork-exit",
    "fork-compile",
)
UNUSED = (0, 0)


class ContextTest(AdapterTest):
    """On a host with three GPUs of one kind."""

    def setUp(self):
        super().setUp()
        self.environment |= {"FAKE_CUDA_DEVICES": "90,90,90", "FAKE_CUDA_BOOKS": "books", "CUDA_DISABLE_PTX_JIT": "0"}

    def contexts(self):
        """For each GPU in the last run: the references to its context at exit, and how often that was made."""
        return [tuple(map(int, line.split())) for line in (self.folder / "books").read_text().splitlines()]

    def references(self):
        return [count for count, _ in self.contexts()]


class Combinations(ContextTest):
    def check(self, remote, compiler, isolation):
        self.environment |= {"KPACK_COMPILER": compiler, "KPACK_ISOLATION": isolation, "KPACK_JOBS": "2"}
        self.port = None
        self.caches = itertools.count()
        with ExitStack() as stack:
            if remote:
                if not (BUILD / "lib/libkpack_remote.so").exists():
                    self.skipTest("the plug-in was not built")
                self.port, _ = stack.enter_context(servers.redis(self.folder))
                url = f"redis://{servers.HOST}:{self.port}"
                # A loaded machine must not pass for a slow server.
                self.environment |= {"KPACK_REMOTE": url, "KPACK_REMOTE_UNSIGNED": "1", "KPACK_REMOTE_TIMEOUT": "30000"}
            self.check_lifecycle()
            self.check_adapter()
            self.check_guesses()

    def new_disk(self):
        self.environment["KPACK_CACHE_DIR"] = f"cache{next(self.caches)}"

    def cold(self):
        self.new_disk()
        if self.port:
            self.execute("redis-cli", "-h", servers.HOST, "-p", self.port, "flushall")

    def lifecycle(self, how, **env):
        settings = {"HOW": how, "PACKAGE": "k.kpk", "DELAY_US": "3000", "KPACK_LOG": "off", "KPACK_STATUS_FILE": ""}
        if how.startswith("fork"):  # A child inherits the memory of threads that it does not have.
            settings["LSAN_OPTIONS"] = "detect_leaks=0"
        return self.execute(BUILD / "bin/lifecycle", env=settings | env).stderr

    def check_lifecycle(self):
        self.kpack("build", "-o", "k.kpk", self.write("k.ptx", ptx_image(*(f"k{i}" for i in range(16)), steps=200)[3]))
        for how in ENDINGS:
            self.cold()
            self.write("books", "")
            self.assertEqual(self.lifecycle(how), "", how)
            self.assertFalse(any(self.references()), how)
        self.cold()
        self.lifecycle("release")
        self.assertEqual(self.references(), [1, 0, 0])

        self.cold()
        # The double's own compiler ends with its statics, so those must be made before the program's.
        late = {"KPACK_LOG": "info", "LD_PRELOAD": "libcuda.so.1"}
        self.assertEqual(compiled_in(self.lifecycle("cold-static-destructor", **late)), ["k0", "k1"])
        if self.port:  # Both were uploaded before the process ended.
            self.new_disk()
            self.assertEqual(compiled_in(self.lifecycle("cold-static-destructor", **late)), [])

    def check_guesses(self):
        """The library goes away while idle cores read its modules and compile their kernels."""
        self.cold()
        modules = {
            f"m{i}": fatbin(ptx_image(f"_Z1kILi{i}EEvPj", f"_Z1kILi{i + 100}EEvPj", steps=500)) for i in range(6)
        }
        steps = (f"open={self.library('libg.so', **modules)}", "init", "use=2", "load=m0", "kernel=_Z1kILi0EEvPj")
        steps += ("unload", "close", "balance", "release=2")
        guessing = {"KPACK_GUESSES": "auto", "KPACK_JOBS": "16"}
        self.assertIn("k<0>", self.compiled(*steps, env=guessing))
        self.assertEqual(self.references(), [0, 0, 0])
        if self.port:
            self.new_disk()
            # Under another name, it has no working set to fetch ahead, so the look-up itself goes to the server.
            replica = guessing | {"KPACK_REMOTE_PROGRAM": "other", "KPACK_TRACE": "trace.json"}
            self.assertEqual(self.compiled(*steps, env=replica), [])
            self.assertNotIn('"cat":"guess"', (self.folder / "trace.json").read_text())

    def check_adapter(self):
        self.execute(DRIVER_PROGRAM)
        alone = self.references()
        self.cold()
        self.assertIn(
            "OK ] Driver.AfterTheTests", self.kpack("run", "--", DRIVER_PROGRAM, env={"TEST_BALANCE": "1"}).stdout
        )
        self.assertEqual(self.references(), alone)

        self.cold()
        self.assertEqual(self.compiled(f"open={BUILD / 'lib/libeager_library.so'}"), ["early"])
        self.assertEqual(self.references(), [0, 0, 0])

        self.cold()
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b", "c")))
        steps = (
            f"open={library}",
            "init",
            "use=2",
            "load=one",
            "kernel=a",
            "kernel=b",
            "unload",
            "balance",
            "release=2",
        )
        flags = ("--profile", self.write("p", "b\nc"))
        self.assertEqual(self.compiled(*steps, flags=flags), ["a", "b", "c"])
        self.assertEqual(self.contexts(), [UNUSED, UNUSED, (0, 1)])
        self.new_disk()
        self.assertEqual(self.compiled(*steps, flags=flags), [] if self.port else ["a", "b", "c"])

    def test_local_nvptx_thread(self):
        self.check(remote=False, compiler="nvptx", isolation="thread")

    def test_local_nvptx_process(self):
        self.check(remote=False, compiler="nvptx", isolation="process")

    def test_local_driver_thread(self):
        self.check(remote=False, compiler="driver", isolation="thread")

    def test_local_driver_process(self):
        self.check(remote=False, compiler="driver", isolation="process")

    def test_remote_nvptx_thread(self):
        self.check(remote=True, compiler="nvptx", isolation="thread")

    def test_remote_nvptx_process(self):
        self.check(remote=True, compiler="nvptx", isolation="process")

    def test_remote_driver_thread(self):
        self.check(remote=True, compiler="driver", isolation="thread")

    def test_remote_driver_process(self):
        self.check(remote=True, compiler="driver", isolation="process")


class DriverContexts(ContextTest):
    def setUp(self):
        super().setUp()
        self.environment |= {"KPACK_COMPILER": "driver", "KPACK_JOBS": "2"}
        self.names = [f"k{i}" for i in range(40)]
        self.code = self.library("libk.so", one=fatbin(ptx_image(*self.names, steps=1500)))
        self.flags = ("--profile", self.write("p", "*"))

    def test_a_profile_waits_until_the_program_has_chosen_its_gpu(self):
        with self.paused(f"open={self.code}", "init", "pause", flags=self.flags):
            self.wait_for_status("needed")
            time.sleep(0.5)
            self.assertFalse(self.status()["ready"])
        self.assertEqual((compiled_in(self.log), self.contexts()), ([], [UNUSED] * 3))

    def test_a_release_waits_only_for_the_compiles_that_are_running(self):
        steps = (f"open={self.code}", "init", "use=1", "load=one", "kernel=k0", "release=1")
        self.assertLess(len(self.compiled(*steps, flags=self.flags)), len(self.names) // 2)
        self.assertEqual((self.references(), self.contexts()[::2]), ([0, 0, 0], [UNUSED, UNUSED]))

    def test_warming_makes_one_context_and_releases_it(self):
        self.kpack("warm", self.code, "--kernel", "k0", "--kernel", "k1", "--kernel", "k2", env={"KPACK_JOBS": "1"})
        self.assertEqual(self.contexts(), [(0, 1), UNUSED, UNUSED])

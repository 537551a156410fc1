"""Worker processes, and what else keeps kpack from harming the process that it lives in."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, IS_SANITIZED, PTX_HEADER, TOOL, compiled_in, kernel_ptx
from process_fixture import children_of, state_of

CRASHES_THE_COMPILER = "add.s64 %p, %p, (-9223372036854775807-1)/-1;\n"
SLOW = 60000  # Steps that take the compiler minutes.

HOST = """
import ctypes, os, signal, sys
driver = ctypes.CDLL("libcuda.so.1")
library, kernel = ctypes.c_void_p(), ctypes.c_void_p()
def load(path):
    assert driver.cuInit(0) == 0
    assert driver.cuLibraryLoadData(ctypes.byref(library), open(path, "rb").read(), None, None, 0, None, None, 0) == 0
def get(name):
    assert driver.cuLibraryGetKernel(ctypes.byref(kernel), library, name.encode()) == 0
"""


def workers_of(parent):
    """Each worker is the child of a keeper."""
    return [worker for keeper in children_of(parent) for worker in children_of(keeper)]


class Isolation(AdapterTest):
    def busy_worker(self, parent):
        """One that has used a third of a second of CPU time."""
        ticks = os.sysconf("SC_CLK_TCK") // 3
        return self.until(
            lambda: [each for each in workers_of(parent) if int((state_of(each) or [0] * 12)[11]) > ticks]
        )[0]

    @contextmanager
    def started(self, *command, env=None):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = self.environment | (env or {})
        with subprocess.Popen(list(map(str, command)), env=environment, cwd=self.folder, text=True, **pipes) as child:
            try:
                yield child
            finally:
                child.kill()

    def python(self, script):
        if IS_SANITIZED:
            self.skipTest("Python cannot load a library that was built with a sanitizer")
        return TOOL, "run", "--", sys.executable, "-c", HOST + script

    def slow_module(self):
        return self.write("k.ptx", PTX_HEADER + kernel_ptx("_Z1kILi1EEvPf") + kernel_ptx("_Z1kILi2EEvPf", SLOW))

    def test_both_modes_give_the_same_keys_and_bytes(self):
        module = self.write_ptx("k.ptx", "a", "b")
        caches = []
        for mode in ("thread", "process"):
            self.warm(module, env={"KPACK_ISOLATION": mode, "KPACK_CACHE_DIR": mode})
            # The bytes between an entry's header, which has its cost, and its checksum.
            caches.append({path.name: path.read_bytes()[40:-8] for path in (self.folder / mode).rglob("*.kpe")})
        self.assertEqual(caches[0], caches[1])
        self.assertGreaterEqual(len(caches[0]), 2)

    def test_a_crash_fails_one_unit_and_names_it(self):
        if IS_SANITIZED or os.uname().machine != "x86_64":
            self.skipTest("this needs a division that ends the compiler's process with a signal")
        module = self.write("k.ptx", PTX_HEADER + kernel_ptx("bad", extra=CRASHES_THE_COMPILER) + kernel_ptx("good"))
        run = self.kpack("warm", "--json", "--device", "sm_90", module, status=1, env={"KPACK_JOBS": "1"})
        self.assertEqual((json.loads(run.stdout)["failed"], compiled_in(run.stderr)), (1, ["good"]))
        self.assertIn("cannot compile bad in k.ptx: the compiler crashed (SIGFPE)", run.stderr)
        self.assertIn("k.ptx: the compiler crashed", self.error("build", "--arch", "sm_90", "-o", "k.kpk", module))
        self.kpack("explain", "--device", "sm_90", module)

    def test_a_worker_that_is_killed_or_stopped_fails_its_unit(self):
        for sent, cause in ((signal.SIGKILL, "probably for lack of memory"), (signal.SIGSTOP, "has stopped running")):
            with self.started(TOOL, "warm", "--device", "sm_90", self.slow_module()) as tool:
                os.kill(worker := self.busy_worker(tool.pid), sent)
                self.assertRegex(tool.communicate(timeout=120)[1], f"cannot compile k<2> in k.ptx: .*{cause}")
                self.until(lambda worker=worker: state_of(worker)[:1] in ([], ["Z"]))

    def test_no_worker_outlives_its_parent_even_if_it_is_stopped(self):
        with self.started(TOOL, "warm", "--device", "sm_90", self.slow_module()) as tool:
            os.kill(worker := self.busy_worker(tool.pid), signal.SIGSTOP)
            tool.kill()
            self.until(lambda: state_of(worker)[:1] in ([], ["Z"]))

    def test_exit_and_fork_do_not_wait_for_a_background_compile(self):
        self.kpack("build", "--compression", "1", "-o", "k.kpk", self.slow_module())
        script = f"""
kpack = ctypes.CDLL("{BUILD / "lib/libkpack.so.1"}")
loader, package, warmup = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
assert kpack.kpk_loader_create(None, ctypes.byref(loader)) == 0
assert kpack.kpk_package_open(loader, b"k.kpk", ctypes.byref(package)) == 0
assert kpack.kpk_package_warm_up(package, None, None, None, ctypes.byref(warmup)) == 0
input()
"""
        for ending in ("", "os.waitpid(os.fork() or os._exit(0), 0)"):
            with self.started(*self.python(script + ending), env={"KPACK_ISOLATION": "process"}) as host:
                worker = self.busy_worker(host.pid)
                self.assertEqual(state_of(worker)[16], "19")
                self.assertEqual(Path(f"/proc/{worker}/oom_score_adj").read_text(), "1000\n")
                self.assertNotEqual(Path(f"/proc/{host.pid}/oom_score_adj").read_text(), "1000\n")
                log = host.communicate("\n", timeout=120)[1]
                self.assertEqual((host.returncode, "k<2>" in compiled_in(log)), (0, False))

    def test_children_and_descriptors_balance_whether_or_not_the_host_ignores_sigchld(self):
        self.write_ptx("k.ptx", "a", "b")
        for handling in ("SIG_DFL", "SIG_IGN"):
            script = (
                f"signal.signal(signal.SIGCHLD, signal.{handling}); load('k.ptx'); get('a'); print(flush=True); input()"
            )
            with self.started(*self.python(script), env={"KPACK_CACHE_DISABLE": "1"}) as host:
                host.stdout.readline()
                self.until(lambda host=host: not children_of(host.pid) and len(os.listdir(f"/proc/{host.pid}/fd")) == 3)
                self.assertEqual(compiled_in(host.communicate("\n")[1]), ["a"])

    def test_threads_take_over_where_no_worker_of_this_version_can_be_started(self):
        for name in ("libkpack_adapter.so", "libkpack.so.1"):
            shutil.copy(BUILD / "lib" / name, self.write(f"lib/{name}", ""))
        steps = ("init", f"open={self.library('libk.so', one=fatbin(ptx_image('a')))}", "load=one", "kernel=a")
        env = {"LD_PRELOAD": str(self.folder / "lib/libkpack_adapter.so"), "KPACK_CACHE_DISABLE": "1"}
        other_version = TOOL.read_bytes().replace(b"kpack worker ", b"kpack worker+")
        for program, mode, reason in (
            (None, 0, "No such file"),
            (f"#!/bin/sh\ntouch {self.folder}/ran\n", 0o755, "is another program"),
            (other_version, 0o755, "another version"),
            (TOOL.read_bytes(), 0o777, "can be changed by another user"),
        ):
            if program:
                self.write("bin/kpack", program).chmod(mode)
            log = self.execute(SCRIPTED, *steps, env=env).stderr
            self.assertRegex(log, f"compiling on threads.*{reason}")
            self.assertEqual(compiled_in(log), ["a"])
        self.assertFalse((self.folder / "ran").exists())

    def test_exit_in_a_signal_handler_ends_a_thread_that_waits_for_a_kernel(self):
        self.slow_module()
        script = "libc = ctypes.CDLL(None); libc.signal(15, libc.exit); load('k.ptx'); get('_Z1kILi2EEvPf')"
        with self.started(*self.python(script)) as host:
            self.busy_worker(host.pid)
            host.terminate()
            self.assertEqual(host.wait(timeout=120), 15)

    def test_its_own_writes_raise_no_signal(self):
        steps = ("init", f"open={self.library('libk.so', one=fatbin(ptx_image('a')))}", "load=one", "kernel=a")
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        run = subprocess.run(
            [TOOL, "run", "--", SCRIPTED, *steps],
            env=self.environment,
            stderr=writer,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
            check=False,
        )
        self.assertEqual(run.returncode, 0)

    def test_its_log_stays_out_of_a_file_that_took_descriptor_2(self):
        self.write_ptx("k.ptx", "a")
        inherited = "assert os.open('data', os.O_WRONLY | os.O_CREAT) == 2; os.set_inheritable(2, True)"
        for prefix, opening in (
            (("sh", "-c", 'exec "$@" 2>&-', "sh"), inherited),
            ((), "os.close(2); data = open('data', 'w'); assert data.fileno() == 2"),
        ):
            self.execute(*prefix, *self.python(f"{opening}; load('k.ptx'); get('a')"))
            self.assertEqual((self.folder / "data").read_text(), "")
        self.execute(*self.python("os.dup2(os.open('log', os.O_WRONLY | os.O_CREAT), 2); load('k.ptx'); get('a')"))
        self.assertIn("1 module served", (self.folder / "log").read_text())

    def test_a_pipe_in_place_of_an_optional_file_blocks_no_load(self):
        steps = ("init", f"open={self.library('libk.so', one=fatbin(ptx_image('a')))}", "load=one", "kernel=a")
        self.run_steps(*steps)
        for path in [*self.cache.rglob("*.kpe"), *self.cache.glob("v1/state/*"), self.status_file]:
            path.unlink()
            os.mkfifo(path)
        for name in ("pipe", "seed/v1/made-by-0"):
            self.write(name, "").unlink()
            os.mkfifo(self.folder / name)
        env = {"KPACK_PROFILE": "pipe", "KPACK_RECORD": "pipe", "KPACK_CACHE_SEED_DIRS": "seed"}
        log = self.run_steps(*steps, env=env)
        self.assertEqual(compiled_in(log), ["a"])
        self.assertIn("it is a pipe that nothing writes to", log)

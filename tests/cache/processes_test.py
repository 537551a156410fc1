"""Real processes that share a cache, and are stopped and killed."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import ExitStack

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, IS_SANITIZED, TOOL, compiled_in
from process_fixture import ProcessTest, is_compiling


class Processes(ProcessTest):
    def test_sixteen_at_a_barrier_compile_each_unit_once_and_split_the_work(self):
        package = self.package("k", 24, 600)
        children = [self.start(package, KPACK_JOBS="8") for _ in range(16)]
        self.release(*children)
        reports = [self.finish(child) for child in children]
        self.assertEqual({report["compiled"] + report["cached"] for report in reports}, {24})
        self.assertEqual(sum(report["compiled"] for report in reports), 24)
        self.assertGreater(sum(report["compiled"] > 0 for report in reports), 1)

    def test_eight_ranks_stay_within_one_budget(self):
        packages = [self.package(f"rank{rank}_", 2, 500) for rank in range(8)]
        for limits, most in (({"KPACK_JOBS": "3"}, 3), ({"KPACK_JOBS": "8", "KPACK_COMPILE_MEMORY": "40MiB"}, 1)):
            shutil.rmtree(self.cache, ignore_errors=True)
            children = [self.start(package, **limits) for package in packages]
            self.release(*children)
            counts = []
            while running := [child for child in children if child.poll() is None]:
                # Stopped, so that the count is of one moment.
                for child in running:
                    os.kill(child.pid, signal.SIGSTOP)
                for child in running:
                    os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
                counts.append(sum(map(is_compiling, running)))
                for child in running:
                    os.kill(child.pid, signal.SIGCONT)
                time.sleep(0.02)
            self.assertEqual(max(counts), most)
            self.assertEqual([self.finish(child)["compiled"] for child in children], [2] * 8)

    def holder_and_waiter(self):
        package = self.package("k", 1, 6000)
        holder = self.release(self.start(package, KPACK_STATUS_FILE="holder.json"))
        self.until(lambda: is_compiling(holder))
        holder.send_signal(signal.SIGSTOP)
        waiter = self.release(self.start(package, KPACK_JOBS="2"))
        self.wait_for_status("elsewhere")
        return holder, waiter

    def test_a_killed_holders_unit_is_taken_over_without_waiting_for_its_silence(self):
        holder, waiter = self.holder_and_waiter()
        holder.kill()
        self.assertEqual(self.finish(waiter)["compiled"], 1)
        self.assertNotIn("has stopped", self.log)

    def test_a_stopped_holder_is_waited_for_in_the_open_and_then_passed_over(self):
        holder, waiter = self.holder_and_waiter()
        self.assertEqual(self.finish(waiter)["compiled"], 1)
        self.assertRegex(self.log, "another process is compiling k0(.|\\n)*for a process that has stopped")
        holder.send_signal(signal.SIGCONT)
        self.finish(holder)
        self.kpack("cache", "verify")

    def test_a_stopped_holder_of_the_only_cpu_is_passed_over_too(self):
        holder = self.release(self.start(self.package("slow", 1, 6000), KPACK_JOBS="1"))
        self.until(lambda: is_compiling(holder))
        holder.send_signal(signal.SIGSTOP)
        self.assertEqual(self.warm(self.package("k", 3, 1), env={"KPACK_JOBS": "1"}), (3, 3, 0, 0))

    def test_a_restart_resumes_where_the_kill_came(self):
        package = self.package("k", 12, 600)
        child = self.release(self.start(package, KPACK_JOBS="1"))
        self.until(lambda: self.status_file.exists() and self.status()["needed"]["done"] >= 2)
        child.kill()
        child.wait()
        done = self.status()["needed"]["done"]
        self.assertGreaterEqual(self.warm(package)[2], done)

    def test_random_kills_beside_eviction_never_leave_a_wrong_kernel(self):
        names = [f"k{i}" for i in range(24)]
        library = self.library("libk.so", one=fatbin(ptx_image(*names, steps=5)))
        self.kpack("build", "-o", "k.kpk", library)

        def payloads():
            return {path.name: path.read_bytes()[40:-8] for path in self.cache.glob("v1/*/*.kpe")}

        began = time.monotonic()
        self.warm("k.kpk")
        span, right = time.monotonic() - began, payloads()
        self.kpack("cache", "clear")
        limit = {"KPACK_CACHE_MAX_SIZE": str(sum(map(len, right.values())) // 3)}
        moments = random.Random(5)
        rounds, evicted, stored = 0, set(), {}
        while rounds < (25 if IS_SANITIZED else 200) or not evicted:
            rounds += 1
            self.assertLess(rounds, 1000, "nothing was ever evicted")
            children = [self.start("k.kpk", **limit) for _ in range(2)]
            self.release(*children)
            time.sleep(moments.uniform(0, 0.6 * span))
            for child in children:
                child.kill()
                child.communicate()
            before, stored = stored, payloads()
            self.assertLessEqual(stored.items(), right.items())
            evicted |= before.keys() - stored.keys()
        self.kpack("cache", "verify")
        self.assertNotIn(
            "warning", self.run_steps("init", f"open={library}", "load=one", *(f"kernel={n}" for n in names))
        )


class Containers(AdapterTest):
    def run_as_nobody(self, *steps, **env):
        """As a user with no name and no home, who can write nothing."""
        if os.getuid() != 0:
            self.skipTest("becoming another user takes root")
        for path in (TOOL, SCRIPTED, *BUILD.glob("lib/libkpack*.so*"), BUILD / "tests/fake/libcuda.so.1"):
            copy = self.folder / ("bin" if path.parent.name == "bin" else "lib") / path.name
            if not copy.exists() and path.name != "libkpack.so":
                shutil.copy(path, self.write(copy, ""))
        kept = {
            name: value for name, value in self.environment.items() if "CUDA_" in name or name.endswith("SAN_OPTIONS")
        }
        for name, value in kept.items():  # The checkout may be closed to that user.
            kept[name] = re.sub("(?<=suppressions=)[^:]+", lambda path: shutil.copy(path[0], self.folder), value)
        self.execute("chmod", "-R", "a+rX", self.folder)
        env = kept | {"LD_LIBRARY_PATH": str(self.folder / "lib"), "KPACK_LOG": "info", "KPACK_GUESSES": "0"} | env
        command = [str(part) for part in ("bin/kpack", "run", "--", "bin/scripted", "init", *steps)]
        run = subprocess.run(
            command, env=env, cwd=self.folder, user=54321, group=54321, capture_output=True, text=True, check=False
        )
        self.assertEqual(run.returncode, 0, run.stderr)
        return run.stderr

    def test_a_seed_made_with_no_gpu_serves_another_user_from_another_place(self):
        self.library("build/libk.so", one=fatbin(ptx_image("a", "b", "c")))
        recipe = ("build/libk.so", "--profile", self.write("p", "a\nb"), "--seed", "build/seed")
        self.warm(*recipe, env={"LD_LIBRARY_PATH": ""})
        self.warm(*recipe, "--check")
        (self.folder / "build").rename(self.folder / "image")
        steps = ("open=image/libk.so", "load=one", "kernel=a", "kernel=b")
        log = self.run_as_nobody(*steps, KPACK_CACHE_SEED_DIRS="image/seed", KPACK_POLICY="no-compile")
        self.assertIn("0 units compiled, 2 cached", log)
        self.assertNotIn("warning", log)

    def test_no_home_or_one_that_cannot_be_written_costs_one_warning(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b")))
        for env in ({}, {"HOME": str(self.folder)}):
            log = self.run_as_nobody(f"open={library}", "load=one", "kernel=a", "kernel=b", **env)
            self.assertEqual((compiled_in(log), log.count("warning")), (["a", "b"], 1), log)

    def test_a_seed_from_another_compiler_costs_one_warning_that_says_so(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b")))
        self.warm(library, "--seed", "seed")
        env = {"KPACK_CACHE_SEED_DIRS": "seed", "KPACK_COMPILER": "driver", "CUDA_DISABLE_PTX_JIT": "0"}
        log = self.run_steps("init", f"open={library}", "load=one", "kernel=a", "kernel=b", env=env)
        self.assertEqual(log.count("warning"), 1, log)
        self.assertRegex(log, "seed in .* was made by nvptxcompiler [0-9.]+, and this process compiles with driver")
        self.assertEqual(self.json("cache", "stats")["misses"]["other_compiler"], 2)

    def test_accents_cjk_and_spaces_in_every_path(self):
        name = "résumé 模型 ü"
        text = "\ufeff// naïve 注释\r\n" + ptx_image("a")[3].decode().replace("\n", "\r\n") + f'.file 1 "/{name}/k.cu"'
        env = {"KPACK_CACHE_DIR": f"{name}/cache", "KPACK_STATUS_FILE": f"{name}/%p.json"}
        self.kpack("build", "-o", f"{name}/{name}.kpk", self.write(f"{name}/{name}.ptx", text))
        self.assertEqual([self.warm(f"{name}/{name}.kpk", env=env)[1] for _ in range(2)], [1, 0])
        self.assertIn(f"{name}.ptx", self.kpack("inspect", f"{name}/{name}.kpk", "--kernels").stdout)


class Probes(AdapterTest):
    def test_a_pod_of_eight_ranks_is_ready_when_all_are_and_not_by_its_old_files(self):
        library = self.library("libk.so", one=fatbin(ptx_image("a", "late", steps=300)))
        env = {"KPACK_STATUS_FILE": "run/%p.json"}
        flags = ("--profile", self.write("p", "a"))
        probe = ("status", "--ready", "--expect", "8")
        with ExitStack() as pod:
            for rank in range(8):
                self.kpack(*probe, env=env, status=1)
                steps = (f"open={library}", "init", "pause", "load=one", "kernel=late")
                last = pod.enter_context(
                    self.paused(*steps, flags=flags, env=env | {"KPACK_CACHE_DISABLE": str(rank // 7)})
                )
            deadline = time.monotonic() + 60
            while not (report := self.json("status", env=env))["ready"] or len(report["processes"]) < 8:
                self.assertLess(time.monotonic(), deadline)
            self.assertIn("8 of 8 ready", self.kpack(*probe, env=env).stdout)
            self.assertEqual({(p["needed"]["done"], p["compiled_after_ready"]) for p in report["processes"]}, {(1, 0)})
        self.assertEqual(json.loads((self.folder / f"run/{last.pid}.json").read_text())["compiled_after_ready"], 1)
        self.assertIn("0 of 8 ready", self.kpack(*probe, env=env, status=1).stdout)
        # A new process with an old one's ID has not written anything yet.
        old = json.loads((self.folder / f"run/{last.pid}.json").read_text())
        self.write(f"run/{os.getpid()}.json", json.dumps(old | {"pid": os.getpid()}))
        self.write("run/7.json", "{")
        self.kpack("status", "--ready", env=env, status=1)

    def test_bad_usage(self):
        self.assertIn("put %p", self.error("status", "--ready", "--expect", "2", status=2))
        self.assertIn("set KPACK_STATUS_FILE", self.error("status", env={"KPACK_STATUS_FILE": ""}, status=2))

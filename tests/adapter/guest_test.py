"""kpack leaves a program's children, privileges, symbols, libraries and files as they would be without it."""

import json
import os
import re
import stat
from pathlib import Path

from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, IS_SANITIZED, PTX_HEADER, compiled_in, kernel_ptx
from process_fixture import children_of

HOST = r"""
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#define CALL(name, ...) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))(__VA_ARGS__)
void *context, *module, *function;
void start(void) {
  assert(!CALL(cuInit, 0) && !CALL(cuDevicePrimaryCtxRetain, &context, 0) && !CALL(cuCtxSetCurrent, context));
  assert(!CALL(cuModuleLoad, &module, "k.ptx"));
}
void get(const char* name) { assert(!CALL(cuModuleGetFunction, &function, module, name)); }
"""
OLD = (7, 2)
WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}


class GuestTest(AdapterTest):
    def program(self, source, *flags, name="host"):
        if IS_SANITIZED:
            self.skipTest("a sanitized library needs a program that is sanitized too")
        self.write_ptx("k.ptx", "a", "b")
        self.execute("cc", "-o", name, self.write(f"{name}.c", source), *flags)
        return self.folder / name

    def one_kernel(self):
        return "init", f"open={self.library('libk.so', one=fatbin(ptx_image('a')))}", "load=one", "kernel=a"


class Process(GuestTest):
    def test_no_wait_finds_a_worker_and_none_raises_sigchld(self):
        host = self.program(
            HOST
            + """int main(void) {
              sigset_t child;
              sigemptyset(&child), sigaddset(&child, SIGCHLD), sigprocmask(SIG_BLOCK, &child, NULL);
              start(), get("a");
              assert(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
              assert(sigtimedwait(&child, NULL, &(struct timespec){.tv_sec = 2}) == -1);  /* Idle workers end. */
            }"""
        )
        log = self.kpack("run", "--", host, env={"KPACK_ISOLATION": "process"}).stderr
        self.assertEqual((compiled_in(log), "compiling on threads" in log), (["a"], False))

    def test_after_giving_up_root_it_goes_on_and_no_descendant_keeps_it(self):
        if os.geteuid() != 0:
            self.skipTest("this test needs root")
        self.folder.chmod(0o777)
        host = self.program(
            HOST
            + """int main(void) {
              start(), get("a");
              assert(!setgid(65534) && !setuid(65534));
              get("b"), puts("paused"), fflush(stdout), getchar();
            }"""
        )

        def owners_below(parent):
            return [owner for child in children_of(parent) for owner in (owner_of(child), *owners_below(child))]

        with self.paused(program=host) as running:
            self.until(lambda: 0 not in owners_below(running.pid))
        self.assertEqual((running.returncode, compiled_in(self.log)), (0, ["a", "b"]))

    def test_a_deeply_bound_plug_in_may_use_the_hosts_handles(self):
        plug_in = """int cuModuleGetFunction(), cuLaunchKernel();
          int use(void* module, void* function) {
            void *other, *arguments[] = {&module};
            return cuModuleGetFunction(&other, module, "b") ||
                   cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0L, arguments, 0L);
          }"""
        self.program(plug_in, "-shared", "-fPIC", f"-L{BUILD}/tests/fake", "-lcuda", name="plug.so")
        main = """int main(int count, char** arguments) {
          start(), get("a");
          void* opened = dlopen("./plug.so", RTLD_DEEPBIND | (count > 1 ? RTLD_LAZY : RTLD_NOW));
          return ((int (*)())dlsym(opened, "use"))(module, function);
        }"""
        host = self.program(HOST + main)
        for env in ({}, {"CUDA_MODULE_LOADING": "EAGER", "KPACK_DEFER": "always"}):
            self.kpack("run", "--", host, env=env)
            self.kpack("run", "--", host, "lazily", env=env)

    def test_a_weak_reference_is_null_unless_the_driver_is_linked(self):
        source = "int cuInit(unsigned) __attribute__((weak));\nint main(void) { return cuInit ? 7 + cuInit(0) : 0; }"
        self.kpack("run", "--", self.program(source, "-fPIE", "-pie"))
        linked = self.program(source, "-fPIE", "-pie", "-Wl,--no-as-needed", f"-L{BUILD}/tests/fake", "-lcuda")
        self.kpack("run", "--", linked, status=7)

    def test_what_has_crashed_the_compiler_on_a_thread_goes_to_a_worker_next_time(self):
        if os.uname().machine != "x86_64":
            self.skipTest("this needs a division that ends the compiler's process with a signal")
        crashing = kernel_ptx("bad", extra="add.s64 %p, %p, (-9223372036854775807-1)/-1;\n")
        self.kpack(
            "build",
            "--compression",
            "1",
            "-o",
            "k.kpk",
            self.write("bad.ptx", PTX_HEADER + crashing + kernel_ptx("good")),
        )
        source = """#include <kpack/kpack.h>
          int main(void) {
            kpk_loader* loader; kpk_package* package; kpk_warmup* warmup; kpk_kernel* kernel;
            kpk_loader_create(0, &loader), kpk_package_open(loader, "k.kpk", &package);
            kpk_package_warm_up(package, 0, 0, 0, &warmup), kpk_warmup_wait(warmup, KPK_UNTIL_DONE, -1);
            return kpk_package_get_kernel(package, "good", KPK_CURRENT_DEVICE, &kernel);
          }"""
        include = Path(__file__).parents[2] / "include"
        host = self.program(source, f"-I{include}", f"-L{BUILD}/lib", f"-Wl,-rpath={BUILD}/lib", "-lkpack")
        self.execute(host, status=-8)
        for _ in range(2):
            self.assertIn("a process has died while it was compiling bad", self.execute(host).stderr)


def owner_of(process):
    """Its user, or None once it has ended."""
    try:
        fields = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    except OSError:
        return None
    return None if "zombie" in fields["State"] else int(fields["Uid"].split()[1])


class Libraries(GuestTest):
    def test_one_of_cuda_11_is_served_after_a_change_of_folder(self):
        self.registering_library("libk.so", (fatbin(ptx_image("a", "b", isa=OLD)), "a b"))
        self.assertEqual(self.compiled("open=./libk.so", "chdir=/", "call=old_launch:a"), ["a"])

    def test_one_that_is_rebuilt_and_opened_again_is_a_new_one(self):
        keeper = self.registering_library("libfirst.so", (fatbin(ptx_image("x", isa=OLD)), "x"))
        self.registering_library("libk.so", (fatbin(ptx_image("a", isa=OLD)), "a"))
        self.registering_library(
            "new.so", (fatbin(ptx_image("y", isa=OLD)), "y"), (fatbin(ptx_image("b", isa=OLD)), "b")
        )
        steps = (f"open={keeper}", "open=./libk.so", "call=old_launch:a", "close", "move=new.so:libk.so")
        self.assertEqual(self.compiled(*steps, "open=./libk.so", "call=old_launch:b"), ["a", "b"])

    def test_closed_ones_do_not_stay_mapped(self):
        contents = self.library("libk.so", wrapped=True, one=fatbin(ptx_image("a"))).read_bytes()
        steps = ["init"]
        for number in range(40):
            steps += [f"open={self.write(f'plug{number}.so', contents)}", "wrapper=one", "kernel=a", "unload", "close"]
        with self.paused(*steps, "pause") as running:
            mapped = {line.split()[-1] for line in Path(f"/proc/{running.pid}/maps").read_text().splitlines()}
        self.assertLess(len([path for path in mapped if "/plug" in path]), 5)


class Files(GuestTest):
    def test_a_report_replaces_no_pipe_or_link(self):
        steps = self.one_kernel()
        for variable in ("KPACK_STATUS_FILE", "KPACK_METRICS_FILE", "KPACK_TRACE", "KPACK_RECORD"):
            pipe, link, target = (self.folder / f"{variable}.{kind}" for kind in ("pipe", "link", "target"))
            os.mkfifo(pipe)
            link.symlink_to(target.name)
            for path in (pipe, link):
                self.run_steps(*steps, env={variable: str(path)})
            self.assertEqual(
                (pipe.is_fifo(), link.is_symlink(), target.stat().st_size > 0), (True, True, True), variable
            )

    def test_a_status_may_go_to_standard_output(self):
        (self.folder / "stdout").symlink_to("/proc/self/fd/1")
        run = self.kpack("run", "--", SCRIPTED, *self.one_kernel(), env={"KPACK_STATUS_FILE": "stdout"})
        self.assertIn('"modules_served"', run.stdout)

    def test_a_child_writes_a_trace_of_its_own(self):
        main = """int main(int count, char** arguments) {
          start(), get(count > 1 ? "b" : "a");
          return count == 1 && system("./host child");
        }"""
        self.kpack("run", "--", self.program(HOST + main), env={"KPACK_TRACE": "start.json"})
        (childs,) = self.folder.glob("start.*.json")
        for path, own, other in ((self.folder / "start.json", "a", "b"), (childs, "b", "a")):
            words = set(re.findall(r"\w+", str(json.loads(path.read_text())["traceEvents"])))
            self.assertEqual((own in words, other in words), (True, False), words)

    def test_cuda_cache_disable_keeps_code_off_the_disk_unless_a_cache_is_named(self):
        del self.environment["KPACK_CACHE_DIR"]
        self.environment |= {"XDG_CACHE_HOME": str(self.folder / "home"), "CUDA_CACHE_DISABLE": "1"}
        self.assertEqual(self.compiled(*self.one_kernel()), ["a"])
        self.assertFalse((self.folder / "home").exists())
        self.assertIn("CUDA_CACHE_DISABLE", self.error("warm", "--device", "sm_90", "libk.so", status=2))
        self.run_steps(*self.one_kernel(), env={"KPACK_CACHE_DIR": "named"})
        self.assertTrue(list(self.folder.glob("named/v1/*/*.kpe")))

    def test_the_export_of_a_private_cache_is_private(self):
        self.warm(self.write_ptx("k.ptx", "a"))
        self.kpack("cache", "export", "all.kpx")
        self.assertEqual(stat.S_IMODE((self.folder / "all.kpx").stat().st_mode), 0o600)


class Policy(GuestTest):
    LOAD = """int main(int count, char** v) {
      static char text[4096];
      fread(text, 1, sizeof text - 1, fopen("k.ptx", "r"));
      assert(!CALL(cuInit, 0) && !CALL(cuDevicePrimaryCtxRetain, &context, 0) && !CALL(cuCtxSetCurrent, context));
      int option = atoi(v[1]);
      void* value = (void*)atol(v[2]);
      return CALL(cuModuleLoadDataEx, &module, text, 1, &option, &value) ||
             CALL(cuModuleGetFunction, &function, module, "a");
    }"""

    def test_the_target_90a_is_served_on_sm_90(self):
        target, compute_90a = 9, 0x10000 + 90
        log = self.kpack("run", "--", self.program(HOST + self.LOAD), target, compute_90a).stderr
        self.assertEqual((compiled_in(log), self.status()["adapter"]["left_to_driver"]), (["a"], []))

    def test_no_compile_holds_for_what_kpack_would_leave_to_the_driver(self):
        host, threads_per_block = self.program(HOST + self.LOAD), 1
        self.kpack("run", "--", host, threads_per_block, 64, env=WITH_JIT)
        self.assertEqual(len(self.status()["adapter"]["left_to_driver"]), 1)
        self.kpack("run", "--", host, threads_per_block, 64, env=WITH_JIT | {"KPACK_POLICY": "no-compile"}, status=1)

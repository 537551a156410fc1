"""NVRTC under the adapter. The judge is always the real NVRTC, in a process without kpack."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

from adapter_fixture import AdapterTest
from changes import CLIENT, NVRTC, compare
from kpack_test import BUILD, IS_SANITIZED, SOURCE, TOOL

OLD_NVRTC = SOURCE / ".deps/nvrtc11/nvidia/cuda_nvrtc/lib/libnvrtc.so.11.2"
KERNEL = 'extern "C" __global__ void k(float* p) { *p = VALUE; }\n'
LINKED = r"""
#include <stdio.h>
int nvrtcCreateProgram(), nvrtcCompileProgram(), nvrtcGetPTX();
int compile(void) {
  static char ptx[1 << 16];
  void* program;
  return nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, 0L, 0L) ||
         nvrtcCompileProgram(program, 0, 0L) || nvrtcGetPTX(program, ptx) || puts(ptx) < 0;
}
"""


def call(value="1", *options, start="", arch="sm_90", **more):
    source = start + KERNEL.replace("VALUE", value)
    return {"library": NVRTC, "source": source, "options": [f"-arch={arch}", *options]} | more


class NvrtcTest(AdapterTest):
    def setUp(self):
        if IS_SANITIZED:
            self.skipTest("Python cannot load a sanitized kpack")
        super().setUp()

    def ask(self, *calls, launcher=(), env=None):
        """Returns the answers. self.log is standard error."""
        run = subprocess.run(
            [*launcher, *CLIENT],
            input="".join(json.dumps(each) + "\n" for each in calls),
            env=self.environment | (env or {}),
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(run.returncode, 0, run.stderr)
        self.log = run.stderr
        return [json.loads(line) for line in run.stdout.splitlines()]

    def serve(self, *calls, flags=(), env=None):
        return self.ask(*calls, launcher=(TOOL, "run", *flags, "--"), env=env)

    def compiles(self, *calls, passed_on=0, **options):
        """Checks every answer, and returns how many programs kpack has compiled."""
        expected = self.ask(
            *calls, env={"CUDA_CACHE_DISABLE": "1", "LD_LIBRARY_PATH": ""} if "init" not in calls else {}
        )
        self.assertEqual(self.serve(*calls, **options), expected)
        self.assertEqual(self.status()["adapter"]["nvrtc_passed_on"], passed_on, self.log)
        return len(re.findall("compiled .* in NVRTC", self.log))


class Answers(NvrtcTest):
    def test_every_getter_answers_as_nvrtc_does_cold_and_warm(self):
        template = "template <class T> __global__ void t(T*) { int unused; }\n"
        calls = (
            call(start=template, expressions=["t<int>", "&t<float>"]),
            call("H", start='#include "h.h"\n', headers={"h.h": "#define H 2"}, arch="compute_80", name=None),
            call("1", "-dlto", "-rdc=true"),
            call("undeclared"),
        )
        self.assertEqual([self.compiles(*calls) for _ in range(2)], [4, 0])
        self.assertIn("4 NVRTC programs served", self.log)

    def test_what_cannot_be_vouched_for_is_passed_on(self):
        calls = (call("__DATE__[0]"), call("1", "--pch"), call("1", "--nonsense"), call("1", "-Xptxas=--help=x"))
        self.serve(*calls)
        self.assertEqual(self.status()["adapter"]["nvrtc_passed_on"], 4)
        self.assertEqual(self.compiles(calls[0], calls[2], passed_on=2), 0)

    def test_a_program_that_a_private_function_has_made_is_passed_on_and_a_recording_says_so(self):
        calls = (call("1"), call("2", is_private=True), call("3", is_private=True))
        self.assertEqual(self.compiles(*calls, passed_on=2), 1)
        self.assertIn("2 NVRTC programs passed on", self.log)
        self.assertNotIn("warning", self.log)
        self.serve(*calls, flags=("--record", "p"))
        self.assertEqual(self.log.count("warning: no profile or seed can hold"), 1)

    def test_a_program_can_be_compiled_twice(self):
        self.assertEqual(self.compiles(call("D", "-DD=1", again=["-DD=2"])), 1)

    def test_a_linked_nvrtc_is_served_in_a_program_in_a_library_and_with_the_linked_adapter(self):
        source, main = self.write("c.c", LINKED), self.write("m.c", "int compile(); int main() { return compile(); }")
        nvrtc = (NVRTC, f"-Wl,-rpath={Path(NVRTC).parent}")
        self.execute("cc", "-o", "lazy", main, source, *nvrtc)
        self.execute("cc", "-shared", "-fPIC", "-fno-plt", "-o", "libc1.so", source, *nvrtc)
        self.execute("cc", "-o", "user", main, self.folder / "libc1.so")
        adapter = ("-Wl,--no-as-needed", BUILD / "lib/libkpack_adapter.so", f"-Wl,-rpath={BUILD / 'lib'}")
        self.execute("cc", "-o", "linked", main, source, *adapter, *nvrtc)
        expected = self.execute("./lazy").stdout
        for command in ((TOOL, "run", "./lazy"), (TOOL, "run", "./user"), ("./linked",)):
            run = self.execute(*command)
            self.assertEqual((run.stdout, "1 NVRTC program served" in run.stderr), (expected, True), command)

    def test_enable_serves_a_library_that_was_opened_before(self):
        self.execute("cc", "-shared", "-fPIC", "-o", "libc1.so", self.write("c.c", LINKED), NVRTC)
        script = f"""import ctypes, kpack
ctypes.CDLL({NVRTC!r}); library = ctypes.CDLL("./libc1.so"); kpack.enable(); library.compile()
assert kpack.status()["adapter"]["nvrtc_served"] == 1"""
        self.execute(
            CLIENT[0], "-B", "-c", script, env={"PYTHONPATH": str(SOURCE / "python"), "KPACK_ROOT": str(BUILD)}
        )

    def test_an_nvrtc_that_is_older_than_the_gpu_gives_a_cubin_only_for_a_gpu_that_is_there(self):
        if not OLD_NVRTC.exists():
            self.skipTest("this test needs NVRTC 11, which tools/dev test installs")
        old = {"library": str(OLD_NVRTC)}
        self.environment["FAKE_CUDA_DEVICES"] = "120"
        self.environment["LD_LIBRARY_PATH"] += f":{OLD_NVRTC.parent}"
        calls = ("init", call(arch="sm_120", **old), call(arch="sm_100", **old), call(arch="sm_80", **old))
        alone, served = self.ask(*calls), self.serve(*calls)
        self.assertEqual((alone[1]["result"], served[1]["result"]), (5, 0))
        self.assertIn(".target sm_90", served[1]["PTX"][2])
        self.assertGreater(served[1]["CUBIN"][1], 1000)
        self.assertRegex(self.log, "compiled k in k.cu for sm_120")
        self.assertEqual(served[2:], alone[2:])


class Staleness(NvrtcTest):
    def test_a_changed_header_a_new_one_in_front_and_one_that_was_absent_are_noticed(self):
        start = '#include "h.h"\n#if __has_include(<more.h>)\n#define H2 3\n#else\n#define H2 4\n#endif\n'
        program = call("H + H2", f"-I{self.folder}/first", f"-I{self.folder}/second", start=start)
        (self.folder / "first").mkdir()
        for name, text in (("second/h.h", 1), ("second/h.h", 2), ("first/h.h", 3), ("h.h", 4), ("first/more.h", 5)):
            self.write(name, f"#define H {text}\n")
            self.assertEqual([self.compiles(program) for _ in range(2)], [1, 0], name)

    def test_seeded_changes_give_nvrtcs_own_answers(self):
        status, differences = compare(1, 100, self.folder)
        self.assertEqual(differences, [])
        self.assertGreater(status["adapter"]["nvrtc_served"], 50)
        self.assertLess(status["needed"]["done"] - status["needed"]["cached"], status["adapter"]["nvrtc_served"])


class Recordings(NvrtcTest):
    def record(self, *calls):
        self.serve("init", *calls, flags=("--record", "p"))
        shutil.rmtree(self.cache)
        return self.folder / "p.sources"

    def compiled_with_no_call(self, *flags):
        """The program starts CUDA, and then only waits."""
        with self.paused("init", "pause", flags=flags):
            self.wait_for_status("ready")
        return sorted(re.findall(r"compiled (\S+) in NVRTC for (\w+)", self.log))

    def test_a_recording_is_private_and_is_compiled_before_the_program_asks_also_for_another_gpu(self):
        sources = self.record(call("1", name="a.cu"), call("2", name="b.cu"), call("1", name="a.cu"))
        self.assertEqual(sources.stat().st_mode & 0o777, 0o600)
        self.assertEqual(self.compiled_with_no_call("--profile", "p"), [("a.cu", "sm_90"), ("b.cu", "sm_90")])
        self.environment["FAKE_CUDA_DEVICES"] = "86"
        self.assertEqual(self.compiled_with_no_call("--profile", "p"), [("a.cu", "sm_86"), ("b.cu", "sm_86")])
        self.assertEqual(self.compiles(call("1", name="a.cu", arch="sm_86")), 0)

    def test_a_seed_serves_other_gpus_and_moved_headers_unless_their_path_is_in_the_code(self):
        def calls(prefix, arch):
            values = ("H", "LENGTH")
            return [call(value, f"-I{self.folder}/{prefix}", start="#include <h.h>\n", arch=arch) for value in values]

        self.write("old/h.h", "#define H 1\nenum { LENGTH = sizeof(__FILE__) };\n")
        self.record(*calls("old", "sm_90"))
        warm = ("warm", "--profile", "p", "--device", "H100,A100", "--seed", "seed")
        self.assertEqual(self.json(*warm, "--check", status=1)["missing"], 4)
        self.assertEqual(self.json(*warm, env={"LD_LIBRARY_PATH": ""})["compiled"], 4)
        self.kpack(*warm, "--check")
        self.environment |= {"KPACK_CACHE_SEED_DIRS": str(self.folder / "seed")}
        self.assertEqual(self.compiles(*calls("old", "sm_90"), *calls("old", "sm_80")), 0)
        (self.folder / "old").rename(self.folder / "moved")
        self.assertEqual([self.compiles(each) > 0 for each in calls("moved", "sm_80")], [False, True])

    def test_a_replay_without_its_working_folder_leaves_no_answer_for_when_that_is_back(self):
        self.write("work/h.h", "#define H 1\n")
        work = {"folder": str(self.folder / "work")}
        calls = (call("H", "-I.", start='#include "h.h"\n', **work), call("1", "-lineinfo", **work))
        self.record(*calls)
        (self.folder / "work").rename(self.folder / "aside")
        self.assertIn("names its working folder", self.error("warm", "--profile", "p", "--device", "H100"))
        (self.folder / "aside").rename(self.folder / "work")
        self.assertEqual(self.compiles(*calls), 2)

    def test_a_warm_up_screen_in_python_has_its_total_from_the_start(self):
        self.record(call("1", name="a.cu"), call("2", name="b.cu"))
        script = "import kpack; kpack.enable(profile='p'); kpack.prepare(lambda p: print(p.done, p.total, p.ready))"
        env = {"PYTHONPATH": str(SOURCE / "python"), "KPACK_ROOT": str(BUILD)}
        lines = self.execute(sys.executable, "-B", "-c", script, env=env).stdout.splitlines()
        self.assertEqual({line.split()[1] for line in lines}, {"2"})
        self.assertEqual([line for line in lines if line.endswith("True")], ["2 2 True"])

    def test_the_gate_fails_for_a_call_that_kpack_passes_on(self):
        self.record(call("__TIME__[0]"))
        self.assertIn("the time of its compile", self.error("warm", "--profile", "p", "--device", "H100"))
        self.assertIn("the time of its compile", self.error("warm", "--profile", "p", "--device", "H100", "--check"))

    def test_after_a_miss_the_calls_of_earlier_runs_are_compiled_ahead(self):
        calls = [call(f"H + {i}", start='#include "h.h"\n', name=f"{i}.cu") for i in range(3)]
        self.write("h.h", "#define H 1")
        self.serve(*calls)
        self.write("h.h", "#define H 2")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen([TOOL, "run", "--", *CLIENT], env=self.environment, cwd=self.folder, **pipes) as program:
            print(json.dumps(calls[0]), file=program.stdin, flush=True)
            compiled = (line for line in program.stderr if "compiled" in line)
            self.assertEqual(sorted(re.search(r"\d\.cu", next(compiled))[0] for _ in calls), ["0.cu", "1.cu", "2.cu"])
        self.kpack("cache", "clear")
        self.assertEqual(list(self.cache.rglob("sources-*")), [])

    def test_a_damaged_recording_or_a_missing_library_costs_one_warning(self):
        sources = self.record(call("1", name="a.cu"), call("2", name="b.cu"), call("3", name="c.cu"))
        whole = sources.read_bytes()
        sources.write_bytes(whole[:60] + b"!" + whole[61:-9])
        self.assertEqual(self.compiled_with_no_call("--profile", "p"), [("b.cu", "sm_90")])
        self.assertEqual(self.log.count("warning"), 1)

        sources.unlink()
        for library in Path(NVRTC).parent.glob("libnvrtc*.so.1[0-9]*"):
            self.write(f"lib/{library.name}", "").unlink()
            shutil.copy(library, self.folder / "lib") if ".alt" not in library.name else None
        copy = {"library": str(self.folder / "lib" / Path(NVRTC).name)}
        self.record(call("4", **copy), call("5", **copy))
        shutil.rmtree(self.folder / "lib")
        self.assertEqual(self.compiled_with_no_call("--profile", "p"), [])
        self.assertRegex(self.log, r"\A[^\n]*warning: .* is missing[^\n]*\n\Z")

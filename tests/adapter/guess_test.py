"""What idle cores compile while a program with no profile waits for a kernel."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from adapter_fixture import PTX, SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import TOOL, compiled_in, kernel_ptx

LONG = 1500  # Steps that make a start count as cold.
ENDLESS = 60000  # Steps that take the compiler minutes.


def instance(template, size, check):
    return f"_Z{len(template)}{template}ILi{size}ELb{int(check)}EEvPj"


GEMM = instance("gemm", 8, False)


class Guesses(AdapterTest):
    def setUp(self):
        super().setUp()
        self.environment |= {"KPACK_GUESSES": "auto", "KPACK_JOBS": "16", "KPACK_TRACE": "trace.json"}

    def three_modules(self, steps, **more):
        """Returns the steps that look up gemm<8, false>, which is alone in its module."""
        library = self.library(
            "libk.so",
            used=fatbin(ptx_image(GEMM, steps=steps)),
            **more,
            sibling=fatbin(ptx_image(instance("gemm", 16, False))),
            unrelated=fatbin(ptx_image("other")),
        )
        return "init", f"open={library}", "load=used", f"kernel={GEMM}"

    def traced(self, category, field="name"):
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        return [event[field] for event in events if event.get("cat") == category]

    @contextmanager
    def stuck(self, *steps, env=None):
        """For steps that end with an endless compile. Gives a function that returns the log so far."""
        log = self.folder / "log"
        command = [str(part) for part in (TOOL, "run", "--", SCRIPTED, *steps)]
        environment = self.environment | (env or {})
        with log.open("w") as out, subprocess.Popen(command, env=environment, cwd=self.folder, stderr=out) as child:
            try:
                yield log.read_text
            finally:
                child.kill()

    def test_a_limit_leaves_the_nearest_sibling_instances(self):
        names = [instance("gemm", size, check) for size in (8, 16, 128) for check in (False, True)]
        library = self.library("libk.so", one=fatbin(ptx_image(*names, "_Z5otherPj", steps=LONG)))
        steps = ("init", f"open={library}", "load=one", f"kernel={GEMM}")
        compiled = self.compiled_ahead(*steps, goal="done", env={"KPACK_GUESSES": "2", "KPACK_JOBS": "8"})
        self.assertEqual(compiled, ["gemm<16, false>", "gemm<8, false>", "gemm<8, true>"])
        shutil.rmtree(self.cache)
        self.assertEqual(self.compiled(*steps, env={"KPACK_GUESSES": "2", "KPACK_JOBS": "1"}), ["gemm<8, false>"])

    def test_modules_that_the_program_has_not_loaded_are_guessed_in_and_a_damaged_one_is_passed_over(self):
        damaged = fatbin((PTX, 80, (8, 0), b"\xff this is no PTX {"))
        steps = self.three_modules(ENDLESS, damaged=damaged)
        with self.stuck(*steps) as log:
            self.until(lambda: compiled_in(log()) == ["gemm<16, false>", "other"])
        self.assertNotIn("warning", log())
        self.assertEqual(self.compiled(*steps[:2], "load=unrelated", "kernel=other", env={"KPACK_GUESSES": "0"}), [])

    def test_guesses_in_the_modules_in_use_get_a_head_start_on_reading_the_others(self):
        self.run_steps(*self.three_modules(5 * LONG))
        _, *surveyed = sorted(self.traced("scan", "ts"))
        self.assertEqual(len(surveyed), 2)
        self.assertGreaterEqual(surveyed[0] - min(self.traced("guess", "ts")), 8000)

    def test_unused_modules_are_not_even_read_on_threads_or_with_few_cores(self):
        for i, env in enumerate(({"KPACK_ISOLATION": "thread"}, {"KPACK_JOBS": "4"}, {"KPACK_GUESSES": "0"})):
            compiled = self.compiled(*self.three_modules(LONG), env=env | {"KPACK_CACHE_DIR": f"cache{i}"})
            self.assertEqual((compiled, len(self.traced("scan"))), (["gemm<8, false>"], 1), env)

    def test_a_short_wait_a_warm_start_and_a_profile_each_cause_no_guess(self):
        self.assertEqual(self.compiled(*self.three_modules(0)), ["gemm<8, false>"])
        self.assertEqual(len(self.traced("scan")), 1)
        self.run_steps(*self.three_modules(0))
        self.assertEqual(self.traced("guess"), [])

        *start, look_up = self.three_modules(5 * LONG)
        flags = ("--profile", self.write("p", f"{GEMM} @ libk.so#1"))
        with self.paused(*start, "pause", look_up, flags=flags):
            self.wait_for_status("compiling")
        self.assertEqual((compiled_in(self.log), self.traced("guess")), (["gemm<8, false>"], []))

    def test_a_guess_is_killed_for_one_that_is_worth_much_more(self):
        sizes = {("first", False): LONG, ("first", True): 7000, ("next", False): ENDLESS, ("next", True): ENDLESS}
        text = "".join(kernel_ptx(instance(name, 8, check), steps) for (name, check), steps in sizes.items())
        library = self.library("libk.so", one=fatbin(ptx_image(declarations=text)))
        look_ups = [f"kernel={instance(name, 8, False)}" for name in ("first", "next")]
        with self.stuck("init", f"open={library}", "load=one", *look_ups, env={"KPACK_JOBS": "2"}) as log:
            self.until(lambda: self.status_file.exists() and "next<8, true>" in self.status()["compiling"])
        self.assertEqual(compiled_in(log()), ["first<8, false>"])
        self.assertIn("compile first<8, true> in libk.so#1", self.traced("compile"))


class Remembered(AdapterTest):
    def test_a_program_that_is_killed_has_all_its_kernels_remembered(self):
        names = [f"k{i}" for i in range(20)]
        library = self.library("libk.so", one=fatbin(ptx_image(*names)))
        load = ("init", f"open={library}", "load=one")
        self.environment["KPACK_SPLIT"] = "always"
        self.warm(library)

        def remembered():
            self.run_steps(*load, env={"KPACK_STATUS_FILE": "later.json"})
            return json.loads((self.folder / "later.json").read_text())["background"]["total"]

        with self.paused(*load, *(f"kernel={name}" for name in names), "pause") as child:
            self.until(lambda: remembered() >= len(names))
            child.kill()

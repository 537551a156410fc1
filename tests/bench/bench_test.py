"""The benchmark runs, and reports what it measured. No test here depends on how long anything takes."""

import json
import os
import subprocess
import sys
import unittest
from unittest import mock
from xml.etree import ElementTree

import applications
import nvrtc_scale
import retarget
from adapter_fixture import SCRIPTED, AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, FAKE_DRIVER, NVCC, SOURCE, ProgramTest
from run import PARTS
from start import Timing, measure_eager
from targets import application_rows, tenth_rows

needs_benchmarks = unittest.skipUnless((BUILD / "bin/kpack_bench").exists(), "this build has no benchmarks")


@needs_benchmarks
class Benchmark(ProgramTest):
    def setUp(self):
        super().setUp()
        # The first module has no PTX, so there is nothing in it to compile.
        self.execute(NVCC, "--cubin", "-arch=sm_80", "-o", "a.cubin", self.write_ptx("a.ptx", "old"))
        self.kpack("build", "-o", "k.kpk", "a.cubin", self.write_ptx("b.ptx", "first", "second"))

    def run_part(self, part, devices):
        """Returns the rows' measures, the chart's texts and the notes."""
        skips = [f"--skip={other}" for other in PARTS if other != part]
        result = subprocess.run(
            [sys.executable, "-B", SOURCE / "tools/bench/run.py", "k.kpk", "--output=out", *skips],
            env={**self.environment, **FAKE_DRIVER, "FAKE_CUDA_DEVICES": devices},
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertNotIn("error", result.stderr.lower())
        rows = json.loads((self.folder / "out/bench.json").read_text())
        self.assertEqual(result.returncode, 0 if all(row["met"] for row in rows) else 1)
        self.assertEqual(["MISSED" not in line for line in result.stdout.splitlines()], [row["met"] for row in rows])
        chart = self.folder / "out/bench.svg"
        texts = [text.text for text in ElementTree.parse(chart).iterfind("{*}text")] if chart.exists() else []
        return [row["measure"] for row in rows], texts, result.stderr

    def test_with_a_gpu_every_peer_compiles_three_times(self):
        measures, chart, notes = self.run_part("tenth", "90")
        peers = [measure.partition("against: ")[2] for measure in measures[:-1]]
        self.assertEqual(peers, ["the driver", "the driver, tuned", "whole modules, all cores"])
        self.assertEqual(chart[1::2], ["The driver", "The driver, tuned", "Whole modules, all cores", "kpack"])
        self.assertEqual(notes.count("Every tenth module, run"), 12)
        self.assertNotIn("no GPU", notes)

    def test_without_a_gpu_it_says_so_and_leaves_the_driver_out(self):
        measures, chart, notes = self.run_part("tenth", "none")
        self.assertEqual(measures[:-1], ["Every tenth module, against: whole modules, all cores"])
        self.assertEqual(chart[1::2], ["Whole modules, all cores", "kpack"])
        self.assertIn("no GPU", notes)

    def test_a_first_launch_is_timed_for_a_delta_too_where_the_gpu_has_an_a_variant(self):
        self.kpack("build", "-o", "k.kpk", "b.ptx")  # A warm-up needs every module to run on the GPU.
        with_variant, without = (self.run_part("gpu", arch)[0] for arch in ("90", "86"))
        self.assertEqual(set(with_variant) - set(without), {"Open to first launch of a delta, against a fatbin"})
        self.assertIn("Open to first launch with SASS, against a fatbin", without)
        self.assertIn("A launch under the adapter", without)


@needs_benchmarks
class Nvrtc(ProgramTest):
    def test_a_start_does_not_read_a_shared_header_again_for_each_program(self):
        with mock.patch.dict(os.environ, self.environment, clear=True):
            few, many = (nvrtc_scale.measure(count, self.folder, 1) for count in (2, 20))
        self.assertGreater(few.read_bytes, nvrtc_scale.HEADER_BYTES)
        self.assertLess(many.read_bytes - few.read_bytes, nvrtc_scale.HEADER_BYTES)


@needs_benchmarks
class Applications(AdapterTest):
    def setUp(self):
        super().setUp()
        library = self.library("libk.so", one=fatbin(ptx_image("a", "b", "c")))
        result = json.dumps({"first_token": 1, "logits": "same"})
        script = f"{SCRIPTED} init open={library} load=one kernel=a kernel=b && echo '{result}'"
        self.application = applications.from_command("app", "sh", "-c", script)
        variables = self.environment | {"CUDA_DISABLE_PTX_JIT": "0", "KPACK_LOG": "off"}
        patch = mock.patch.dict(os.environ, variables, clear=True)
        patch.start()
        self.addCleanup(patch.stop)

    def printing(self, words):
        """A program that gives what the shell makes of these words as its result."""
        return ["sh", "-c", f"""{SCRIPTED} init && echo '{{"first_token": 1, "logits": "'{words}'"}}'"""]

    def test_cold_starts_compile_with_and_without_a_profile_and_warm_ones_do_not(self):
        starts = applications.measure([self.application], self.folder, 2)["app"]
        self.assertEqual(
            {how: timing.compiled for how, timing in starts.items()},
            {"driver_cold": 0, "kpack_cold": 2, "kpack_profile": 2, "kpack_warm": 0},
        )

    def test_an_eager_start_compiles_the_whole_library(self):
        steps = f"{SCRIPTED} init use=0 open={self.folder}/libk.so load=one"
        program = ["sh", "-c", f"""{steps} && echo '{{"first_token": 1, "logits": "same"}}'"""]
        timing, warm_seconds = measure_eager(program, self.folder / "libk.so", self.folder)
        self.assertEqual((timing.compiled, warm_seconds > 0), (3, True))
        self.assertGreaterEqual(len(list(self.folder.glob("tmp*/v1/*/*.kpe"))), 3)  # What `kpack warm` has stored.

    def test_only_the_copy_is_preloaded(self):
        library = self.library("libk.so", wrapped=True, one=fatbin(ptx_image("a")))
        starts = retarget.measure_program(
            self.printing("$(echo $LD_PRELOAD | grep -c libk.so)"), library, self.folder, 1
        )[1]
        preloaded = {how: timing.logits for how, timing in starts.items()}
        self.assertEqual(preloaded, {"driver_warm": "0", "kpack_warm": "0", "copy": "1"})

    def test_guesses_are_compared_under_each_condition(self):
        os.environ["KPACK_GUESSES"] = "auto"
        results = applications.compare_guesses(
            applications.from_command("app", *self.printing("$KPACK_GUESSES")), self.folder, 1
        )
        settings = [{how: timing.logits for how, timing in pair.items()} for pair in results.values()]
        self.assertEqual(settings, [{"with": "auto", "without": "0"}] * 3)


class Targets(unittest.TestCase):
    def test_each_application_is_held_against_its_own_targets(self):
        def starts(driver, cold, profile):
            seconds = {"driver_cold": driver, "kpack_cold": cold, "kpack_profile": profile, "kpack_warm": 0.5}
            return {how: Timing(each, "same", 0, 1.5) for how, each in seconds.items()}

        rows = application_rows(
            {"llama.cpp, A": starts(60, 3, 1.5), "llama.cpp, B": starts(42, 3, 2), "XGBoost": starts(50, 7.5, 2.5)}
        )
        verdicts = [(row.value, row.met) for row in rows if "results" not in row.measure]
        self.assertEqual(
            verdicts, [(20, True), (40, True), (14, False), (1, True), (3, False), (1.25, False), (17, False)]
        )

    def test_a_lead_below_its_target_is_a_miss(self):
        seconds = {"driver": 36, "tuned": 9, "modules": 2, "kpack": 4}
        runs = {how: {"seconds": s, "least": s, "most": s, "cpu_seconds": s} for how, s in seconds.items()}
        self.assertEqual(
            [(row.value, row.met) for row in tenth_rows(runs)[:3]], [(9, True), (2.25, False), (0.5, False)]
        )

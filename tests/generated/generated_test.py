"""The generator of CUDA programs. `tools/dev generated` runs many more of them."""

from compare_runs import build_modules, compare_programs
from kpack_test import COMPILER, GpuTest, ProgramTest
from modules import POLLS
from programs import MODES, MODULES, make_program


class Generator(ProgramTest):
    def test_a_seed_gives_one_program_and_together_they_use_everything(self):
        programs = [make_program(seed) for seed in range(200)]
        self.assertEqual(programs, [make_program(seed) for seed in range(200)])
        words = {word for program in programs for step in program.steps for word in step.split(":")}
        expected = {
            "runtime",
            "library",
            "module",
            "graph",
            "attributes",
            "shared",
            "reset",
            "fill",
            "managed",
            "large",
        }
        self.assertLess(expected | {f"waiter_{poll}" for poll in POLLS}, words)
        self.assertEqual({program.mode for program in programs}, set(MODES))

    def test_a_module_compiles_to_its_kernels(self):
        module = next(module for module in MODULES if module.waiters and module.variables)
        build_modules([module], self.folder)
        for suffix in ("so", "fatbin"):
            names = {
                kernel["name"] for kernel in self.json("inspect", f"{module.name}.{suffix}", "--kernels")["kernels"]
            }
            self.assertEqual(names, {*module.kernels, *module.waiters, "releaser"})


class OnGpu(GpuTest):
    def test_generated_programs_do_the_same_under_kpack(self):
        if COMPILER == "driver":
            self.skipTest("this test forbids the driver to compile")
        outcome = compare_programs(first_seed=0, count=24, folder=self.folder)
        self.assertEqual((outcome.compared, outcome.differences), (24, []))

"""Code is loaded early enough that no load waits for a running kernel or lacks memory, and no earlier."""

import itertools
import random
import re
import subprocess

from adapter_fixture import SCRIPTED, AdapterTest
from kpack_test import IS_SANITIZED, TOOL, compiled_in
from waiting_fixture import HELD_UP, OUT_OF_MEMORY, module_of

EAGER = {"CUDA_MODULE_LOADING": "EAGER"}
DEFERRED = EAGER | {"KPACK_DEFER": "always"}
OLD_DRIVER = {"FAKE_CUDA_VERSION": "12000"}
NO_CACHE = {"KPACK_CACHE_DISABLE": "1"}
WITH_JIT = {"CUDA_DISABLE_PTX_JIT": "0"}


def run(kernel):
    return f"kernel={kernel}", "launch"


class LoadingTest(AdapterTest):
    def start(self, *modules, by="load"):
        """The last module is the selected one."""
        library = self.library("libk.so", **{f"m{i}": module for i, module in enumerate(modules)})
        return "init", "use=0", f"open={library}", *(f"{by}=m{i}" for i in range(len(modules)))

    def compiled_as_alone(self, *steps, env=None):
        """For steps that must pass alone and under kpack."""
        self.execute(SCRIPTED, *steps, env=(env or {}) | WITH_JIT)
        return self.compiled(*steps, env=NO_CACHE | (env or {}))


class Double(LoadingTest):
    def test_a_load_waits_for_a_running_kernel_and_needs_memory(self):
        start = self.start(module_of("large_reader"), module_of("waiter", "a"))
        for steps, status in (
            ((*run("waiter"), *run("a")), HELD_UP),
            ((*run("waiter"), "select=0", "variable=vlarge"), HELD_UP),
            ((*run("waiter"), "fake=release", *run("a")), 0),
            (("fake=fill_memory", "select=0", *run("large_reader")), OUT_OF_MEMORY),
        ):
            self.execute(SCRIPTED, *start, *steps, env=WITH_JIT, status=status)
            self.execute(SCRIPTED, *start, *steps, env=WITH_JIT | EAGER)


class Eager(LoadingTest):
    def test_everything_is_compiled_and_loaded_at_the_load(self):
        for by, variable in itertools.product(("load", "module"), ("CUDA_MODULE_LOADING", "CUDA_MODULE_DATA_LOADING")):
            steps = self.start(module_of("a", "b"), by=by)
            self.assertEqual(self.compiled(*steps, env=NO_CACHE | {variable: "EAGER"}), ["a", "b"])

    def test_a_kernel_may_wait_for_one_of_another_module_in_every_context(self):
        wait = (*run("unseen_waiter"), "select=0", *run("releaser"))
        for between in ((), ("reset=0", "use=0"), ("context",)):
            start = self.start(module_of("releaser", "a"), module_of("unseen_waiter", "b"))
            self.compiled_as_alone(*start, *between, *wait, env=EAGER)

    def test_the_user_may_waive_it(self):
        self.assertEqual(self.compiled(*self.start(module_of("a", "b")), *run("a"), env=DEFERRED), ["a"])


class Lazy(LoadingTest):
    def test_a_kernel_that_never_waits_costs_only_itself(self):
        start = self.start(module_of("a", "reader", "waiter"))
        self.assertEqual(self.compiled_as_alone(*start, *run("a")), ["a"])

    def test_variables_are_there_before_a_kernel_that_may_wait(self):
        for by in ("load", "module"):
            start = self.start(module_of("handshake_waiter", "reader", "unused"), by=by)
            compiled = self.compiled_as_alone(*start, *run("handshake_waiter"), "variable=vsmall")
            self.assertNotIn("unused", compiled)

    def test_so_are_those_of_every_other_module_in_use(self):
        start = self.start(module_of("a", "reader"), module_of("large_reader", "b"), module_of("handshake_waiter", "c"))
        steps = ("select=0", *run("a"), "select=2", *run("handshake_waiter"), "select=0", "variable=vsmall")
        self.assertNotIn("large_reader", self.compiled_as_alone(*start, *steps))

    def test_beside_a_kernel_that_waits_for_others_any_kernel_may_be_looked_at(self):
        start = self.start(module_of("waiter", "a"))
        self.compiled_as_alone(*start, *run("waiter"), "kernel=a", "function", "shared=1024")

    def test_large_variables_come_with_the_first_kernel(self):
        for by in ("load", "module"):
            start = self.start(module_of("a", "large_reader", "unused"), by=by)
            compiled = self.compiled_as_alone(*start, *run("a"), "fake=fill_memory", *run("large_reader"))
            self.assertEqual(compiled, ["a", "large_reader"])


class OnlyEager(LoadingTest):
    """A runtime or driver that loads all code at once, although nobody has asked for that."""

    def old_library(self, *modules):
        listed = [(module_of(*kernels, isa=(7, 2)), " ".join(kernels)) for kernels in modules]
        return f"open={self.registering_library('libold.so', *listed)}"

    def launches(self, *kernels):
        return [f"call=old_launch:{kernel}" for kernel in kernels]

    def test_an_old_driver_is_deferred_until_a_kernel_waits_for_others(self):
        self.environment |= WITH_JIT | {"KPACK_COMPILER": "driver"}
        start = self.start(module_of("releaser"), module_of("waiter", "a", "b"))
        self.assertEqual(self.compiled_as_alone(*start, *run("a"), env=OLD_DRIVER), ["a"])
        self.compiled_as_alone(*start, *run("waiter"), "select=0", *run("releaser"), env=OLD_DRIVER)

    def test_the_rest_of_the_module_is_loaded_before_a_kernel_that_may_wait(self):
        library = self.old_library(("handshake_waiter", "releaser"), ("unused",))
        compiled = self.compiled_as_alone(library, *self.launches("handshake_waiter", "releaser"))
        self.assertEqual(compiled, ["handshake_waiter", "releaser"])

    def test_every_module_is_loaded_before_a_kernel_that_waits_for_others(self):
        self.compiled_as_alone(
            self.old_library(("waiter", "a"), ("releaser", "b")), *self.launches("waiter", "releaser")
        )

    def test_what_the_program_is_known_to_use_is_loaded_too(self):
        library = self.old_library(("handshake_waiter", "a"), ("releaser", "b"))
        steps = (library, *self.launches("handshake_waiter", "releaser"))
        self.run_steps(*steps, env=NO_CACHE, flags=("--profile", self.write("p", "releaser")))
        self.run_steps(library, *self.launches("releaser"))
        self.run_steps(*steps)

    def test_what_was_only_loaded_ahead_does_not_count_as_used(self):
        library = self.old_library(("handshake_waiter", "a"), ("locker", "b"))
        first, second = (self.launches(name) for name in ("handshake_waiter", "locker"))
        self.run_steps(library, *second, env=NO_CACHE, flags=("--record", "p"))
        self.assertIn("[ahead] b @ libold.so#2\n", (self.folder / "p").read_text())
        self.run_steps(library, *first, env=NO_CACHE, flags=("--profile", "p", "--record", "again"))
        self.assertEqual(re.findall(r"(\w+) @ libold.so#2", (self.folder / "again").read_text()), ["locker"])

    def test_a_load_that_is_held_up_says_why_and_the_next_start_loads_it_ahead(self):
        library = self.old_library(("handshake_waiter", "a"), ("releaser", "b"))
        steps = (library, *self.launches("handshake_waiter", "releaser"))
        log = self.run_steps(*steps, env={"FAKE_CUDA_PATIENCE": "8"}, status=HELD_UP)
        self.assertRegex(log, "warning: loading releaser of libold.so#2 .* waits for the kernels that are running")
        self.run_steps(*steps)


class RandomSteps(LoadingTest):
    KERNELS = (("a", "waiter", "reader"), ("b", "releaser", "large_reader"), ("c", "d"))
    VARIABLES = ("vsmall", "vlarge", None)

    def steps(self, chance):
        steps = []
        for _ in range(chance.randint(3, 9)):
            number = chance.randrange(3)
            kernel = f"kernel={chance.choice(self.KERNELS[number])}"
            variable = self.VARIABLES[number]
            uses = [(kernel, "launch"), (kernel, "function"), (kernel, "shared=1024"), ("fake=fill_memory",)]
            uses += [(f"variable={variable}",) if variable else ("fake=release",), ("select=0", *run("waiter"))]
            steps += [f"select={number}", *chance.choices(uses, [6, 2, 1, 1, 3, 3])[0]]
        return steps

    def test_whatever_passes_alone_passes_under_kpack(self):
        modules = [module_of(*kernels) for kernels in self.KERNELS]
        starts = [self.start(*modules, by=by) for by in ("load", "module")]
        passed = 0
        count = 30 if IS_SANITIZED else 150
        for seed in range(count):
            chance = random.Random(seed)
            command = [str(SCRIPTED), *chance.choice(starts), *self.steps(chance)]
            env = self.environment | chance.choice([{}, {}, EAGER, DEFERRED])
            if subprocess.run(command, env=env | WITH_JIT, check=False).returncode == 0:
                served = subprocess.run([TOOL, "run", "--", *command], env=env, capture_output=True, check=False)
                self.assertEqual(served.returncode, 0, f"seed {seed}: {command}")
                passed += 1
        self.assertGreater(passed, count // 3)


class Attributes(LoadingTest):
    def test_a_deferred_handle_refuses_the_shared_size_that_the_driver_does(self):
        text = (
            ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry big(.param .u64 out)\n{\n.reg .b32 %r;\n"
            ".shared .align 4 .b8 tile[100000];\nmov.u32 %r, %tid.x;\nst.volatile.shared.u32 [tile], %r;\nret;\n}\n"
        )
        start = (*self.start(text.encode() + b"\0"), "kernel=big")
        for env in (WITH_JIT, DEFERRED):
            self.run_steps(*start, "shared=160000", env=env, status=1)
            self.assertLessEqual(set(compiled_in(self.run_steps(*start, "shared=100000", "launch", env=env))), {"big"})

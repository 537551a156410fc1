"""Writes programs from a seed, as steps for runner_main.cpp.

    open:MODULE:FRONT            through the runtime, as a library, or as a module of the context
    launch:MODULE:KERNEL:VALUE   graph:MODULE:KERNEL...          results
    get:MODULE:VARIABLE          set:MODULE:VARIABLE:VALUE
    attributes:MODULE:KERNEL     shared:MODULE:KERNEL:BYTES      asks for dynamic shared memory, maybe too much
    wait:MODULE:KERNEL           starts a waiter; `release` frees it from the host, and `join` says if it was in time
    reset                        of the device
    fill                         takes all device memory but 16 MiB

While a waiter runs or memory is full, a program mostly keeps to what CUDA's loading mode lets it count on. Now and then
it does not, and the run without kpack decides whether the driver allows that.
"""

import random
from dataclasses import dataclass, field

from modules import make_module

MODULES = [make_module(seed) for seed in range(48)]
MODES = {
    "lazy": {"CUDA_MODULE_LOADING": "LAZY"},
    "eager": {"CUDA_MODULE_LOADING": "EAGER"},
    "eager data": {"CUDA_MODULE_LOADING": "LAZY", "CUDA_MODULE_DATA_LOADING": "EAGER"},
    # What kpack does for a runtime that knows only eager loading.
    "deferred": {"CUDA_MODULE_LOADING": "EAGER", "KPACK_DEFER": "always"},
}


@dataclass
class Program:
    seed: int
    mode: str
    modules: list
    steps: list = field(default_factory=list)

    @property
    def environment(self):
        return MODES[self.mode]

    @property
    def fills_memory(self):
        return "fill" in self.steps


class Writer:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        mode = self.chance.choices(list(MODES), [5, 3, 1, 2])[0]
        self.program = Program(seed, mode, self.chance.sample(MODULES, self.chance.randint(1, 3)))
        self.is_eager = self.program.environment["CUDA_MODULE_LOADING"] == "EAGER"
        self.fronts = {
            module.name: self.chance.choice(["runtime", "runtime", "library", "module"])
            for module in self.program.modules
        }
        self.launched = set()  # Of (module's name, kernel), since the last reset.

    def add(self, *words):
        self.program.steps.append(":".join(map(str, words)))

    def launch(self, module, kernel, value):
        self.add("launch", module.name, kernel, value)
        self.launched.add((module.name, kernel))

    def use_variable(self, module):
        variable = self.chance.choice(module.variables or ["missing"])
        if self.chance.random() < 0.5:
            self.add("set", module.name, variable, self.chance.randint(1, 99))
        else:
            self.add("get", module.name, variable)

    def use_kernel(self, module, kernels):
        kernel = self.chance.choice(kernels)
        kind = self.chance.choices(["launch", "graph", "attributes", "shared"], [5, 1, 1, 1])[0]
        if kind == "launch":
            self.launch(module, kernel, self.chance.randint(1, 99))
        elif kind == "graph":
            self.add("graph", module.name, kernel, self.chance.choice(kernels))
        elif kind == "attributes":
            self.add("attributes", module.name, kernel)
        else:
            self.add("shared", module.name, kernel, self.chance.choice([1024, 64 << 10, 200 << 10, 1 << 20]))

    def any_step(self):
        module = self.chance.choice(self.program.modules)
        if self.chance.random() < 0.3:
            self.use_variable(module)
        else:
            self.use_kernel(module, module.kernels)

    def loaded_step(self, modules):
        """A step that needs nothing to be loaded, without kpack."""
        used = {name for name, _ in self.launched}
        module = self.chance.choice([module for module in modules if self.is_eager or module.name in used])
        kernels = [kernel for kernel in module.kernels if self.is_eager or (module.name, kernel) in self.launched]
        if kernels and self.chance.random() < 0.6:
            self.use_kernel(module, kernels)
        else:
            self.use_variable(module)

    def wait(self):
        module = self.chance.choice(self.program.modules)
        if not module.waiters:
            return
        waiter = self.chance.choice(sorted(module.waiters))
        poll = module.waiters[waiter]
        # docs/caveats.md: beside a handshake, kpack does not load all that the driver would have.
        is_handshake = poll == "handshake"
        near = [module] if is_handshake and self.program.mode == "deferred" else self.program.modules
        releasing = module if poll == "gate" else self.chance.choice(near)
        is_released_by_kernel = self.chance.random() < 0.5
        if is_released_by_kernel and not self.is_eager:
            self.launch(releasing, "releaser", 0)
        if poll == "gate" and (module.name, waiter) in self.launched:
            self.add("set", module.name, "gate", 0)
        self.add("wait", module.name, waiter)
        self.launched.add((module.name, waiter))
        for _ in range(self.chance.randint(0, 3)):
            if not is_handshake and self.chance.random() < 0.15:
                self.any_step()
            else:
                self.loaded_step(near)
        if is_released_by_kernel:
            self.launch(releasing, "releaser", 1)
        elif poll == "gate":
            self.add("set", module.name, "gate", 1)
        else:
            self.add("release")
        self.add("join")

    def reset(self):
        self.add("results")
        self.add("reset")
        self.launched.clear()
        for name, front in self.fronts.items():
            if front == "module":
                self.add("open", name, front)

    def fill(self):
        module = self.chance.choice(self.program.modules)
        self.launch(module, module.kernels[0], 1)
        self.add("fill")
        self.launch(module, module.kernels[-1], 2)
        for _ in range(4):
            self.loaded_step(self.program.modules)

    def write(self):
        for name, front in self.fronts.items():
            self.add("open", name, front)
        for _ in range(self.chance.randint(3, 10)):
            self.chance.choices([self.any_step, self.wait, self.reset], [20, 10, 1])[0]()
        if self.chance.random() < 0.05:
            self.fill()
        self.add("results")
        return self.program


def make_program(seed):
    return Writer(seed).write()

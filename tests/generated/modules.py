"""Writes CUDA modules from a seed: some variables, kernels that use them, and kernels that wait."""

import random
from dataclasses import dataclass

PRELUDE = """#include <cstring>
#include "board.h"
#define KERNEL(name) extern "C" __global__ void name(Board* board, int* flag, int slot, int value)
static __device__ __forceinline__ long long now() {
  long long nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}
static __device__ __forceinline__ int acquire(int* address) {
  int loaded;
  asm volatile("ld.acquire.gpu.s32 %0, [%1];" : "=r"(loaded) : "l"(address) : "memory");
  return loaded;
}
static __device__ __noinline__ int peek(int* address) { return *(volatile int*)address; }
static __device__ __noinline__ int mix(int value) { return value * 31 + 7; }
"""

# A variable's declaration, and the expressions that use it. The host may read and write HOST_VARIABLES.
VARIABLES = {
    "counter": ("__device__ int counter = 5;", ["counter", "(counter += value)"]),
    "setting": ("__constant__ int setting[8] = {2, 3, 5};", ["setting[0]", "setting[value % 8]"]),
    "managed": ("__managed__ int managed = 11;", ["managed", "(managed += value)"]),
    "large": ("__device__ int large[12 << 20];", ["large[0]", "(large[value % 2 << 20] += value)"]),
    "table": ("__device__ const int table[4] = {9, 8, 7, 6};", ["table[value % 4]"]),
    "pointer": ("__device__ int target = 4;\n__device__ int* pointer = &target;", ["(*pointer += 1)", "target"]),
    "callback": ("__device__ int (*callback)(int) = mix;", ["callback(value)"]),
    "tile": ("__shared__ volatile int tile[256];", ["(tile[value % 256] = value, tile[value % 256])"]),
}
HOST_VARIABLES = ("counter", "setting", "managed", "large")
PLAIN_EXPRESSIONS = ["value * 3", "mix(value)", "slot + value"]
BODIES = [
    "",
    "__shared__ volatile int own[{size}];\n  own[value] = value;\n  value += own[value];",
    "volatile int stack[24];\n  stack[value % 24] = slot;\n  value += stack[value % 24];",
]

# How a waiter polls. One that also writes what it polls looks to a scanner like a kernel that only waits for itself.
POLLS = {
    "volatile": "*(volatile int*)flag",
    "acquire": "acquire(flag)",
    "atomic": "atomicAdd(flag, 0)",
    "callee": "peek(flag)",
    "gate": "*(volatile int*)&gate",
    "handshake": "atomicExch(flag, 0)",
}


@dataclass
class Module:
    name: str
    source: str
    variables: list  # Those that the host may read and write.
    kernels: list
    waiters: dict  # A key of POLLS for each waiter's name.


def kernel(name, body):
    return f"KERNEL({name}) {{\n  if (threadIdx.x != 0) return;\n  {body}\n}}\n"


def waiter(name, poll):
    return kernel(
        name,
        "*(volatile int*)&board->started = 1;\n  __threadfence_system();\n"
        "  const long long end = now() + value * 1000000LL;\n  int seen = 0;\n"
        f"  while (seen == 0 && now() < end) seen = {POLLS[poll]};\n  board->seen = seen;",
    )


def make_module(seed):
    chance = random.Random(seed)
    variables = chance.sample(sorted(VARIABLES), chance.randint(0, 4))
    expressions = PLAIN_EXPRESSIONS + [use for name in variables for use in VARIABLES[name][1]]
    waiters = {f"waiter_{poll}": poll for poll in chance.sample(sorted(POLLS), chance.randint(0, 2))}
    kernels = [f"work_{number}" for number in range(chance.randint(2, 5))]

    parts = [PRELUDE, *(VARIABLES[name][0] + "\n" for name in variables)]
    for name in kernels:
        body = chance.choice(BODIES).format(size=chance.choice([512, 10000]))
        uses = "".join(f"  sum += {use};\n" for use in chance.sample(expressions, 2))
        parts.append(kernel(name, f"{body}\n  int sum = 0;\n{uses}  board->results[slot] = sum;"))
    symbols = [*kernels, *waiters, "releaser"]
    opens_gate = ""
    if "gate" in waiters.values():
        parts.append("__device__ int gate;\n")
        opens_gate = "\n  *(volatile int*)&gate = 1;"
        symbols.append("gate")
    parts += [waiter(name, poll) for name, poll in waiters.items()]
    parts.append(kernel("releaser", f"if (value == 0) return;\n  *(volatile int*)flag = 1;{opens_gate}"))

    for_host = [name for name in variables if name in HOST_VARIABLES]
    finds = "".join(f'  if (!strcmp(name, "{name}")) return (const void*)&{name};\n' for name in symbols + for_host)
    parts.append(f'extern "C" const void* find_symbol(const char* name) {{\n{finds}  return name;\n}}\n')
    return Module(f"module_{seed}", "".join(parts), for_host, kernels, waiters)

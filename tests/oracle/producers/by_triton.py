"""Prints the PTX of a Triton kernel with a reduction and a print."""

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget


@triton.jit
def softmax(values, size: tl.constexpr):
    places = values + tl.arange(0, size)
    powers = tl.exp(tl.load(places))
    tl.device_print("powers", powers)
    tl.store(places, powers / tl.sum(powers))


source = triton.compiler.ASTSource(softmax, {"values": "*fp32", "size": "constexpr"}, {"size": 256})
print(triton.compile(source, target=GPUTarget("cuda", 80, 32)).asm["ptx"])

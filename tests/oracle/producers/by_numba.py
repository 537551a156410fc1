"""Prints the PTX of a Numba kernel with constant and shared arrays, a string and a call. The argument is 1 for line
information."""

import sys

import numpy as np
from numba import cuda, float32

TABLE = np.arange(8, dtype=np.float32)


def kernel(values):
    tile = cuda.shared.array(32, float32)
    tile[cuda.threadIdx.x] = cuda.const.array_like(TABLE)[cuda.threadIdx.x % 8]
    cuda.syncthreads()
    values[cuda.grid(1)] = tile[31 - cuda.threadIdx.x] ** values[0]
    print("value", values[0])


print(cuda.compile_ptx(kernel, (float32[::1],), cc=(8, 0), lineinfo=sys.argv[1] == "1")[0])

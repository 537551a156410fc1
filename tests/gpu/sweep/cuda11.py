"""Uses one stock library of CUDA 11 through its C API, and prints a digest of each result: cuda11.py NAME."""

import ctypes
import hashlib
import sys
from ctypes import byref, c_float, c_size_t, c_void_p

import numpy as np

RANDOM = np.random.RandomState(0)


class Library:
    def __init__(self, file):
        self.library = ctypes.CDLL(file)

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.library, name)(*arguments)
            assert result == 0, f"{name} returned {result}"

        return call


def to_device(array):
    address, cuda = c_void_p(), Library("libcuda.so.1")
    cuda.cuMemAlloc_v2(byref(address), c_size_t(array.nbytes))
    cuda.cuMemcpyHtoD_v2(address, array.ctypes, c_size_t(array.nbytes))
    return address


def show(name, address, expected, tolerance=None):
    result = np.empty_like(expected, order="C")
    Library("libcuda.so.1").cuMemcpyDtoH_v2(result.ctypes, address, c_size_t(result.nbytes))
    assert tolerance is None or np.allclose(result, expected, atol=tolerance), name
    print(name, hashlib.sha256(result.tobytes()).hexdigest()[:16])


def make_context():
    context, cuda = c_void_p(), Library("libcuda.so.1")
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxSetCurrent(context)


def curand():
    library, numbers = Library("libcurand.so.10"), np.zeros(1 << 16, "f4")
    for kind in (101, 121, 141, 161, 201):
        generator, address = c_void_p(), to_device(numbers)
        library.curandCreateGenerator(byref(generator), kind)
        library.curandGenerateNormal(generator, address, c_size_t(numbers.size), c_float(0), c_float(1))
        show(f"generator {kind}", address, numbers)


def cublas():
    library, handle = Library("libcublas.so.11"), c_void_p()
    library.cublasCreate_v2(byref(handle))
    for size in (16, 512):
        a = RANDOM.randn(size, size).astype("f4")
        given, product = to_device(a), to_device(a)
        factors = (byref(c_float(1)), given, size, given, size, byref(c_float(0)))
        library.cublasSgemm_v2(handle, 0, 0, size, size, size, *factors, product, size)
        show(f"sgemm {size}", product, a @ a, 1e-2)


def cufft():
    library = Library("libcufft.so.10")
    for size in (60, 2048):
        plan, a = ctypes.c_int(), RANDOM.randn(size, size).astype("f4")
        expected = np.fft.rfft2(a).astype("c8")
        spectrum = to_device(np.zeros_like(expected))
        library.cufftPlan2d(byref(plan), size, size, 0x2A)
        library.cufftExecR2C(plan, to_device(a), spectrum)
        show(f"r2c {size}", spectrum, expected, 0.1)


make_context()
globals()[sys.argv[1]]()

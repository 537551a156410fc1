"""The sweep's Python programs. `workloads.py NAME` runs one, and prints a name and a hash for each result."""

import hashlib
import sys

import numpy as np

RANDOM = np.random.default_rng(1)


def noise(*shape, dtype="float32"):
    return RANDOM.standard_normal(shape).astype(dtype)


def tensor(*shape):
    import torch

    return torch.from_numpy(noise(*shape)).cuda()


def cublas():
    import cupy

    for dtype in ("float16", "float32", "float64", "complex64"):
        a, batch = cupy.asarray(noise(300, 300, dtype=dtype)), cupy.asarray(noise(8, 64, 64, dtype=dtype))
        yield f"gemm_{dtype}", a @ a
        yield f"gemv_{dtype}", a @ a[0]
        yield f"batched_{dtype}", batch @ batch


def cublaslt():
    import torch

    torch.backends.cuda.preferred_blas_library("cublaslt")
    a, bias = tensor(256, 256), tensor(256)
    for dtype in (torch.float16, torch.bfloat16, torch.float32):
        yield f"linear_{dtype}", torch.nn.functional.linear(a.to(dtype), a.to(dtype), bias.to(dtype)).float()
    whole = (a * 20).to(torch.int8)
    yield "int8", torch._int_mm(whole, whole.T)


def cusolver():
    import cupy

    for dtype in ("float32", "float64"):
        a = cupy.asarray(noise(200, 200, dtype=dtype))
        definite = a @ a.T + cupy.eye(200, dtype=dtype)
        yield f"solve_{dtype}", cupy.linalg.solve(a, a.T)
        yield f"cholesky_{dtype}", cupy.linalg.cholesky(definite)
        yield f"qr_{dtype}", cupy.linalg.qr(a)[1]
        yield f"svd_{dtype}", cupy.linalg.svd(a)[1]
        yield f"eigh_{dtype}", cupy.linalg.eigh(definite)[1]


def cusparse():
    import cupy
    from cupyx.scipy import sparse

    # Small whole numbers, whose sums are exact in whatever order cuSPARSE adds them.
    dense = cupy.asarray(np.round(noise(400, 400)) * (noise(400, 400) > 1.5))
    matrix = sparse.csr_matrix(dense)
    yield "spmv", matrix @ dense[0]
    yield "spmm", matrix @ dense
    yield "spgemm", (matrix @ matrix).toarray()
    yield "transpose", matrix.tocsc().indices


def curand():
    import cupy
    from cupy_backends.cuda.libs import curand

    for name in ("XORWOW", "MRG32K3A", "MTGP32", "PHILOX4_32_10"):
        state = cupy.random.RandomState(7, getattr(curand, f"CURAND_RNG_PSEUDO_{name}"))
        yield f"uniform_{name}", state.random_sample(10000)
        yield f"normal_{name}", state.standard_normal(10000, dtype="float32")


def cudnn():
    import torch

    assert torch.backends.cudnn.is_available()
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(1)
    for dtype in (torch.float32, torch.float16):
        layers = torch.nn.Sequential(torch.nn.Conv2d(16, 32, 3), torch.nn.BatchNorm2d(32)).to("cuda", dtype)
        images = layers(tensor(4, 16, 40, 40).to(dtype))
        images.sin().sum().backward()
        yield f"convolution_{dtype}", images
        yield f"gradient_{dtype}", layers[0].weight.grad
    yield "lstm", torch.nn.LSTM(32, 32).cuda()(tensor(10, 4, 32))[0]


def nccl():
    import torch
    import torch.distributed as group

    group.init_process_group("nccl", store=group.HashStore(), rank=0, world_size=1)
    values = tensor(100000)
    # With one rank, only a reduction that scales its input needs a kernel.
    group.all_reduce(values, op=group._make_nccl_premul_sum(2.7))
    yield "all_reduce", values
    gathered = torch.empty_like(values)
    group.all_gather_into_tensor(gathered, values)
    yield "all_gather", gathered
    group.destroy_process_group()


def pytorch():
    import torch

    a = tensor(512, 512)
    yield "softmax", torch.softmax(a, 1)
    yield "sort", a.sort().values
    yield "jiterator", torch.special.erfcx(a)
    yield "fft", torch.fft.fft(a)
    yield "rfft2", torch.fft.rfft2(tensor(2048, 2048))
    yield "fftn_prime", torch.fft.fftn(tensor(17, 31, 43).double())
    heads = tensor(2, 4, 128, 64).half()
    yield "attention", torch.nn.functional.scaled_dot_product_attention(heads, heads, heads)
    yield "compiled", torch.compile(lambda x: torch.nn.functional.gelu(x @ x).tanh() * 2.7)(a)


def cupy():
    import cupy

    a = cupy.asarray(noise(512, 512))
    code = 'extern "C" __global__ void scale(float* x) { x[threadIdx.x] *= 2.7f; }'
    cupy.RawKernel(code, "scale")((1,), (512,), (a,))
    yield "raw_kernel", a
    yield "sort", cupy.sort(a)
    yield "sum", cupy.sin(a).sum(0)
    yield "fft", cupy.fft.fft(a)
    yield "rfft2", cupy.fft.rfft2(cupy.asarray(noise(2048, 2048)))


def jax():
    import jax
    import jax.numpy as jnp

    assert jax.default_backend() == "gpu"
    a = jnp.asarray(noise(256, 256))
    yield "fused", jax.jit(lambda x: jnp.tanh(x @ x) * 2.7)(a)
    yield "gradient", jax.grad(lambda x: jax.nn.logsumexp(x * x))(a)
    yield "sort", jnp.sort(a)
    yield "solve", jnp.linalg.solve(a, a.T)
    yield "rfft2", jnp.fft.rfft2(jnp.asarray(noise(2048, 2048)))
    yield "random", jax.random.normal(jax.random.key(1), (1000,))


def on_host(result):
    if hasattr(result, "detach"):
        return result.detach().cpu().numpy()
    return result.get() if hasattr(result, "get") else np.asarray(result)


if __name__ == "__main__":
    for name, result in globals()[sys.argv[1]]():
        print(name, hashlib.sha256(on_host(result).tobytes()).hexdigest()[:16])

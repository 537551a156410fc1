"""kpack.enable() and other libraries' arguments, on a real GPU."""

import importlib.util
import json
import os
import sys

from kpack_test import BUILD, NVCC, SOURCE, GpuTest, compiled_in

NO_JIT = {"CUDA_DISABLE_PTX_JIT": "1"}
KERNELS = """
__global__ void cube(float* x) { x[threadIdx.x] *= x[threadIdx.x] * x[threadIdx.x]; }
__global__ void never_launched(float* x) { *x = 0; }
void launch_cube(float* x, int count) { cube<<<1, count>>>(x); }
"""
BINDING = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>
void launch_cube(float* x, int count);
TORCH_LIBRARY(extension, library) {
  library.def("cube", [](at::Tensor x) { launch_cube(x.data_ptr<float>(), x.numel()); });
}
"""
TORCH = """
import kpack, torch
torch.ops.load_library("./extension.so")
kpack.enable()
x = torch.arange(4.0, device="cuda")
torch.ops.extension.cube(x)
print((x + torch.eye(4, device="cuda") @ x).tolist())
"""
CUPY = """
import cupy, kpack
kpack.enable()
module = cupy.RawModule(path="k.ptx")
out = cupy.zeros(1, "u4") + 9
module.get_function("second")((1,), (1,), (out,))
print(out.tolist(), cupy.fft.fft(cupy.ones(4)).real.tolist())
"""
ARGUMENTS = """
import sys, types, cupy, kpack, torch
saxpy = kpack.open(sys.argv[1]).kernel("saxpy")
x, y, stream = torch.arange(4.0, device="cuda"), cupy.ones(6, "f4"), torch.cuda.Stream()
torch.cuda.synchronize()
only_dlpack = types.SimpleNamespace(__dlpack__=y[2:].__dlpack__, __dlpack_device__=y.__dlpack_device__)
protocol = types.SimpleNamespace(__cuda_stream__=lambda: (0, stream.cuda_stream))
saxpy((1,), (4,), (2, torch.utils.dlpack.to_dlpack(x), only_dlpack), stream=protocol)
saxpy(1, 2, 1, y[4:].data, y.data, stream=stream)
stream.synchronize()
cells = cupy.zeros(4, "i4")
kpack.open_code(open(sys.argv[2], "rb").read()).kernel("read_neighbour")(4, 1, cells, cluster=2)
table = kpack.open_code(".version 8.0\\n.target sm_80\\n.address_size 64\\n.global .u32 t[2] = {7, 8};").variable("t")
print(y.tolist(), cells.tolist(), cupy.asarray(table.view(cupy.uint32)).tolist())
"""
# Each library fills an array slowly, on a stream of its own, and reads the kernel's result straight afterwards.
STREAMS = """
import os, sys, types
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import cupy, jax, kpack, torch
saxpy = kpack.open(sys.argv[1]).kernel("saxpy")
code = 'extern "C" __global__ void late(float* x) { long long t = clock64(); while (clock64() - t < 4e8) {} x[0] = 1; }'
late, side, other = cupy.RawKernel(code, "late"), *(cupy.cuda.Stream(non_blocking=True) for _ in range(2))
def zeros():
    made = cupy.zeros(1, "f4")
    cupy.cuda.Device().synchronize()
    return made
def named(array, stream):
    return types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__ | {"stream": stream.ptr})
saxpy(1, 1, 2, zeros(), zeros())

x, y = zeros(), zeros()
late((1,), (1,), (x,), stream=side)
saxpy(1, 1, 2, named(x, side), named(y, other))
results = [y.get(stream=other)[0]]

y = zeros()
with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.zeros(1, device="cuda")
    torch.cuda._sleep(400_000_000)
    x += 1
    saxpy(1, 1, 2, y, x)
    saxpy(1, 1, 2, x, y)
results.append(y.get()[0])

slow = jax.jit(lambda a: jax.lax.fori_loop(0, 100, lambda _, b: b @ a, a)[0, :1] * 4096)
ones = jax.numpy.full((4096, 4096), 1 / 4096)
slow(ones * 0).block_until_ready()
y = zeros()
saxpy(1, 1, 2, slow(ones), y, stream=side)
results.append(y.get(stream=side)[0])
print(*(round(float(result)) for result in results))
"""


class Python(GpuTest):
    def python(self, packages, script, *arguments, env=None, **options):
        for package in packages:
            if importlib.util.find_spec(package) is None:
                self.skipTest(f"this test needs the Python package {package}")
        checkout = {"PYTHONPATH": str(SOURCE / "python"), "KPACK_ROOT": str(BUILD)}
        place = {"PYTHONPATH": os.environ["TEST_WHEEL"]} if "TEST_WHEEL" in os.environ else checkout
        env = place | {"KPACK_LOG": "info", "KPACK_GUESSES": "0"} | (env or {})
        return self.execute(sys.executable, "-B", "-c", script, *arguments, env=env, **options)

    def test_a_launch_waits_for_each_librarys_pending_work(self):
        self.assertEqual(self.python(["cupy", "jax", "torch"], STREAMS, BUILD / "examples/saxpy.kpk").stdout, "2 2 2\n")

    def test_enable_serves_a_pytorch_extension_that_has_only_ptx(self):
        torch = self.python(
            ["torch"], "import importlib.util as u; print(u.find_spec('torch').origin[:-12], end='')"
        ).stdout
        flags = (
            "-std=c++20",
            "-shared",
            "-Xcompiler=-fPIC",
            "-gencode=arch=compute_75,code=compute_75",
            f"-I{torch}/include",
        )
        links = (f"-L{BUILD / 'tests/cudart'}", f"-L{torch}/lib", "-lc10", "-ltorch_cpu")
        self.execute(
            NVCC, *flags, "-o", "extension.so", self.write("k.cu", KERNELS), self.write("b.cpp", BINDING), *links
        )
        run = self.python(["torch"], TORCH, env=NO_JIT)
        self.assertEqual((run.stdout, compiled_in(run.stderr)), ("[0.0, 2.0, 16.0, 54.0]\n", ["cube"]))

    def test_enable_serves_cupy(self):
        self.write_ptx("k.ptx", "first", "second")
        run = self.python(["cupy"], CUPY)
        self.assertEqual(run.stdout, "[0] [4.0, 0.0, 0.0, 0.0]\n")
        self.assertIn("second", compiled_in(run.stderr))

    def test_enable_serves_tensorflow(self):
        if "TEST_TENSORFLOW" not in os.environ:
            self.skipTest("TEST_TENSORFLOW does not name a folder with TensorFlow")
        folder = os.environ["TEST_TENSORFLOW"]
        search = ":".join(
            (*(f"{folder}/{part}" for part in ("2.15", "runtime/12.2", "stubs")), os.environ.get("LD_LIBRARY_PATH", ""))
        )
        pipeline = f"import runpy; runpy.run_path('{folder}/pipeline.py', run_name='__main__')"
        env = {
            "LD_LIBRARY_PATH": search,
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={os.path.dirname(NVCC)}/..",
        }
        library = f"{folder}/2.15/libtensorflow_cc.so.2"
        enabled = self.python(["numpy"], "import kpack; kpack.enable(); " + pipeline, library, env=env | NO_JIT)
        launched = self.kpack("run", "--", sys.executable, "-c", pipeline, library, env=env | NO_JIT)
        self.assertEqual(json.loads(enabled.stdout)["logits"], json.loads(launched.stdout)["logits"])
        self.assertGreater(len(compiled_in(enabled.stderr)), 10)

    def test_enable_says_that_it_is_too_late_once_pytorch_has_looked_for_a_gpu(self):
        run = self.python(["torch"], "import kpack, torch; torch.cuda.is_available(); kpack.enable()", status=1)
        self.assertIn("too late", run.stderr)

    def test_dlpack_streams_clusters_and_variables(self):
        run = self.python(["torch", "cupy"], ARGUMENTS, BUILD / "examples/saxpy.kpk", BUILD / "tests/hopper.fatbin")
        self.assertEqual(run.stdout, "[6.0, 8.0, 1.0, 3.0, 5.0, 7.0] [1, 0, 3, 2] [7, 8]\n")

"""Launches a packed kernel on CuPy arrays and on PyTorch tensors. Usage: saxpy.py build/examples/saxpy.kpk"""

import sys

import cupy
import kpack
import torch
from tqdm import tqdm

package = kpack.open(sys.argv[1])
with tqdm(unit="unit") as bar:
    package.warm_up(kpack.show_in(bar))
saxpy = package.kernel("saxpy")

x, y = cupy.arange(4, dtype="float32"), cupy.ones(4, dtype="float32")
with cupy.cuda.Stream():
    cupy.cuda.Device().synchronize()
    saxpy(1, 4, 2, x, y)  # On CuPy's current stream. The 2 becomes a float.
    print("CuPy:", y.tolist())

stream = torch.cuda.Stream()
a, b = torch.arange(4.0, device="cuda"), torch.ones(4, device="cuda")
stream.wait_stream(torch.cuda.current_stream())
saxpy(1, 4, 0.5, a, b, stream=stream)
stream.synchronize()
print("PyTorch:", b.tolist())
print(saxpy.info.registers, "registers")

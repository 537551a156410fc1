"""What a launch has to know of other libraries' arrays and streams."""

import ctypes
import re
import sys
from dataclasses import dataclass
from typing import Any

from . import _dlpack, _driver


@dataclass(frozen=True)
class Array:
    address: int
    element: str = ""
    """As in "float32" or "bfloat16". Empty if it is not known."""
    device: int | None = None
    """None if the array does not say, or if every GPU can reach it."""
    stream: int | None = None
    """On which its library may still be using it, and expects to see what the kernel writes."""
    owner: object = None
    """What must live until the launch."""


def _is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _interface(value: Any) -> dict[str, Any] | None:
    try:
        return getattr(value, "__cuda_array_interface__", None)
    except (RuntimeError, TypeError):
        # It cannot describe every element type, and DLPack can.
        if hasattr(value, "__dlpack__"):
            return None
        raise


def _element_of(typestr: str) -> str:
    kinds = {"f": "float", "i": "int", "u": "uint", "c": "complex", "b": "bool"}
    found = re.fullmatch(r".([fiucb])(\d+)", typestr)
    return f"{kinds[found[1]]}{8 * int(found[2])}" if found else ""


def own_stream(value: Any) -> int | None:
    """The stream on which the array's library would put its next operation on it, if it tells."""
    if _is_tensor(value):
        return stream_handle(sys.modules["torch"].cuda.current_stream(value.device if value.is_cuda else None))
    if type(value).__module__.startswith("cupy"):
        return stream_handle(sys.modules["cupy"].cuda.get_current_stream())
    return (_interface(value) or {}).get("stream")


def stream_handle(stream: Any) -> int:
    if (protocol := getattr(stream, "__cuda_stream__", None)) is not None:
        stream = (protocol() if callable(protocol) else protocol)[1]
    elif isinstance(stream, ctypes.c_void_p):
        return stream.value or _driver.NULL_STREAM
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not hasattr(handle, "__int__"):
        raise TypeError(f"a {type(stream).__name__} is not a stream; pass one with __cuda_stream__, or its handle")
    return int(handle)


def as_array(value: Any, stream: int, is_stream_given: bool = False) -> Array | None:
    """None unless it is an array or a pointer. `stream` is the launch's, which a DLPack array then waits on."""
    if type(value).__name__ == "CUdeviceptr":
        return Array(int(value))
    if type(value).__name__ == "MemoryPointer" and hasattr(value, "ptr"):
        return Array(int(value.ptr))
    if _is_tensor(value):
        if not (value.is_cuda or value.is_pinned()):
            raise TypeError("this tensor is not on a GPU")
        element = str(getattr(value, "dtype", "")).removeprefix("torch.")
        # In PyTorch, whoever chooses another stream than the current one orders the two.
        waits_on = None if is_stream_given else own_stream(value)
        return Array(int(value.data_ptr()), element, value.device.index if value.is_cuda else None, waits_on)

    interface = _interface(value)
    has_dlpack = hasattr(value, "__dlpack__") and (interface is not None or _dlpack.is_on_gpu(value))
    # An interface that names no stream may still have work pending, as JAX's has.
    if interface is not None and (interface.get("stream") is not None or not has_dlpack):
        return Array(
            int(interface["data"][0]), _element_of(interface.get("typestr", "")), None, interface.get("stream")
        )
    if has_dlpack or type(value).__name__ == "PyCapsule":
        capsule = value.__dlpack__(stream=stream or _driver.LEGACY_STREAM) if has_dlpack else value
        tensor = _dlpack.read(capsule)
        return Array(tensor.data + tensor.byte_offset, tensor.element(), tensor.own_device(), None, capsule)
    return None

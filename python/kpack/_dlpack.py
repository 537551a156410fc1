"""Reads what a DLPack capsule says of its tensor."""

import ctypes
from typing import Any

DEVICE_MEMORY = 2  # kDLCUDA.
GPU_MEMORY = (DEVICE_MEMORY, 3, 13)  # And kDLCUDAHost and kDLCUDAManaged.
TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
# Where the DLTensor lies in what each kind of capsule holds.
TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}

# With prototypes of their own, since other packages set the types of those in ctypes.pythonapi.
_is_valid = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tensor(ctypes.Structure):
    """DLTensor."""

    _fields_ = [
        ("data", ctypes.c_uint64),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        *((name, ctypes.c_uint8) for name in ("type_code", "bits")),
        ("lanes", ctypes.c_uint16),
        *((name, ctypes.c_void_p) for name in ("shape", "strides")),
        ("byte_offset", ctypes.c_uint64),
    ]

    def element(self) -> str:
        return f"{TYPE_NAMES[self.type_code]}{self.bits}" if self.type_code in TYPE_NAMES and self.bits else ""

    def own_device(self) -> int | None:
        return int(self.device_id) if self.device_type == DEVICE_MEMORY else None


def is_on_gpu(value: Any) -> bool:
    return value.__dlpack_device__()[0] in GPU_MEMORY


def read(capsule: object) -> Tensor:
    """It never consumes the capsule, so the producer frees the tensor when that goes."""
    name = next((name for name in TENSOR_OFFSETS if _is_valid(capsule, name)), None)
    if name is None:
        raise TypeError("this capsule holds no DLPack tensor, or has been consumed")
    tensor = Tensor.from_address(_get_pointer(capsule, name) + TENSOR_OFFSETS[name])
    if tensor.device_type not in GPU_MEMORY:
        raise TypeError("this array is not on a GPU")
    return tensor

"""The few calls of the CUDA driver that put a launch on the right GPU and in the right order."""

import ctypes
import functools
import os
from ctypes import byref, c_int, c_uint64, c_void_p

from ._abi import DRIVER_ERROR, Error

# Handles that stand for a default stream of whichever context is current.
NULL_STREAM, LEGACY_STREAM, PER_THREAD_STREAM = 0, 1, 2
# Of CUpointer_attribute, CUmemorytype and CUevent_flags.
_MEMORY_TYPE, _IS_MANAGED, _DEVICE_ORDINAL = 2, 8, 9
_DEVICE_MEMORY = 2
_DISABLE_TIMING = 2


@functools.cache
def _library() -> ctypes.CDLL:
    """kpack has opened and initialised it for the kernel's look-up."""
    return ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")


def _call(function: str, *arguments: object) -> None:
    if result := getattr(_library(), function)(*arguments):
        raise Error(DRIVER_ERROR, f"cannot prepare the launch: {function} gave CUDA error {result}")


def _ask(function: str, *arguments: object) -> int | None:
    """For a function whose first parameter is the integer that it sets. None if it fails."""
    value = c_int()
    return None if getattr(_library(), function)(byref(value), *arguments) else value.value


@functools.cache
def has_several_gpus() -> bool:
    return (_ask("cuDeviceGetCount") or 0) > 1


def current_device(default: int) -> int:
    """As a launch does, it gives a thread that has no context the primary one of `default`."""
    if (device := _ask("cuCtxGetDevice")) is not None:
        return device
    _call("cuDevicePrimaryCtxRetain", byref(context := c_void_p()), default)
    _call("cuCtxSetCurrent", context)
    return default


def device_of_stream(stream: int, default: int) -> int:
    current = current_device(default)
    if stream <= PER_THREAD_STREAM:
        return current
    _call("cuStreamGetCtx", c_void_p(stream), byref(context := c_void_p()))
    _call("cuCtxPushCurrent_v2", context)
    device = current_device(default)
    _call("cuCtxPopCurrent_v2", byref(context))
    return device


def device_of_memory(address: int) -> int | None:
    """None for memory that every GPU can reach, and for an address that the driver does not know."""

    def attribute(number: int) -> int | None:
        return _ask("cuPointerGetAttribute", number, c_uint64(address))

    return (
        attribute(_DEVICE_ORDINAL) if attribute(_MEMORY_TYPE) == _DEVICE_MEMORY and not attribute(_IS_MANAGED) else None
    )


def is_capturing(stream: int) -> bool:
    status = c_int()
    return bool(_library().cuStreamIsCapturing(c_void_p(stream), byref(status)) or status.value)


def order(first: int, second: int) -> None:
    """Has the stream `second` wait for what is in `first` now. The host does not wait."""
    _call("cuEventCreate", byref(event := c_void_p()), _DISABLE_TIMING)
    try:
        _call("cuEventRecord", event, c_void_p(first))
        _call("cuStreamWaitEvent", c_void_p(second), event, 0)
    finally:
        _call("cuEventDestroy_v2", event)

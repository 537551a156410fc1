"""kpack.h for ctypes, which releases the GIL during every call."""

import ctypes
import functools
import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from ctypes import c_char, c_char_p, c_double, c_int32, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import TypeVar

# Where bin/ and lib/ are. The variable lets the package run from a checkout.
ROOT = Path(os.environ.get("KPACK_ROOT") or Path(__file__).parent)
TOOL = ROOT / ("bin/kpack.exe" if os.name == "nt" else "bin/kpack")
LIBRARY = ROOT / ("bin/kpack.dll" if os.name == "nt" else "lib/libkpack.so.1")
NOT_READY, INVALID_ARGUMENT, IO_ERROR, DRIVER_ERROR = 1, 2, 3, 10
CURRENT_DEVICE = -1
AnyPath = str | os.PathLike[str]


class Error(RuntimeError):
    """Its message names the cause and the remedy. `status` is the kpk_status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Sized(ctypes.Structure):
    def __init__(self, **fields: object) -> None:
        super().__init__(size=ctypes.sizeof(self), **fields)


AnySized = TypeVar("AnySized", bound=Sized)


class Counts(ctypes.Structure):
    _fields_ = [(name, c_uint64) for name in ("total", "done", "cached", "failed")]


class Progress(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("needed", Counts),
        ("background", Counts),
        *((name, c_double) for name in ("fraction", "elapsed_seconds", "eta_seconds")),
        *((name, c_uint8) for name in ("ready", "done", "paused", "cancelled")),
        ("compiling_count", c_uint32),
        ("elsewhere_count", c_uint64),
        ("compiled_after_ready", c_uint64),
        ("compiling", c_char * 1024),
    ]


class Options(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("cache_dir", c_char_p),
        ("cache_max_size", c_uint64),
        ("cache_max_age", c_uint64),
        ("cache_disable", c_uint32),
        ("jobs", c_uint32),
        ("compile_memory", c_uint64),
        *((name, c_char_p) for name in ("policy", "compiler", "progress", "log")),
        ("log_callback", c_void_p),
        ("log_user_data", c_void_p),
    ]


class Request(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("kernels", ctypes.POINTER(c_char_p)),
        ("kernel_count", c_size_t),
        ("profiles", ctypes.POINTER(c_char_p)),
        ("profile_count", c_size_t),
        ("arch", c_char_p),
        ("device", c_int32),
        ("needed_only", c_uint32),
    ]


class Estimate(Sized):
    _fields_ = [
        ("size", c_size_t),
        *((name, c_uint64) for name in ("units", "units_to_compile")),
        *((name, c_double) for name in ("cpu_seconds", "wall_seconds")),
    ]


class Type(ctypes.Structure):
    _fields_ = [(name, c_uint8) for name in ("kind", "element_kind", "element_size")]


class KernelInfo(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("handle", c_void_p),
        *((name, c_char_p) for name in ("name", "module_name", "route")),
        *((name, c_uint32) for name in ("virtual_arch", "registers", "shared_bytes", "stack_bytes")),
        ("spills", c_int32),
        ("parameter_count", c_uint32),
        ("parameter_sizes", ctypes.POINTER(c_uint32)),
        ("signature", c_char_p),
        ("parameter_types", ctypes.POINTER(Type)),
    ]


class LaunchConfig(Sized):
    _fields_ = [
        ("size", c_size_t),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("shared_bytes", c_uint32),
        ("cooperative", c_uint32),
        ("stream", c_void_p),
        ("cluster", c_uint32 * 3),
        ("dependent", c_uint32),
        ("attributes", c_void_p),
        ("attribute_count", c_size_t),
        ("argument_types", c_void_p),
    ]


@functools.cache
def library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(LIBRARY))
    loaded.kpk_last_error.restype = loaded.kpk_version.restype = c_char_p
    loaded.kpk_adapter_get_status.restype = c_size_t
    loaded.kpk_package_get_kernel_count.restype = c_size_t
    return loaded


def call(function: str, *arguments: object) -> bool:
    """False for KPK_NOT_READY."""
    status: int = getattr(library(), function)(*arguments)
    if status > NOT_READY:
        raise Error(status, library().kpk_last_error().decode(errors="replace"))
    return status != NOT_READY


def query(function: str, result: AnySized, *arguments: object) -> AnySized:
    """Calls a function whose last parameter is the struct that it fills in."""
    call(function, *arguments, ctypes.byref(result))
    return result


def own(owner: object, handle: c_void_p, release: str) -> c_void_p:
    weakref.finalize(owner, getattr(library(), release), handle).atexit = False
    return handle


def text(value: AnyPath | None) -> bytes | None:
    return None if value is None else os.fsencode(value)


def listed(values: AnyPath | Sequence[AnyPath]) -> list[str]:
    """Takes one or several."""
    return [os.fspath(value) for value in ([values] if isinstance(values, str | os.PathLike) else values)]


def texts(values: AnyPath | Sequence[AnyPath]) -> "ctypes.Array[c_char_p]":
    many = listed(values)
    return (c_char_p * len(many))(*map(text, many))


def setting_texts(settings: Mapping[str, object]) -> dict[str, str]:
    """As their variables would hold them. One that is None is left out, and a list is a list of paths."""

    def spell(value: object) -> str:
        if isinstance(value, str | bytes | os.PathLike):
            return os.fsdecode(value)
        if not isinstance(value, Iterable):
            return str(value)
        paths = [spell(each) for each in value]
        if any(os.pathsep in path for path in paths):
            raise Error(INVALID_ARGUMENT, f"a path in a list cannot hold '{os.pathsep}'; rename it, or use a link")
        return os.pathsep.join(paths)

    return {name: spell(value) for name, value in settings.items() if value is not None}

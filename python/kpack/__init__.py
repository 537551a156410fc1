"""Opens packages of CUDA kernels, compiles the needed ones and launches them. docs/python.md is the guide."""

import ctypes
import os
import struct
import time
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._abi import Error, call
from ._arguments import encode, parameter_types, stream_handle

__all__ = ["Error", "Kernel", "KernelInfo", "Loader", "Package", "Progress", "open", "open_code", "show_in"]

_CURRENT_DEVICE = -1
_Path = str | os.PathLike[str]
_Shape = int | Sequence[int]


@dataclass(frozen=True)
class Progress:
    """`done` and `total` count units. `fraction` is weighted by their cost."""

    done: int
    total: int
    cached: int
    failed: int
    fraction: float
    eta_seconds: float
    ready: bool
    compiling: list[str]


@dataclass(frozen=True)
class KernelInfo:
    name: str
    signature: str
    module: str
    route: str
    virtual_arch: int
    registers: int
    shared_bytes: int
    stack_bytes: int
    spills: int | None
    parameter_sizes: list[int]


def show_in(bar: Any) -> Callable[[Progress], None]:
    """A callback for `Package.warm_up` that moves a tqdm bar."""

    def show(progress: Progress) -> None:
        bar.total = progress.total
        bar.update(progress.done - bar.n)

    return show


def _own(owner: object, handle: ctypes.c_void_p, release: str) -> ctypes.c_void_p:
    weakref.finalize(owner, getattr(_abi.library(), release), handle).atexit = False
    return handle


def _text(value: _Path | None) -> bytes | None:
    return None if value is None else os.fsencode(value)


def _texts(values: _Path | Sequence[_Path]) -> "ctypes.Array[ctypes.c_char_p]":
    many = [values] if isinstance(values, str | os.PathLike) else values
    return (ctypes.c_char_p * len(many))(*map(_text, many))


def _dimensions(shape: _Shape) -> "ctypes.Array[ctypes.c_uint32]":
    sizes = list(shape) if isinstance(shape, Sequence) else [shape]
    if not 1 <= len(sizes) <= 3 or not all(0 < size < 2**32 for size in sizes):
        raise ValueError(f"a grid or block has one to three sizes above 0, not {shape}")
    return (ctypes.c_uint32 * 3)(*sizes, *[1] * (3 - len(sizes)))


class Kernel:
    """Call it as `kernel(grid, block, *arguments)`."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._handle = _own(self, handle, "kpk_kernel_release")
        raw = _abi.KernelInfo()
        call("kpk_kernel_get_info", handle, ctypes.byref(raw))
        name, signature, module, route = map(os.fsdecode, (raw.name, raw.signature, raw.module_name, raw.route))
        resources = (raw.virtual_arch, raw.registers, raw.shared_bytes, raw.stack_bytes)
        spills = raw.spills if raw.spills >= 0 else None
        self.info = KernelInfo(
            name, signature, module, route, *resources, spills, raw.parameter_sizes[: raw.parameter_count]
        )
        self._types = parameter_types(signature, raw.parameter_count)

    def set_attribute(self, attribute: int, value: int) -> None:
        """Takes a CUfunction_attribute: 8 is the limit on dynamic shared memory."""
        call("kpk_kernel_set_attribute", self._handle, attribute, value)

    def __call__(
        self,
        grid: _Shape,
        block: _Shape,
        *arguments: object,
        shared_bytes: int = 0,
        stream: object = None,
        cooperative: bool = False,
    ) -> None:
        if len(arguments) != len(self._types):
            raise TypeError(f"{self.info.signature} takes {len(self._types)} arguments, not {len(arguments)}")
        values = []
        for number, parts in enumerate(zip(arguments, self._types, self.info.parameter_sizes, strict=True), 1):
            try:
                values.append(encode(*parts))
            except (TypeError, OverflowError, struct.error) as error:
                raise TypeError(f"argument {number} of {self.info.signature}: {error}") from None
        config = _abi.LaunchConfig(
            grid=_dimensions(grid),
            block=_dimensions(block),
            shared_bytes=shared_bytes,
            cooperative=cooperative,
            stream=stream_handle(stream, arguments),
        )
        pointers = (ctypes.c_char_p * len(values))(*values)
        sizes = (ctypes.c_size_t * len(values))(*map(len, values))
        call("kpk_kernel_launch", self._handle, ctypes.byref(config), pointers, sizes, ctypes.c_size_t(len(values)))


class Package:
    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._handle = _own(self, handle, "kpk_package_release")

    def kernel_names(self) -> list[str]:
        """Mangled."""
        name = ctypes.c_char_p()
        names = []
        for index in range(_abi.library().kpk_package_get_kernel_count(self._handle)):
            call("kpk_package_get_kernel_name", self._handle, ctypes.c_size_t(index), ctypes.byref(name), None)
            names.append(os.fsdecode(name.value or b""))
        return names

    def try_kernel(self, name: str, device: int = _CURRENT_DEVICE) -> Kernel | None:
        """Never waits. The first call starts the compile."""
        handle = ctypes.c_void_p()
        return (
            Kernel(handle)
            if call("kpk_package_try_get_kernel", self._handle, _text(name), device, ctypes.byref(handle))
            else None
        )

    def kernel(self, name: str, device: int = _CURRENT_DEVICE) -> Kernel:
        """Waits for this kernel alone."""
        # In short steps, between which Python runs its signal handlers.
        while (kernel := self.try_kernel(name, device)) is None:
            time.sleep(0.002)
        return kernel

    def warm_up(
        self,
        callback: Callable[[Progress], object] | None = None,
        *,
        kernels: str | Sequence[str] = (),
        profiles: _Path | Sequence[_Path] = (),
        arch: str | None = None,
        device: int = _CURRENT_DEVICE,
        needed_only: bool = False,
    ) -> Progress:
        """Compiles and waits, calling `callback` on this thread ten times a second and at the end.

        Ctrl-C or an exception from the callback cancels the rest. What is finished stays in the cache.
        """
        names, paths = _texts(kernels), _texts(profiles)
        request = _abi.Request(
            kernels=names,
            kernel_count=len(names),
            profiles=paths,
            profile_count=len(paths),
            arch=_text(arch),
            device=device,
            needed_only=needed_only,
        )
        warmup = ctypes.c_void_p()
        call("kpk_package_warm_up", self._handle, ctypes.byref(request), None, None, ctypes.byref(warmup))
        try:
            while True:
                is_done = call("kpk_warmup_wait", warmup, 0, ctypes.c_int64(100))
                raw = _abi.Progress()
                call("kpk_warmup_get_progress", warmup, ctypes.byref(raw))
                done, total, cached, failed = (
                    getattr(raw.needed, key) + getattr(raw.background, key)
                    for key in ("done", "total", "cached", "failed")
                )
                progress = Progress(
                    done,
                    total,
                    cached,
                    failed,
                    raw.fraction,
                    raw.eta_seconds,
                    bool(raw.ready),
                    os.fsdecode(raw.compiling).splitlines(),
                )
                if callback:
                    callback(progress)
                if is_done:
                    return progress
        finally:
            call("kpk_warmup_cancel", warmup)
            _abi.library().kpk_warmup_release(warmup)


class Loader:
    """Takes any KPACK_ variable by its name, as in `isolation="process"`. One left out comes from the environment."""

    def __init__(
        self,
        *,
        cache_dir: _Path | None = None,
        cache_disable: bool = False,
        jobs: int = 0,
        policy: str | None = None,
        compiler: str | None = None,
        log: str | None = None,
        **settings: _Path | int,
    ) -> None:
        options = _abi.Options(
            cache_dir=_text(cache_dir),
            cache_disable=cache_disable,
            jobs=jobs,
            policy=_text(policy),
            compiler=_text(compiler),
            log=_text(log),
        )
        handle = ctypes.c_void_p()
        strings = ctypes.c_char_p * len(settings)
        names, values = strings(*map(_text, settings)), strings(*(_text(str(value)) for value in settings.values()))
        count = ctypes.c_size_t(len(settings))
        call("kpk_loader_create_with_settings", ctypes.byref(options), names, values, count, ctypes.byref(handle))
        self._handle = _own(self, handle, "kpk_loader_release")

    def open(self, path: _Path) -> Package:
        handle = ctypes.c_void_p()
        call("kpk_package_open", self._handle, _text(path), ctypes.byref(handle))
        return Package(handle)

    def open_code(self, code: str | bytes, name: str | None = None) -> Package:
        """PTX, a cubin or a fatbin."""
        data = code.encode() if isinstance(code, str) else code
        handle = ctypes.c_void_p()
        call("kpk_package_open_code", self._handle, data, ctypes.c_size_t(len(data)), _text(name), ctypes.byref(handle))
        return Package(handle)


def open(path: _Path) -> Package:
    return Loader().open(path)


def open_code(code: str | bytes, name: str | None = None) -> Package:
    return Loader().open_code(code, name)

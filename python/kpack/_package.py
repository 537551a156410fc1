"""Loaders, and the packages that they open."""

import ctypes
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from . import _abi
from ._abi import CURRENT_DEVICE, AnyPath, call, text, texts
from ._kernel import Kernel
from ._warmup import Progress, Warmup


@dataclass(frozen=True)
class Estimate:
    """The seconds are usually right within a factor of two."""

    units: int
    units_to_compile: int
    cpu_seconds: float
    wall_seconds: float


@dataclass(frozen=True)
class Variable:
    """A variable on the device. CuPy and PyTorch take it as an array, and a kernel as a pointer."""

    name: str
    address: int
    size: int
    typestr: str
    package: "Package" = field(repr=False)

    def view(self, dtype: Any) -> "Variable":
        """As elements of a NumPy dtype, or of a type string such as "<f4". It starts as bytes."""
        typestr = dtype if isinstance(dtype, str) else (dtype().dtype if isinstance(dtype, type) else dtype).str
        if not typestr[2:].isdigit() or self.size % int(typestr[2:]):
            raise TypeError(
                f"{self.name} has {self.size} bytes, and cannot be viewed as {typestr!r}; name a type such as '<f4'"
            )
        return replace(self, typestr=typestr)

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        shape = (self.size // int(self.typestr[2:]),)
        return {"shape": shape, "typestr": self.typestr, "data": (self.address, False), "strides": None, "version": 2}


def _request(
    kernels: str | Sequence[str],
    profiles: AnyPath | Sequence[AnyPath],
    arch: str | None,
    device: int,
    needed_only: bool,
) -> _abi.Request:
    names, paths = texts(kernels), texts(profiles)
    return _abi.Request(
        kernels=names,
        kernel_count=len(names),
        profiles=paths,
        profile_count=len(paths),
        arch=text(arch),
        device=device,
        needed_only=needed_only,
    )


def _ordinal(device: int) -> int:
    if device >= 0:
        return device
    current = ctypes.c_int32()
    call("kpk_device_get_current", ctypes.byref(current))
    return current.value


class Package:
    def __init__(self, handle: ctypes.c_void_p, name: str = "memory") -> None:
        self._handle = _abi.own(self, handle, "kpk_package_release")
        self._name = name

    def __repr__(self) -> str:
        return f"<kpack.Package {self._name!r}: {_abi.library().kpk_package_get_kernel_count(self._handle)} kernels>"

    def kernel_names(self) -> list[str]:
        """Mangled."""
        name = ctypes.c_char_p()
        names = []
        for index in range(_abi.library().kpk_package_get_kernel_count(self._handle)):
            call("kpk_package_get_kernel_name", self._handle, ctypes.c_size_t(index), ctypes.byref(name), None)
            names.append(os.fsdecode(name.value or b""))
        return names

    def try_kernel(self, name: str, device: int = CURRENT_DEVICE) -> Kernel | None:
        """Never waits. The first call starts the compile."""
        handle, device = ctypes.c_void_p(), _ordinal(device)
        return (
            Kernel(handle, device)
            if call("kpk_package_try_get_kernel", self._handle, text(name), device, ctypes.byref(handle))
            else None
        )

    def kernel(self, name: str, device: int = CURRENT_DEVICE) -> Kernel:
        """Waits for this kernel alone."""
        handle, device = ctypes.c_void_p(), _ordinal(device)
        # In short steps, between which Python runs its signal handlers.
        step_ms = ctypes.c_int64(100)
        while not call("kpk_package_wait_for_kernel", self._handle, text(name), device, step_ms, ctypes.byref(handle)):
            pass
        return Kernel(handle, device)

    def variable(self, name: str, device: int = CURRENT_DEVICE) -> Variable:
        """Waits for the variable's unit."""
        address, size = ctypes.c_void_p(), ctypes.c_size_t()
        call("kpk_package_get_variable", self._handle, text(name), device, ctypes.byref(address), ctypes.byref(size))
        return Variable(name, address.value or 0, size.value, "|u1", self)

    def estimate(
        self,
        *,
        kernels: str | Sequence[str] = (),
        profiles: AnyPath | Sequence[AnyPath] = (),
        arch: str | None = None,
        device: int = CURRENT_DEVICE,
        needed_only: bool = False,
    ) -> Estimate:
        """What a warm-up would cost now. It compiles nothing."""
        request = _request(kernels, profiles, arch, device, needed_only)
        raw = _abi.query("kpk_package_estimate", _abi.Estimate(), self._handle, ctypes.byref(request))
        return Estimate(raw.units, raw.units_to_compile, raw.cpu_seconds, raw.wall_seconds)

    def start_warm_up(
        self,
        *,
        kernels: str | Sequence[str] = (),
        profiles: AnyPath | Sequence[AnyPath] = (),
        arch: str | None = None,
        device: int = CURRENT_DEVICE,
        needed_only: bool = False,
    ) -> Warmup:
        """Starts compiling, and returns at once."""
        request, handle = _request(kernels, profiles, arch, device, needed_only), ctypes.c_void_p()
        call("kpk_package_warm_up", self._handle, ctypes.byref(request), None, None, ctypes.byref(handle))
        return Warmup(handle)

    def warm_up(self, callback: Callable[[Progress], object] | None = None, **request: Any) -> Progress:
        """As `start_warm_up`, but waits, calling `callback` on this thread ten times a second and at the end.

        Ctrl-C or an exception from the callback cancels the rest. What is finished stays in the cache.
        """
        warmup = self.start_warm_up(**request)
        try:
            while True:
                is_done = warmup.wait(0.1)
                progress = warmup.progress()
                if callback:
                    callback(progress)
                if is_done:
                    return progress
        finally:
            warmup.cancel()


class Loader:
    """Takes any KPACK_ variable by its name, as in `isolation="process"`. One left out comes from the environment."""

    def __init__(
        self,
        *,
        cache_dir: AnyPath | None = None,
        cache_disable: bool = False,
        jobs: int = 0,
        policy: str | None = None,
        compiler: str | None = None,
        log: str | None = None,
        **settings: AnyPath | Sequence[AnyPath] | int | None,
    ) -> None:
        options = _abi.Options(
            cache_dir=text(cache_dir),
            cache_disable=cache_disable,
            jobs=jobs,
            policy=text(policy),
            compiler=text(compiler),
            log=text(log),
        )
        handle = ctypes.c_void_p()
        spelt = _abi.setting_texts(settings)
        names, values, count = texts(list(spelt)), texts(list(spelt.values())), ctypes.c_size_t(len(spelt))
        call("kpk_loader_create_with_settings", ctypes.byref(options), names, values, count, ctypes.byref(handle))
        self._handle = _abi.own(self, handle, "kpk_loader_release")
        given = {
            "cache_dir": cache_dir,
            "cache_disable": cache_disable,
            "jobs": jobs,
            "policy": policy,
            "compiler": compiler,
            "log": log,
        }
        # Only the names of the others, since a remote cache's address or token may be a secret.
        self._described = ", ".join(
            [*(f"{name}={value!r}" for name, value in given.items() if value), *(f"{name}=..." for name in settings)]
        )

    def __repr__(self) -> str:
        return f"kpack.Loader({self._described})"

    def open(self, path: AnyPath) -> Package:
        handle = ctypes.c_void_p()
        call("kpk_package_open", self._handle, text(path), ctypes.byref(handle))
        return Package(handle, os.fspath(path))

    def open_code(self, code: str | bytes, name: str | None = None) -> Package:
        """PTX, a cubin or a fatbin."""
        data = code.encode() if isinstance(code, str) else code
        handle = ctypes.c_void_p()
        call("kpk_package_open_code", self._handle, data, ctypes.c_size_t(len(data)), text(name), ctypes.byref(handle))
        return Package(handle, name or "memory")


def open(path: AnyPath) -> Package:
    return Loader().open(path)


def open_code(code: str | bytes, name: str | None = None) -> Package:
    return Loader().open_code(code, name)

"""Launching."""

import ctypes
import operator
import os
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from . import _abi, _driver
from ._abi import call
from ._arguments import Kind, Parameter, encode, parameter_names
from ._arrays import Array, as_array, own_stream, stream_handle

Shape = int | Sequence[int]


class _Attribute(ctypes.Structure):
    """CUlaunchAttribute."""

    _fields_ = [("id", ctypes.c_int32), ("padding", ctypes.c_int32), ("value", ctypes.c_uint8 * 64)]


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


def _dimensions(shape: Shape) -> "ctypes.Array[ctypes.c_uint32]":
    sizes = [operator.index(size) for size in (shape if isinstance(shape, Sequence) else [shape])]
    if not 1 <= len(sizes) <= 3 or not all(0 < size < 2**32 for size in sizes):
        raise ValueError(f"a cluster, grid or block has one to three sizes above 0, not {shape}")
    return (ctypes.c_uint32 * 3)(*sizes, *[1] * (3 - len(sizes)))


def _attributes(given: Mapping[int, int | bytes]) -> "ctypes.Array[_Attribute]":
    array = (_Attribute * len(given))()
    for attribute, (number, value) in zip(array, given.items(), strict=True):
        data = struct.pack("i", value) if isinstance(value, int) else bytes(value)
        attribute.id, attribute.value[: len(data)] = int(number), data
    return array


def _first_stream(arguments: Sequence[object]) -> int:
    named = (stream for stream in map(own_stream, arguments) if stream is not None)
    return next(named, _driver.NULL_STREAM)


@contextmanager
def _in_order(arrays: Sequence[Array], stream: int, device: int) -> Iterator[None]:
    """A launch on `stream` comes after what the arrays' own streams hold now, and before what they get later."""
    others = {array.stream or _driver.LEGACY_STREAM for array in arrays if array.stream is not None}
    others.discard(stream or _driver.LEGACY_STREAM)
    if others:
        _driver.current_device(device)
    # A launch that is being captured does not run now, and may not depend on anything outside its graph.
    if others and _driver.is_capturing(stream):
        others.clear()
    for other in others:
        _driver.order(other, stream)
    yield
    for other in others:
        _driver.order(stream, other)


class Kernel:
    """Call it as `kernel(grid, block, *arguments)`, or as in CuPy with the arguments in one tuple."""

    def __init__(self, handle: ctypes.c_void_p, device: int) -> None:
        self._device = device
        self._handle = _abi.own(self, handle, "kpk_kernel_release")
        raw = _abi.query("kpk_kernel_get_info", _abi.KernelInfo(), handle)
        name, signature, module, route = map(os.fsdecode, (raw.name, raw.signature, raw.module_name, raw.route))
        resources = (raw.virtual_arch, raw.registers, raw.shared_bytes, raw.stack_bytes)
        spills = raw.spills if raw.spills >= 0 else None
        self.info = KernelInfo(
            name, signature, module, route, *resources, spills, raw.parameter_sizes[: raw.parameter_count]
        )
        self._parameters = [
            Parameter(size, Kind(known.kind), name, Kind(known.element_kind), known.element_size)
            for size, name, known in zip(
                self.info.parameter_sizes,
                parameter_names(signature, raw.parameter_count),
                raw.parameter_types[: raw.parameter_count],
                strict=True,
            )
        ]

    def __repr__(self) -> str:
        return f"<kpack.Kernel {self.info.signature} in {self.info.module}, by {self.info.route}>"

    def set_attribute(self, attribute: int, value: int) -> None:
        """Takes a CUfunction_attribute: 8 is the limit on dynamic shared memory."""
        call("kpk_kernel_set_attribute", self._handle, attribute, value)

    def _encode(
        self, arguments: Sequence[object], stream: int, is_stream_given: bool
    ) -> tuple[list[bytes], list[Array]]:
        device = _driver.device_of_stream(stream, self._device) if _driver.has_several_gpus() else None
        values, arrays = [], []
        for number, (value, parameter) in enumerate(zip(arguments, self._parameters, strict=True), 1):
            try:
                array = as_array(value, stream, is_stream_given)
                values.append(encode(array or value, parameter))
            except (TypeError, OverflowError, struct.error) as error:
                raise TypeError(f"argument {number} of {self.info.signature}: {error}") from None
            if array is None:
                continue
            arrays.append(array)
            own = (
                array.device if array.device is not None or device is None else _driver.device_of_memory(array.address)
            )
            if device is not None and own not in (None, device):
                raise ValueError(
                    f"argument {number} of {self.info.signature} is on GPU {own}, and the launch on GPU {device}. "
                    f"Make GPU {own} current, or for peer access pass the array's address."
                )
        return values, arrays

    def __call__(
        self,
        grid: Shape,
        block: Shape,
        *arguments: object,
        args: Sequence[object] = (),
        shared_bytes: int = 0,
        shared_mem: int = 0,
        stream: object = None,
        cooperative: bool = False,
        cluster: Shape | None = None,
        dependent: bool = False,
        attributes: Mapping[int, int | bytes] | None = None,
    ) -> None:
        """`args` and `shared_mem` are CuPy's names. `attributes` maps each CUlaunchAttributeID to its value."""
        if len(arguments) == 1 and type(arguments[0]) in (tuple, list):
            (arguments,) = arguments  # type: ignore[assignment]
        arguments = (*arguments, *args)
        if len(arguments) != len(self._parameters):
            raise TypeError(f"{self.info.signature} takes {len(self._parameters)} arguments, not {len(arguments)}")
        handle = _first_stream(arguments) if stream is None else stream_handle(stream)
        values, arrays = self._encode(arguments, handle, stream is not None)
        more = _attributes(attributes or {})
        config = _abi.LaunchConfig(
            grid=_dimensions(grid),
            block=_dimensions(block),
            shared_bytes=shared_bytes or shared_mem,
            cooperative=cooperative,
            stream=handle,
            dependent=dependent,
            attributes=ctypes.addressof(more),
            attribute_count=len(more),
        )
        if cluster is not None:
            config.cluster = _dimensions(cluster)
        pointers = (ctypes.c_char_p * len(values))(*values)
        sizes = (ctypes.c_size_t * len(values))(*map(len, values))
        with _in_order(arrays, handle, self._device):
            call("kpk_kernel_launch", self._handle, ctypes.byref(config), pointers, sizes, ctypes.c_size_t(len(values)))

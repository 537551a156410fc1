"""Turns Python values into a kernel's arguments. A value is converted or refused, and never reinterpreted."""

import ctypes
import math
import numbers
import re
import struct
import sys
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ._arrays import Array

FLOAT_FORMATS = {2: "e", 4: "f", 8: "d"}
FLOAT_ELEMENTS = {"__half": "float16", "__nv_bfloat16": "bfloat16", "float": "float32", "double": "float64"}


class Kind(IntEnum):
    """kpk_kind."""

    UNKNOWN, INTEGER, FLOAT, POINTER, STRUCT = range(5)


@dataclass(frozen=True)
class Parameter:
    size: int
    kind: Kind = Kind.UNKNOWN
    name: str = ""
    """Its C++ type. Empty where the kernel's name does not tell it, as for an extern "C" kernel."""
    element_kind: Kind = Kind.UNKNOWN
    element_size: int = 0

    def __str__(self) -> str:
        return self.name or f"{self.size}-byte {self.kind.name.lower()}"


def parameter_names(signature: str, count: int) -> list[str]:
    """The C++ types, or empty strings where the name does not tell them."""
    types, depth, end = [], 0, len(signature) - 1
    for at in range(end, 0, -1) if signature.endswith(")") else ():
        depth += (signature[at] in ")>]") - (signature[at] in "(<[")
        if depth == 0 or (depth == 1 and signature[at] == ","):
            types.append(signature[at + 1 : end].strip())
            end = at
        if depth == 0:
            break
    return types[::-1] if len(types) == count else [""] * count


def _suits(element: str, parameter: Parameter) -> bool:
    """Whether an array of `element` may be given for the pointer. Bytes suit any, and any suits a pointer to bytes."""
    found = re.fullmatch(r"(u?int|b?float|complex)(\d+)", element)
    if not found or found[2] == "8" or parameter.element_size <= 1:
        return True
    if found[1].endswith("int"):
        # Libraries that lack a 16-bit float keep its bits in integers.
        is_same_kind = parameter.element_kind == Kind.INTEGER or parameter.element_size == 2
        return is_same_kind and int(found[2]) == 8 * parameter.element_size
    part = f"float{int(found[2]) // 2}" if found[1] == "complex" else element
    return part in (FLOAT_ELEMENTS.get(word) for word in re.findall(r"\w+", parameter.name))


def _encode_array(array: Array, parameter: Parameter) -> bytes:
    # In PTX a pointer is an integer, and a structure may hold nothing else.
    if parameter.kind == Kind.FLOAT or (parameter.kind == Kind.INTEGER and parameter.name):
        raise TypeError(f"it takes a {parameter}, not an array")
    if not _suits(array.element, parameter):
        raise TypeError(f"it takes a {parameter}, not an array of {array.element}; convert it, or pass its address")
    return struct.pack("P", array.address)


def _to_bfloat16(value: float) -> bytes:
    """Rounds to the nearest, and a tie to the even one. It has 8 digits and the exponents of a float."""
    if math.isfinite(value):
        step = max(math.frexp(value)[1], -125) - 8
        value = math.copysign(math.ldexp(round(math.ldexp(value, -step)), step), value)
    return struct.pack("H", struct.unpack("I", struct.pack("f", value))[0] >> 16)


def _encode_number(value: Any, parameter: Parameter) -> bytes:
    is_integer = isinstance(value, numbers.Integral)
    if parameter.name == "__nv_bfloat16":
        return _to_bfloat16(float(value))
    if parameter.kind == Kind.FLOAT or parameter.name == "__half":
        return struct.pack(FLOAT_FORMATS[parameter.size], value)
    if parameter.kind == Kind.STRUCT:
        raise TypeError(
            f"a number cannot be a {parameter}; pass a NumPy scalar of that type, a ctypes structure or bytes"
        )
    if not is_integer and (parameter.kind != Kind.UNKNOWN or parameter.name or parameter.size not in FLOAT_FORMATS):
        raise TypeError(f"it takes a {parameter}, not a float")
    if not is_integer:
        return struct.pack(FLOAT_FORMATS[parameter.size], value)
    number = int(value != 0) if parameter.name == "bool" else int(value)
    is_signed = set(parameter.name.split()) <= {"char", "short", "int", "long", "signed"} and bool(parameter.name)
    return number.to_bytes(parameter.size, sys.byteorder, signed=number < 0 or is_signed)


def encode(value: Any, parameter: Parameter) -> bytes:
    """An array must have been made an Array."""
    if value is None or isinstance(value, Array):
        return _encode_array(value or Array(0), parameter)
    if getattr(value, "ndim", 0) > 0:
        raise TypeError("this array is not on a GPU")
    if type(value) in (int, float, bool):
        return _encode_number(value, parameter)
    # NumPy's and ctypes' scalars have a type of their own, and give their bytes wherever the parameter's is not known.
    is_arithmetic = parameter.kind in (Kind.INTEGER, Kind.FLOAT, Kind.POINTER) or parameter.name in FLOAT_ELEMENTS
    number = value.value if isinstance(value, ctypes._SimpleCData) else value
    if is_arithmetic and (isinstance(number, numbers.Real) or hasattr(number, "__float__")):
        is_whole = isinstance(number, numbers.Integral) or str(getattr(number, "dtype", "")) == "bool"
        return _encode_number(int(number) if is_whole else float(number), parameter)
    if isinstance(value, int):  # An enumerator.
        return _encode_number(int(value), parameter)
    return bytes(memoryview(value))

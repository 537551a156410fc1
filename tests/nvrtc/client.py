"""A program that uses NVRTC through ctypes. For each line of JSON on its input it compiles, and prints every answer."""

import ctypes
import hashlib
import json
import os
import sys

OUTPUTS = ("PTX", "CUBIN", "LTOIR", "NVVM", "OptiXIR", "ProgramLog")


def strings(texts):
    return (ctypes.c_char_p * len(texts))(*(text.encode() for text in texts))


def outputs_of(nvrtc, program):
    for output in filter(lambda each: hasattr(nvrtc, f"nvrtcGet{each}"), OUTPUTS):
        size = ctypes.c_size_t()
        result = nvrtc[f"nvrtcGet{output}Size"](program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        if size.value > 0:
            result = nvrtc[f"nvrtcGet{output}"](program, buffer)
        is_text = output in ("PTX", "ProgramLog")
        contents = buffer.raw.decode(errors="replace") if is_text else hashlib.sha256(buffer.raw).hexdigest()
        yield output, [result, size.value, contents]


def answer(
    library, source, name="k.cu", options=(), headers=None, expressions=(), folder=None, again=None, is_private=False
):
    """`again` are the options of a second compile of the same program. `is_private` makes it as cuDNN does."""
    nvrtc, program, headers = ctypes.CDLL(library), ctypes.c_void_p(), headers or {}
    if folder:
        os.chdir(folder)
    texts, names = strings(list(headers.values())), strings(list(headers))
    create, no_extensions = (nvrtc["__nvrtcCPEx"], (0, None, None)) if is_private else (nvrtc.nvrtcCreateProgram, ())
    create(ctypes.byref(program), source.encode(), name and name.encode(), len(headers), texts, names, *no_extensions)
    for expression in expressions:
        nvrtc.nvrtcAddNameExpression(program, expression.encode())
    answers = {"result": nvrtc.nvrtcCompileProgram(program, len(options), strings(options))}
    if again is not None:
        answers["again"] = nvrtc.nvrtcCompileProgram(program, len(again), strings(again))
    answers |= outputs_of(nvrtc, program)
    for expression in (*expressions, "other"):
        lowered = ctypes.c_char_p()
        result = nvrtc.nvrtcGetLoweredName(program, expression.encode(), ctypes.byref(lowered))
        answers[expression] = [result, (lowered.value or b"").decode()]
    answers["late"] = nvrtc.nvrtcAddNameExpression(program, b"late")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    return answers


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if request == "init":
            print(ctypes.CDLL("libcuda.so.1").cuInit(0), flush=True)
        else:
            print(json.dumps(answer(**request)), flush=True)

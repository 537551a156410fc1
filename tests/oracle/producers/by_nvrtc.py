"""by_nvrtc.py LIBRARY SOURCE [OPTION...] prints the PTX that this NVRTC makes."""

import ctypes
import sys
from pathlib import Path

nvrtc = ctypes.CDLL(sys.argv[1])
program, size = ctypes.c_void_p(), ctypes.c_size_t()
options = [option.encode() for option in sys.argv[3:]]
source = Path(sys.argv[2]).read_text().replace('extern "C" __device__ int printf', "// ")  # It is built in.
nvrtc.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"state.cu", 0, None, None)
failed = nvrtc.nvrtcCompileProgram(program, len(options), (ctypes.c_char_p * len(options))(*options))
kind = "ProgramLog" if failed else "PTX"
getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
text = ctypes.create_string_buffer(size.value)
getattr(nvrtc, f"nvrtcGet{kind}")(program, text)
print(text.value.decode(), file=sys.stderr if failed else sys.stdout)
sys.exit(failed)

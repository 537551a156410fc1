"""Ends the stall of CUDA code on a GPU that it was not built for. docs/library.md is the guide."""

from . import _abi, cache
from ._abi import ROOT as PREFIX
from ._abi import Error
from ._adapter import enable, status
from ._kernel import Kernel, KernelInfo
from ._package import Estimate, Loader, Package, Variable, open, open_code
from ._tool import Report, check, explain, retarget
from ._warmup import Progress, Warmup, prepare, show_in

__all__ = [
    "PREFIX",
    "Error",
    "Estimate",
    "Kernel",
    "KernelInfo",
    "Loader",
    "Package",
    "Progress",
    "Report",
    "Variable",
    "Warmup",
    "cache",
    "check",
    "enable",
    "explain",
    "open",
    "open_code",
    "prepare",
    "retarget",
    "show_in",
    "status",
]

__version__: str


def __getattr__(name: str) -> str:
    """The version is the library's, which importing this package does not load."""
    if name != "__version__":
        raise AttributeError(f"module 'kpack' has no attribute {name!r}")
    return str(_abi.library().kpk_version().decode())

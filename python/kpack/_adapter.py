"""The adapter, with no launcher."""

import ctypes
import json
import os
from typing import Any

from . import _abi
from ._abi import AnyPath, listed, setting_texts
from ._package import Loader
from ._tool import Paths, run


def enable(*, profile: Paths = (), record: AnyPath | None = None, **settings: Any) -> None:
    """Does what `kpack run` does, for this process and those that it starts. Call it before the first CUDA call.

    It takes any KPACK_ variable by its name, as in `cache_dir="/var/cache/app"`. It raises `kpack.Error` if CUDA has
    been initialised without kpack, and then changes nothing.
    """
    Loader(**settings)  # It checks the names and the values.
    given = {
        "KPACK_" + name.upper().replace("-", "_").removeprefix("KPACK_"): value
        for name, value in setting_texts(settings).items()
    }
    # The tool makes the paths absolute, since the program may change its folder.
    variables = run("env", variables=given, profile=listed(profile), record=record)
    _abi.call("kpk_adapter_enable")
    os.environ.update(given | variables)


def status() -> dict[str, Any]:
    """What the adapter's status file would hold now."""
    buffer = ctypes.create_string_buffer(0)
    # It may grow between two calls.
    while (length := _abi.library().kpk_adapter_get_status(buffer, ctypes.c_size_t(len(buffer)))) >= len(buffer):
        buffer = ctypes.create_string_buffer(2 * length + 1)
    return dict(json.loads(buffer.value))

"""Compiling that goes on in the background."""

import ctypes
import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _abi
from ._abi import call

_UNTIL_DONE, _UNTIL_READY = 0, 1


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


def _progress_of(raw: _abi.Progress) -> Progress:
    done, total, cached, failed = (
        getattr(raw.needed, key) + getattr(raw.background, key) for key in ("done", "total", "cached", "failed")
    )
    compiling = os.fsdecode(raw.compiling).splitlines()
    return Progress(done, total, cached, failed, raw.fraction, raw.eta_seconds, bool(raw.ready), compiling)


def prepare(show: Callable[[Progress], object] | None = None) -> Progress:
    """Waits for the kernels and NVRTC programs of the profiles, and for the open packages. It initialises CUDA.

    It calls `show` ten times a second, and returns what it has given to that last.
    """
    timeout = 0
    while True:
        progress = _progress_of(_abi.query("kpk_prepare", _abi.Progress(), ctypes.c_int64(timeout)))
        if show:
            show(progress)
        if progress.done == progress.total:
            return progress
        timeout = 100


def show_in(bar: Any) -> Callable[[Progress], None]:
    """A callback for `prepare` and `Package.warm_up` that moves a tqdm bar."""

    def show(progress: Progress) -> None:
        bar.total = progress.total
        bar.update(progress.done - bar.n)

    return show


class Warmup:
    """Its work goes on for as long as the package is open, whether or not this object is kept."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._handle = _abi.own(self, handle, "kpk_warmup_release")

    def __repr__(self) -> str:
        now = self.progress()
        state = "not ready" if not now.ready else "ready" if now.done == now.total else "the rest in the background"
        return f"<kpack.Warmup: {now.done} of {now.total} units, {state}>"

    def progress(self) -> Progress:
        """Never waits."""
        return _progress_of(_abi.query("kpk_warmup_get_progress", _abi.Progress(), self._handle))

    def wait(self, timeout: float | None = None, *, until_ready: bool = False) -> bool:
        """False if the seconds run out. With `until_ready` it waits only for the needed units. Raises if one fails."""
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        goal = _UNTIL_READY if until_ready else _UNTIL_DONE
        while True:
            # In short steps, between which Python runs its signal handlers.
            step = min(max(end - time.monotonic(), 0), 0.1)
            if call("kpk_warmup_wait", self._handle, goal, ctypes.c_int64(math.ceil(step * 1000))):
                return True
            if time.monotonic() >= end:
                return False

    def pause(self) -> None:
        call("kpk_warmup_pause", self._handle)

    def resume(self) -> None:
        call("kpk_warmup_resume", self._handle)

    def cancel(self) -> None:
        """What is finished stays in the cache."""
        call("kpk_warmup_cancel", self._handle)

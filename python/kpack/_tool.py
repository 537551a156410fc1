"""The commands of the tool that suit a script."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from ._abi import INVALID_ARGUMENT, IO_ERROR, TOOL, AnyPath, Error, listed

Paths = AnyPath | Sequence[AnyPath]
Names = str | Sequence[str]
_BAD_USAGE = 2


class Report(dict[str, Any]):
    """A command's JSON, whose keys docs/reference.md lists. It is false if the command has failed."""

    def __init__(self, command: str, fields: dict[str, Any], succeeded: bool) -> None:
        super().__init__(fields)
        self._command, self._succeeded = command, succeeded

    def __bool__(self) -> bool:
        return self._succeeded

    def __repr__(self) -> str:
        """A library's report lists thousands of modules."""
        if self._command == "explain":
            return "\n".join(device["summary"] for device in self["devices"])
        fields = (
            f"{key}=[{len(value)} items]" if isinstance(value, list) and value else f"{key}={value!r}"
            for key, value in self.items()
        )
        return f"<kpack {self._command}: {', '.join(fields)}>"


def run(
    command: str,
    paths: Paths = (),
    *,
    progress: bool = False,
    variables: Mapping[str, str] | None = None,
    **options: object,
) -> Report:
    """An option that is None or False is left out, and a list is repeated. Raises if the job cannot start."""
    line = [os.fspath(TOOL), "--print-exit-status", *command.split(), "--json"]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            line.append(flag)
        elif value is not None and value is not False:
            line += [f"{flag}={each}" for each in (value if isinstance(value, list | tuple) else [value])]
    # A path that starts with a dash must not be taken for an option.
    line += [f"./{path}" if path.startswith("-") else path for path in listed(paths)]
    result = subprocess.run(
        line,
        stdout=subprocess.PIPE,
        stderr=None if progress else subprocess.PIPE,
        env={**os.environ, **(variables or {})},
        check=False,
    )
    # The return code is 0 in a program that ignores SIGCHLD, so the tool prints its own.
    output, mark, printed = result.stdout.rpartition(b"exit status ")
    if not (mark and printed.strip().isdigit()):
        raise Error(IO_ERROR, f"kpack {command} was killed or has crashed (return code {result.returncode})")
    status = int(printed)
    fields = json.loads(output or "{}") or {"error": f"kpack {command} ended with status {status}"}
    if "error" in fields:
        raise Error(INVALID_ARGUMENT if status == _BAD_USAGE else IO_ERROR, fields["error"])
    return Report(command, fields, status == 0)


def explain(
    paths: Paths,
    device: Names | None = None,
    *,
    driver: str | int | None = None,
    profile: Paths = (),
    exclude: Names = (),
) -> Report:
    """Whether the code runs at once, stalls or cannot run, on this machine's GPUs or on `device`."""
    return run("explain", paths, device=device, driver=driver, profile=listed(profile), exclude=listed(exclude))


def check(
    paths: Paths,
    device: Names,
    *,
    driver: str | int | None = None,
    require: str | None = None,
    max_stall: float | None = None,
    exclude: Names = (),
) -> Report:
    """False if a library cannot run on one of the GPUs, or with `require="sass"` would need a compiler."""
    return run(
        "check", paths, device=device, driver=driver, require=require, max_stall=max_stall, exclude=listed(exclude)
    )


def retarget(
    path: AnyPath,
    output: AnyPath | None = None,
    device: Names | None = None,
    *,
    driver: str | int | None = None,
    drop: Names | None = None,
    allow_gaps: bool = False,
    in_place: bool = False,
    exclude: Names = (),
    profile: Paths = (),
    progress: bool = False,
) -> Report:
    """Adds SASS for more GPUs, in a copy or in place. Raises if there are gaps and they are not allowed."""
    report = run(
        "retarget",
        path,
        progress=progress,
        output=None if output is None else os.fspath(output),
        in_place=in_place,
        exclude=listed(exclude),
        profile=listed(profile),
        device=device,
        driver=driver,
        drop=drop,
        allow_gaps=allow_gaps,
    )
    if not report:
        gap = report["gaps"][0]
        raise Error(
            IO_ERROR,
            f"nothing has been written, because there is no SASS for {gap['device']} in {gap['module']}: "
            f"{gap['reason']}. Pass allow_gaps=True for a copy that lacks {len(report['gaps'])} such images.",
        )
    return report

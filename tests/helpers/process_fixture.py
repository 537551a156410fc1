"""Looking at running processes, and several `kpack warm` processes at once."""

import fcntl
import json
import os
import re
import struct
import subprocess
from pathlib import Path

from adapter_fixture import AdapterTest, ptx_image
from kpack_test import TOOL


def state_of(process):
    """The fields of /proc/PID/stat from the state on, or none if it is gone."""
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def children_of(parent):
    return [int(each) for each in os.listdir("/proc") if each.isdigit() and state_of(each)[1:2] == [str(parent)]]


def is_locked(path):
    """A lease's file is open a moment before it is locked."""
    whole_file = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
    with open(path, "rb") as file:
        return struct.unpack_from("h", fcntl.fcntl(file, fcntl.F_OFD_GETLK, whole_file))[0] != fcntl.F_UNLCK


def is_compiling(child):
    """How many units' leases the process has open and locked."""
    try:
        links = [os.readlink(path) for path in Path(f"/proc/{child.pid}/fd").iterdir()]
        return sum(is_locked(link) for link in links if re.search(r"/[0-9a-f]{32}(-background)?\.lock$", link))
    except OSError:
        return 0


class ProcessTest(AdapterTest):
    most_seconds_until = 60

    def package(self, name, count, steps):
        source = self.write(f"{name}.ptx", ptx_image(*(f"{name}{i}" for i in range(count)), steps=steps)[3])
        self.kpack("build", "-o", f"{name}.kpk", source)
        return f"{name}.kpk"

    def start(self, package, **env):
        """It waits for a line on its standard input."""
        command = ["sh", "-c", 'read -r _; exec "$@"', "sh", TOOL, "warm", "--json", "--device", "sm_90", package]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = subprocess.Popen(command, env=self.environment | env, cwd=self.folder, text=True, **pipes)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    def release(self, *children):
        for child in children:
            child.stdin.write("\n")
            child.stdin.flush()
        return children[0]

    def finish(self, child):
        output, self.log = child.communicate(timeout=200)
        self.assertEqual(child.returncode, 0, self.log)
        return json.loads(output)

"""kpack.exe under Wine, beside the tool for Linux. ctest starts Wine, and gives the paths in the environment."""

import json
import os
import subprocess
import time
from pathlib import Path

from adapter_fixture import ptx_image
from kpack_test import SOURCE
from retarget_fixture import RetargetTest

PROGRAMS = Path(os.environ["TEST_WINDOWS_PROGRAMS"])
WINDOWS_TOOL = PROGRAMS / "kpack.exe"
PREFIX = Path(os.environ["WINEPREFIX"])
DOTNET = SOURCE / ".deps/windows/dotnet/dotnet/dotnet.exe"
DOTNET_CONFIG = '{"runtimeOptions": {"framework": {"name": "Microsoft.NETCore.App", "version": "8.0.0"}}}'
USER_TICKS = 11  # The field of /proc/PID/stat, counted from the state.
TICKS_TO_START = 20
LONG_COMPILE = 80000  # Steps, which take ptxas far longer than:
TIME_TO_DIE = 10  # Seconds.


def on_windows(path):
    return "Z:" + str(path).replace("/", "\\")


class WineTest(RetargetTest):
    """`kpack` and `json` run the tool for Linux, with a cache of its own."""

    def setUp(self):
        super().setUp()
        self.windows_cache = self.folder / "windows-cache"
        del self.environment["KPACK_STATUS_FILE"]

    def for_wine(self, env=None):
        return {"KPACK_CACHE_DIR": on_windows(self.windows_cache)} | (env or {})

    def needs_tool(self):
        if "TEST_WITHOUT_TOOL" in os.environ:
            self.skipTest("tools/dev windows builds kpack.exe only without --core")

    def wine(self, *command, env=None, **options):
        if WINDOWS_TOOL in command:
            self.needs_tool()
        return self.execute("wine", *command, env=self.for_wine(env), **options)

    def dotnet(self, program, *arguments, env=None, **options):
        program.with_suffix(".runtimeconfig.json").write_text(DOTNET_CONFIG)
        env = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1"} | (env or {})
        return self.wine(DOTNET, on_windows(program), *arguments, env=env, **options)

    def windows_json(self, command, *arguments, **options):
        return json.loads(self.wine(WINDOWS_TOOL, *command.split(), "--json", *arguments, **options).stdout)

    def windows_warm(self, *arguments, **options):
        """Returns how many units were compiled, and how many cached."""
        report = self.windows_json("warm", "--device", "sm_90", *arguments, **options)
        return report["compiled"], report["cached"]

    def launch(self, package, *kernels, **options):
        """Returns the log."""
        result = self.wine(PROGRAMS / "host.exe", "launch", package, *kernels, **options)
        self.assertEqual(result.stdout.split(), list(kernels))
        return result.stderr

    def package(self, *kernels, steps=0):
        self.kpack("build", "-o", "k.kpk", self.write("k.ptx", ptx_image(*kernels, steps=steps)[3]))
        return "k.kpk"

    def start(self, *command, env=None):
        if WINDOWS_TOOL in command:
            self.needs_tool()
        environment = self.environment | self.for_wine(env)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        child = subprocess.Popen(["wine", *command], env=environment, cwd=self.folder, text=True, **pipes)
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    def start_warm(self, package, **options):
        return self.start(WINDOWS_TOOL, "warm", "--json", "--device", "sm_90", package, **options)

    def compilers(self):
        """The processes of ptxas.exe that this test's programs have started and that are compiling."""
        mark = f"KPACK_CACHE_DIR={on_windows(self.windows_cache)}".encode()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if (
                    b"--gpu-name" not in (process / "cmdline").read_bytes()
                    or mark not in (process / "environ").read_bytes()
                ):
                    continue
                if int((process / "stat").read_text().rpartition(")")[2].split()[USER_TICKS]) > TICKS_TO_START:
                    found.append(int(process.name))
            except OSError:
                continue
        return found

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        return result

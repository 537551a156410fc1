"""Colour, bars and Ctrl-C."""

import re
import signal
import subprocess
import time

from adapter_fixture import ptx_image
from kpack_test import TOOL, ProgramTest, run_on_terminal


class Manners(ProgramTest):
    def on_terminal(self, *arguments, columns=80, **env):
        environment = self.environment | {"TERM": "xterm", "NO_COLOR": ""} | env
        return run_on_terminal([TOOL, *arguments], columns, env=environment, cwd=self.folder)[1]

    def test_colour_is_for_terminals_that_want_it(self):
        check = ("check", self.write_ptx("k.ptx", "a"), "--device", "sm_75")
        shown = self.on_terminal(*check)
        self.assertEqual(shown.count("\x1b[1;31m"), 2, shown)
        self.assertNotIn("\x1b", self.on_terminal(*check, NO_COLOR="1"))
        self.assertNotIn("\x1b", self.error(*check))

    def test_a_long_build_shows_a_bar_that_fits(self):
        inputs = [self.write(f"{name}.ptx", ptx_image(name, steps=6000)[3]) for name in "ab"]
        shown = self.on_terminal("build", "-o", "k.kpk", "--arch", "sm_90", *inputs, columns=56, KPACK_JOBS="1")
        self.assertRegex(shown, r"assembling \[#+-*\] +\d+%  [12]/2, ")
        self.assertEqual(max(len(bar) for bar in re.findall("kpack: assembling[^\r]*", shown)), 55)

    def test_a_warm_up_gives_its_time_once(self):
        result = self.kpack("warm", "--device", "sm_90", self.write("k.ptx", ptx_image("a", steps=3000)[3]))
        self.assertEqual((result.stdout, result.stderr.count(", in ")), ("1 unit: 1 compiled, 0 cached, 0 failed\n", 1))

    def test_ctrl_c_keeps_what_is_finished(self):
        self.kpack("build", "-o", "k.kpk", self.write("k.ptx", ptx_image(*"abcdefgh", steps=1000)[3]))
        command = [TOOL, "warm", "k.kpk", "--device", "sm_90"]
        with subprocess.Popen(
            command,
            env=self.environment | {"KPACK_JOBS": "1"},
            cwd=self.folder,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as child:
            while not any(self.cache.glob("v1/*/*.kpe")):
                time.sleep(0.005)
            child.send_signal(signal.SIGINT)
        self.assertEqual(child.returncode, -signal.SIGINT)
        self.assertGreater(self.warm("k.kpk")[2], 0)

    def test_a_header_never_replaces_a_file_of_the_users(self):
        flags = (self.write_ptx("k.ptx", "a"), "--namespace", "model")
        self.assertIn("kpack did not make it", self.error("header", "-o", "k.ptx", *flags, status=2))

    def test_control_characters_in_a_path_never_reach_the_terminal(self):
        path = self.write_ptx("a\x1b[2J.ptx", "k")
        for command in ("inspect", "verify", "explain", "check", "warm"):
            for given in (path, f"{path}.absent"):
                run = subprocess.run(
                    [TOOL, command, "--device", "sm_90", given], env=self.environment, capture_output=True, check=False
                )
                self.assertNotIn(b"\x1b", run.stdout + run.stderr, command)
                self.assertTrue(run.stdout + run.stderr)

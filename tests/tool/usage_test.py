"""Help, hints, the common options, completion and the manual page."""

import os
import pty
import re
import select
import shutil
import subprocess

from kpack_test import SOURCE, TOOL, ProgramTest


class Usage(ProgramTest):
    def commands(self):
        commands = re.findall(r"^  (\w+) ", self.kpack("--help").stdout.split("Subcommands:")[1], flags=re.M)
        self.assertLess({"build", "retarget", "help"}, set(commands))
        return commands

    def test_every_command_has_examples_and_a_section_in_the_manual(self):
        page = (SOURCE / "docs/reference.md").read_text()
        for command in self.commands():
            text = self.kpack(command, "--help").stdout
            self.assertRegex(text, f"Examples:\n.*kpack {command}")
            self.assertEqual(self.kpack("help", command).stdout.strip(), text.strip())
            self.assertIn(f"`kpack {command}", page)
        self.assertIn("--max-age", self.kpack("help", "cache", "prune").stdout)
        self.assertEqual(self.kpack("help").stdout.strip(), self.kpack("-h").stdout.strip())
        self.assertEqual(self.kpack("-V").stdout, self.kpack("--version").stdout)

    def test_a_slip_gets_the_nearest_word(self):
        for line, hint in (
            ("explian x", "no command 'explian'. Did you mean 'explain'?"),
            ("help retraget", "Did you mean 'retarget'?"),
            ("cache stat", "'kpack cache' has no command 'stat'. Did you mean 'stats'?"),
            ("cache frobnicate", "It has stats, verify, prune"),
            ("warm x --devcie=sm_90", "'kpack warm' has no option '--devcie'. Did you mean '--device'?"),
            ("check x --dev sm_90", "Did you mean '--device'?"),
            ("run ls -l", "kpack run -- ls -l"),
            ("-j 2 run --record p ls -q", "kpack run -- ls -q"),
            ("warm x -j many", "jobs: 'many' is not a number"),
        ):
            self.assertIn(hint, self.error(*line.split(), status=2))

    def test_a_program_that_cannot_start_gives_a_shells_status(self):
        self.write("server", "")
        self.assertIn("Write ./server", self.error("run", "--", "server", status=127))
        self.assertIn("Permission denied", self.error("run", "--", "./server", status=126))

    def test_the_common_options_go_before_or_after_the_command_and_reach_the_program(self):
        show = ("--", "printenv", "KPACK_JOBS", "KPACK_CACHE_DIR", "KPACK_PROGRESS")
        flags = ("-q", "-j3", "--cache-dir", "mine")
        for line in ((*flags, "run", *show), ("run", *flags, *show)):
            self.assertEqual(self.kpack(*line).stdout.splitlines(), ["3", str(self.folder / "mine"), "off"])
        result = self.kpack("warm", self.write_ptx("k.ptx", "a"), "--device", "sm_90", *flags)
        self.assertEqual((result.stdout, result.stderr, self.cache.exists()), ("", "", False))
        self.assertEqual(self.json("cache", "stats", "--cache-dir", "mine")["misses"]["absent"], 1)
        self.assertIn("cannot open absent", self.error("-q", "inspect", "absent"))

    def test_bash_completes_commands_options_and_values(self):
        self.write("kpack.bash", self.kpack("completion", "bash").stdout)
        script = 'source kpack.bash; COMP_WORDS=(kpack "$@"); COMP_CWORD=$#; _kpack; echo "${COMPREPLY[*]}"'
        for words, expected in (
            (["re"], "retarget"),
            (["-q", "cache", "p"], "prune"),
            (["cache", "prune", "--max"], "--max-size --max-age"),
            (["check", "x", "--device", "sm_12"], "sm_120 sm_121"),
            (["check", "--require", ""], "sass"),
            (["run", "--", "ls", "-"], ""),
            (["inspect", ""], ""),
        ):
            self.assertEqual(self.execute("bash", "-c", script, "bash", *words).stdout.strip(), expected)

    def test_zsh_completes_commands_options_and_values(self):
        if not shutil.which("zsh"):
            self.skipTest("this test needs zsh")
        self.write("functions/_kpack", self.kpack("completion", "zsh").stdout)
        start = 'fpath+=$PWD/functions; autoload compinit; compinit -uD; kpack() { print "got $*." }\n'
        lines = "kpack ret\t--allow\t\nkpack cache pr\t--max-s\t1\nkpack check --require \t\nexit\n"
        terminal, shell = pty.openpty()
        with subprocess.Popen(["zsh", "-f"], cwd=self.folder, stdin=shell, stdout=shell, stderr=shell) as zsh:
            os.write(terminal, start.encode() + b"print st''arted\n")
            shown = b""
            while zsh.poll() is None or select.select([terminal], [], [], 0)[0]:
                shown += os.read(terminal, 4096) if select.select([terminal], [], [], 0.1)[0] else b""
                if lines and re.search(rb"started.*\[\?2004h", shown, flags=re.S):
                    os.write(terminal, lines.encode())
                    lines = ""
        for descriptor in (terminal, shell):
            os.close(descriptor)
        self.assertEqual(
            re.findall(r"got ([^$]*?)\.\r", shown.decode()),
            ["retarget --allow-gaps", "cache prune --max-size 1", "check --require sass"],
        )

    def test_the_manual_page_has_every_command_and_no_fault(self):
        if not shutil.which("groff"):
            self.skipTest("this test needs groff")
        self.write("kpack.1", self.execute(TOOL, "help", "--man").stdout)
        page = self.execute("groff", "-man", "-ww", "-Tascii", "-P-cbou", "kpack.1")
        self.assertEqual(page.stderr, "")
        for part in (*(f"   kpack {command}\n" for command in self.commands()), "--drop LIST", "KPACK_JOBS"):
            self.assertIn(part, page.stdout)

"""The commands that the README and the recipes show, and the links between the pages."""

import json
import os
import re
import shlex
import shutil
import subprocess
import time

import servers
from adapter_fixture import AdapterTest, fatbin, ptx_image
from kpack_test import BUILD, SOURCE, compiled_in

PAGES = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]
MOST_WORDS = 13_000
# Each page whose commands a test runs. Those of performance.md are the benchmarks.
WITH_COMMANDS = (
    "README.md",
    *(f"docs/{name}.md" for name in ("install", "run", "retarget", "library", "deploy", "remote")),
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (SOURCE / page).read_text(), flags=re.M | re.S)


def without_figures(text):
    return re.sub(r"[\d.]+( m?s\b| workers?)?", "N", text)


class Commands(AdapterTest):
    def setUp(self):
        super().setUp()
        self.environment["PATH"] = f"{BUILD / 'bin'}:{os.environ['PATH']}"
        self.environment["FAKE_CUDA_DEVICES"] = "89"
        del self.environment["KPACK_STATUS_FILE"]
        library = self.library("libengine.so", one=fatbin(ptx_image("a", "b")), wrapped=True)
        main = '#include "adapter/script.hpp"\nint main() { Script script; for (auto* step : {%s}) script.run(step); }'
        steps = ", ".join(f'"{step}"' for step in (f"open={library}", "init", "load=one", "kernel=a", "pause"))
        include = re.search("KPACK_CUDA_INCLUDE_DIR:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text())[1]
        flags = ("-std=c++20", f"-I{SOURCE}/tests", f"-I{include}", "-Wl,--no-as-needed", library)
        self.compile = ("c++", "-o", "server", self.write("server.cpp", main % steps), *flags)
        self.execute(*self.compile)

    def run_line(self, line):
        """Returns its output. `tools/dev release` tests the wheel, and the rest of tools/dev is what runs this."""
        words = shlex.split(line, comments=True)
        if words[0] == "tools/dev":
            self.assertRegex(self.execute(SOURCE / "tools/dev", "--help").stdout, f"\n  {words[1]} ")
        elif words[:2] == ["pip", "install"]:
            self.assertIn(f'self.find("{words[2]}")', (SOURCE / "tests/release/check_release.py").read_text())
        elif words[0] == "export":
            exported = self.execute("sh", "-c", f"{line}; env -0").stdout
            self.environment = dict(pair.split("=", 1) for pair in exported.split("\0") if pair)
        else:
            return self.execute("sh", "-c", f"exec </dev/null 1>&2; {line}").stderr
        return ""

    def run_page(self, page, replacements=()):
        text = "".join(blocks(page, "sh"))
        for old, new in replacements:
            text = text.replace(old, str(new))
        return [self.run_line(line) for line in text.splitlines()]

    def test_the_readme_prints_what_it_shows(self):
        (self.folder / "build").symlink_to(BUILD)
        for session in blocks("README.md", "console"):
            for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, flags=re.M):
                output = without_figures(self.run_line(command))
                self.assertIn(without_figures(shown.removeprefix("...\n")), output)
        self.run_page("README.md")
        self.kpack("check", "fixed/libengine.so", "--device", "H100", "--require", "sass")

    def test_installing(self):
        self.assertIn("nvPTXCompiler", self.run_page("docs/install.md")[0])

    def test_running(self):
        self.write("bin/srun", '#!/bin/sh\nexec "$@"\n').chmod(0o755)
        for launcher in ("torchrun", "python"):
            self.write(f"bin/{launcher}", "#!/bin/sh\n./server & ./server; wait\n").chmod(0o755)
        self.environment["PATH"] = f"{self.folder}/bin:{self.environment['PATH']}"
        paths = (("/opt/kpack", BUILD), ("/opt/limiter.so", "libm.so.6"), ("train.profile", "server.profile"))
        self.assertEqual(compiled_in("".join(self.run_page("docs/run.md", paths))), ["a"])
        self.assertEqual((self.folder / "server.profile").read_text(), "a @ libengine.so#1\n")
        self.assertTrue(json.loads((self.folder / "start.json").read_text())["traceEvents"])

    def test_retargeting(self):
        shutil.copy(self.folder / "libengine.so", self.write(".venv/lib/libengine.so", ""))
        self.run_page("docs/retarget.md")
        self.kpack("check", ".venv", "--device", "B200", "--require", "sass")

    def test_linking(self):
        self.execute(*self.compile, f"-L{BUILD}/lib", f"-Wl,-rpath={BUILD}/lib", "-lkpack_adapter")
        self.write("server.profile", "a @ libengine.so#1\n")
        for name in ("gemm", "attention"):
            self.write(f"{name}.cu", f"__global__ void {name}(float* x) {{ *x = 1; }}")
        self.run_page("docs/library.md")
        self.kpack("warm", "server", "--device", "L4", "--check", "--cache-dir", "empty")
        self.kpack("check", "model.kpk", "--device", "H100", "--require", "sass")

    def test_filling_a_remote(self):
        self.write("server.profile", "a @ libengine.so#1\n")
        with servers.redis(self.folder) as (port, _):
            log = "".join(self.run_page("docs/remote.md", [("cache:6379", f"127.0.0.1:{port}")]))
        self.assertIn("3 units: 3 compiled", log)

    def test_the_image_starts_with_no_compile_and_the_pod_becomes_ready(self):
        page = "docs/deploy.md"
        record, check, from_cache, metrics = blocks(page, "sh")
        self.run_line(record)
        steps = [
            line.replace("/app", str(self.folder)).split(" ", 1) for line in blocks(page, "dockerfile")[0].splitlines()
        ]
        for verb, rest in steps:
            if verb == "RUN":
                self.run_line(rest)
            elif verb == "ENV":
                self.environment |= dict(pair.split("=") for pair in rest.split())
        self.run_line(check)
        self.assertIn("1 unit: 0 compiled, 1 cached", self.run_line(from_cache))
        self.run_line(metrics)
        self.assertIn("kpack_ready", next(self.folder.glob("metrics/*.prom")).read_text())

        pod = blocks(page, "yaml")[0].replace("/var/kpack", str(self.folder / "volume"))
        self.environment |= dict(re.findall(r"\{name: (KPACK_\w+), value: (.*)\}", pod))
        probe = re.search(r"command: \[(.*)\]", pod)[1].replace('"', "").split(", ")
        self.execute(*probe, status=1)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(
            json.loads(dict(steps)["CMD"]), env=self.environment, cwd=self.folder, text=True, **pipes
        ) as pod:
            while subprocess.run(probe, env=self.environment, capture_output=True, check=False).returncode != 0:
                self.assertIsNone(pod.poll())
                time.sleep(0.02)
            log = pod.communicate("\n")[1]
        self.assertEqual((pod.returncode, compiled_in(log), "warning" in log), (0, [], False))


class Pages(AdapterTest):
    def test_every_link_leads_to_a_page_and_a_heading(self):
        for page in PAGES:
            prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
            for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
                text = (page.parent / target if target else page).read_text()
                headings = re.findall(r"^#+ (.*)", text.lower(), flags=re.M)
                anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                self.assertTrue(anchor in ["", *anchors], f"{page.name} links to {target}#{anchor}")

    def test_the_users_pages_are_short_and_their_commands_are_run(self):
        pages = {str(page.relative_to(SOURCE)): page.read_text() for page in PAGES if page.parent.name != "dev"}
        self.assertLessEqual(sum(len(text.split()) for text in pages.values()), MOST_WORDS)
        self.assertEqual({name for name, text in pages.items() if "```sh" in text}, set(WITH_COMMANDS))

    def test_every_error_code_is_described(self):
        text = (SOURCE / "docs/reference.md").read_text()
        for name in re.findall(r"KPK_(ERROR_\w+) =", (SOURCE / "include/kpack/kpack.h").read_text()):
            self.assertIn(f"`{name}`", text)

    def test_every_setting_is_described(self):
        text = "".join((SOURCE / f"docs/{name}.md").read_text() for name in ("reference", "remote"))
        for name in self.json("doctor")["settings"]:
            self.assertTrue(name.startswith("CUDA_") or f"`{name}`" in text, name)

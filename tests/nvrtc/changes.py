"""Changes a compile's inputs at random, and compares kpack's answers with NVRTC's own. `tools/dev nvrtc` runs it.

Each input has only a few values, so that earlier states come back and most answers come from the cache.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

BUILD = Path(os.environ["TEST_BUILD_DIR"])
CLIENT = (sys.executable, "-S", Path(__file__).with_name("client.py"))
NVRTC = str(next(Path(os.environ["CUDACXX"]).resolve().parents[1].glob("lib*/libnvrtc.so.1[0-9]")))

FILES = ("a/x.h", "b/x.h", "work/x.h", "a/y.h", "b/y.h", "b/deep/z.h", "a/deep/z.h")
TEXTS = {
    "x.h": (
        "#define X 1\n",
        "#define X 2\n",
        "#define X sizeof(__FILE__)\n",
        "enum { X = sizeof(__FILE__) };\n",
        "enum { X = __FILE__[sizeof(__FILE__) - 8] };\n",
        '#include "deep/z.h"\n#define X Z\n',
        "#define X 3\n#warning old\n",
        "syntax error\n",
    ),
    "y.h": ("#pragma once\nenum { Y = 1 };\n", "#pragma once\nenum { Y = 2 };\n", '#include "../a/x.h"\n#define Y X\n'),
    "z.h": ("#define Z 5\n", "#define Z 6\n"),
}
KERNEL = "template <class T> __global__ void k(T* p) { *p = VALUE; }\n"
CHOICES = {
    "source": (
        '#include "x.h"\n#define VALUE X\n',
        "#include <x.h>\n#define VALUE X + D\n",
        "#if __has_include(<y.h>)\n#include <y.h>\n#else\n#define Y 9\n#endif\n#define VALUE Y\n",
        '#include "PREFIX/a/x.h"\n#define VALUE X\n',
        '#include "../a/y.h"\n#include <y.h>\n#define VALUE Y\n',
        "#define VALUE sizeof(__FILE__)\n",
    ),
    "name": ("k.cu", None, "PREFIX/a/k.cu", "PREFIX/work/other.cu"),
    "includes": (["-IPREFIX/a", "-IPREFIX/b"], ["-IPREFIX/b", "-IPREFIX/a"], ["-I../a"], ["--include-path=PREFIX/b/"]),
    "options": ([], ["-DD=1"], ["-DD=2"], ["-DD=1", "-lineinfo"], ["-DD=1", "--pre-include=deep/z.h"], ["--unknown"]),
    "arch": ("compute_80", "compute_80", "sm_90"),
    "headers": ({}, {}, {"x.h": "#define X 7\n"}, {"y.h": "#define Y 8\n"}),
    "expressions": (["k<int>"], ["k<float>", "k<int>"]),
}


class World:
    """A tree of headers, which can move, and a call."""

    def __init__(self, folder, seed):
        self.random, self.folder, self.prefix = random.Random(seed), folder, folder / "p"
        self.chosen = {name: values[0] for name, values in CHOICES.items()}
        for name in FILES:
            (self.prefix / name).parent.mkdir(parents=True, exist_ok=True)

    def change_file(self):
        path = self.prefix / self.random.choice(FILES)
        action = self.random.choice(("write", "write", "write", "remove", "remove", "link", "folder"))
        text = self.random.choice(TEXTS[path.name])
        if action == "write" and path.is_file():
            before = path.stat()
            path.write_text(text)
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
            return
        path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
        if action == "write":
            path.write_text(text)
        elif action == "folder":
            path.mkdir()
        elif action == "link" and path.parent.name == "b":
            path.symlink_to(f"../a/{path.name}")

    def change(self):
        kind = self.random.choices(("file", "call", "move"), (6, 3, 1))[0]
        if kind == "file":
            self.change_file()
        elif kind == "call":
            name = self.random.choice(list(CHOICES))
            self.chosen[name] = self.random.choice(CHOICES[name])
        else:
            self.prefix = self.prefix.rename(self.folder / self.random.choice(("p", "q", "longer")))

    def call(self):
        chosen = json.loads(json.dumps(self.chosen).replace("PREFIX", str(self.prefix)))
        options = [*chosen.pop("includes"), *chosen["options"], f"--gpu-architecture={chosen.pop('arch')}"]
        more = {"source": chosen["source"] + KERNEL, "options": options, "folder": str(self.prefix / "work")}
        return chosen | more | {"library": NVRTC}


def compare(seed, count, folder):
    """Returns the status of a process that has been served `count` calls, and the differences."""
    world, differences = World(folder / "world", seed), []
    environment = {name: value for name, value in os.environ.items() if not name.startswith("KPACK_")}
    environment |= {"KPACK_CACHE_DIR": str(folder / "cache"), "KPACK_STATUS_FILE": str(folder / "status")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    with (
        subprocess.Popen(CLIENT, **pipes) as alone,
        subprocess.Popen([BUILD / "bin/kpack", "-q", "run", "--", *CLIENT], **pipes) as served,
    ):
        for step in range(count):
            world.change()
            for client in alone, served:
                print(json.dumps(world.call()), file=client.stdin, flush=True)
            expected, actual = (json.loads(client.stdout.readline()) for client in (alone, served))
            if expected != actual:
                wrong = {key: (value, actual[key]) for key, value in expected.items() if value != actual[key]}
                differences.append(f"seed {seed}, change {step}: {world.call()} gives {wrong}")
    shutil.rmtree(folder / "world")
    return json.loads((folder / "status").read_text()), differences


def main():
    parser = argparse.ArgumentParser(prog="tools/dev nvrtc", description=__doc__)
    parser.add_argument("--changes", type=int, default=10000)
    parser.add_argument("--first", type=int, default=0, help="the first seed; each makes 250 changes")
    arguments = parser.parse_args()
    totals = Counter(differences=0)
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.changes // 250):
            status, differences = compare(seed, 250, Path(folder))
            totals.update(changes=250, differences=len(differences), served=status["adapter"]["nvrtc_served"])
            totals.update(compiled=status["needed"]["done"] - status["needed"]["cached"])
            print(*differences, dict(totals), sep="\n", flush=True)
    return int(totals["differences"] > 0)


if __name__ == "__main__":
    sys.exit(main())

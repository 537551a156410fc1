"""Checks that kpack's units do what their whole modules do. `tools/dev oracle` runs it."""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from generator import generate
from judge import Judge, Refused, Tools, run
from link_generator import generate_link
from link_judge import LinkJudge

BUILD = Path(os.environ["TEST_BUILD_DIR"])
DEPS = Path(__file__).resolve().parents[2] / ".deps"
TOOLS = Tools(BUILD / "tests/ptxas", DEPS / "oracle/nvidia/cu13/bin/nvdisasm", BUILD / "bin/cut_units")


def judge_text(text, target="sm_90", options=(), tools=TOOLS):
    """Raises Refused if ptxas does not take the module."""
    with tempfile.TemporaryDirectory() as name:
        module = Path(name, "module.ptx")
        module.write_bytes(text if isinstance(text, bytes) else text.encode())
        return Judge(tools, module, target, list(options), Path(name)).judge()


def judge_seed(seed, tools=TOOLS):
    module = generate(seed)
    return judge_text(module.text, module.target, module.options, tools)


def judge_link_seed(seed, tools=TOOLS):
    """Raises Refused if ptxas or nvlink does not take the whole link."""
    link = generate_link(seed)
    with tempfile.TemporaryDirectory() as name:
        pieces = []
        for number, text in enumerate(link.pieces):
            (file := Path(name, f"{number}.ptx")).write_bytes(text.encode())
            pieces.append({"file": str(file), "options": " ".join(["--compile-only", *link.options]), "arch": 75})
        return LinkJudge(tools, pieces, link.target, Path(name)).judge()


def judge_link_in(path, target, every):
    with tempfile.TemporaryDirectory() as name:
        pieces = json.loads(run(TOOLS.cut_units, "--pieces", path, name))
        return LinkJudge(TOOLS, pieces, target, Path(name)).judge(every=every)


def images_in(path):
    """The text and the options of each PTX image in a file."""
    if path.suffix == ".ptx":
        yield path.read_bytes(), []
        return
    with tempfile.TemporaryDirectory() as folder:
        for image in json.loads(run(TOOLS.cut_units, "--extract", path, folder)):
            yield Path(image["file"]).read_bytes(), image["options"].split()


def attempt(job):
    name, function, *arguments = job
    try:
        return name, function(*arguments)
    except Refused as error:
        return name, error


def jobs_for(arguments):
    if not arguments.files:
        judge = judge_link_seed if arguments.links else judge_seed
        return ((f"seed {seed}", judge, seed) for seed in itertools.count(arguments.first))
    if arguments.links:
        return ((str(path), judge_link_in, path, arguments.device, arguments.every) for path in arguments.files)
    every = (
        (f"{path}#{number}", judge_text, text, arguments.device, options)
        for path in arguments.files
        for number, (text, options) in enumerate(images_in(path))
    )
    return itertools.islice(every, arguments.first, None, arguments.every)


def main():
    parser = argparse.ArgumentParser(prog="tools/dev oracle", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="PTX or binaries; with none, generated modules")
    parser.add_argument("--links", action="store_true", help="judge device links, and not modules")
    parser.add_argument("--seconds", type=float, default=3600, help="stop after this long")
    parser.add_argument("--first", type=int, default=0, help="the first seed, or the first module of the files")
    parser.add_argument("--every", type=int, default=1, help="take every so many modules, or bound units")
    parser.add_argument("--device", default="sm_90", help="the architecture for the files")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--show", type=int, metavar="SEED", help="print a generated module")
    arguments = parser.parse_args()
    if arguments.show is not None and arguments.links:
        link = generate_link(arguments.show)
        print(f"// {link.target} {' '.join(link.options)}", *link.pieces, sep="\n")
        return 0
    if arguments.show is not None:
        module = generate(arguments.show)
        print(f"// {module.target} {' '.join(module.options)}\n{module.text}", end="")
        return 0

    totals = Counter(differences=0)
    jobs, start = jobs_for(arguments), time.monotonic()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        while time.monotonic() - start < arguments.seconds and (
            batch := list(itertools.islice(jobs, 8 * arguments.jobs))
        ):
            for name, verdict in pool.map(attempt, batch):
                if isinstance(verdict, Refused):
                    totals["refused by ptxas"] += 1
                    print(f"{name}: ptxas refuses the whole module: {verdict}", flush=True)
                    continue
                totals.update(modules=1, kernels=verdict.kernels, units=verdict.units)
                totals.update({"repeated literals": verdict.copies, "differences": len(verdict.differences)})
                for difference in verdict.differences:
                    print(f"{name}: {difference}", flush=True)
    print(f"In {time.monotonic() - start:.0f} s:", ", ".join(f"{count} {what}" for what, count in totals.items()))
    return 0 if totals["kernels"] > 0 and totals["differences"] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())

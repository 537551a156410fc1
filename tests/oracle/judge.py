"""Judges a cut of a module by what ptxas makes of the module and of each unit. It reads no PTX."""

import functools
import json
import re
import struct
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from cubin import ADDRESS_BANK, CONSTANT_BANK, MANAGED, Cubin
from sass import Listing

# Only these may be in two units, since the host can write any other variable by its name.
LITERAL = re.compile(r"\$str(\$?\d+)?|__unnamed_\d+")
# The names that ptxas makes up, for its own tables and for variables inside functions, are not for the host.
GENERATED = re.compile(r"\$__.*")
FUNCTION_SECTIONS = (".nv.shared.", ".nv.local.", ".nv.constant0.", ".nv.constant2.")

# The low half of an instruction, from sm_70 on.
LOAD_CONSTANT, LOAD_UNIFORM_CONSTANT, MOVE_IMMEDIATE, BARRIER = 0xB82, 0x7AC, 0x802, 0xB1D
NO_REGISTER = 255


class Refused(Exception):
    """ptxas or the splitter would not take some text."""


@dataclass
class Tools:
    ptxas: Path
    nvdisasm: Path
    cut_units: Path


@dataclass
class Cut:
    """What the splitter claims: each unit's file, and the unit and name under which the host finds each symbol."""

    units: list
    places: dict
    tag: str = ""


@dataclass
class Verdict:
    kernels: int = 0
    units: int = 0
    copies: int = 0  # Literals that are in several units.
    differences: list = field(default_factory=list)


def run(*command):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", check=False)
    if result.returncode != 0:
        raise Refused(result.stderr.strip()[:500] or f"{command[0]} ended with {result.returncode}")
    return result.stdout


def bits(word, first, count):
    return (word >> first) & ((1 << count) - 1)


def constant_operand(word):
    """The bank that an instruction reads, and the first bit of its offset, which is None for an indexed read."""
    opcode = bits(word, 0, 12)
    if bits(word, 9, 3) not in (3, 5) or opcode == BARRIER:
        return None, None
    is_indexed = opcode in (LOAD_CONSTANT, LOAD_UNIFORM_CONSTANT) and bits(word, 24, 8) != NO_REGISTER
    return bits(word, 54, 5), None if is_indexed else 37 if opcode == LOAD_UNIFORM_CONSTANT else 38


def slot_fields(words):
    """For each instruction that holds an offset into the table of addresses, that field's first bit and width."""
    fields, last_move = {}, {}
    for at, word in enumerate(words):
        bank, first = constant_operand(word)
        if bits(word, 0, 12) == MOVE_IMMEDIATE:
            last_move[bits(word, 16, 8)] = at
        elif bank == 4 and first is not None:
            fields[at] = (first, 54 - first)
        elif bank == 4 and bits(word, 24, 8) in last_move:  # A call moves its callee's slot into a register first.
            fields[last_move[bits(word, 24, 8)]] = (32, 32)
    return fields


class Judge:
    def __init__(self, tools, module, target, options, folder):
        """Raises Refused if ptxas does not take the whole module."""
        self.tools, self.module, self.target, self.options, self.folder = tools, module, target, options, folder
        self.whole_path = self.compile(module, "whole")

    def compile(self, source, name):
        cubin = self.folder / f"{name}.cubin"
        run(self.tools.ptxas, f"-arch={self.target}", *self.options, source, "-o", cubin)
        return cubin

    def disassemble(self, cubin):
        return Listing(run(self.tools.nvdisasm, "--print-code", cubin))

    def cut_by_kpack(self):
        plan = json.loads(run(self.tools.cut_units, self.module, self.folder, " ".join(self.options)))
        return Cut([self.folder / f"{i}.ptx" for i in range(plan["units"])], plan["places"], plan["tag"])

    def judge(self, cut=None):
        try:
            cut = cut or self.cut_by_kpack()
            units = [Cubin(self.compile(source, f"unit{i}")) for i, source in enumerate(cut.units)]
        except Refused as error:
            return Verdict(differences=[f"ptxas takes the module, but it is refused: {error}"])
        return Comparison(self, cut, units).run()

    def shifted_listing(self, padding):
        """The module's code with `padding` bytes in front of all its constants."""
        text = self.module.read_bytes()
        source = self.folder / "shifted.ptx"
        declaration = b" .visible .const .b8 padding[%d]; " % padding  # ptxas places visible constants first.
        for match in re.finditer(rb"\.address_size\s+64", text):  # Some may be in comments.
            source.write_bytes(text[: match.end()] + declaration + text[match.end() :])
            if "padding" in Cubin(cubin := self.compile(source, "shifted")).variables:
                return self.disassemble(cubin)
        return Listing("")


class Comparison:
    def __init__(self, judge, cut, units):
        self.judge, self.cut, self.units = judge, cut, units
        self.whole = Cubin(judge.whole_path, self.without_tag)
        self.verdict = Verdict(kernels=len(self.whole.kernels), units=len(units))
        self.instances = defaultdict(set)  # For each variable of the module: (unit, its name there).
        self.originals = {}
        self.indexed_readers = {}  # The unit of each function that reads constant memory at a computed address.

    def without_tag(self, name):
        """kpack drops the mark that nvcc puts in static names, and keeps the lengths that mangling needs right."""
        for long, short in [("_INTERNAL_", "_INTERNAL"), ("_GLOBAL__N__", "_GLOBAL__N_1")] if self.cut.tag else []:
            name = name.replace(f"{len(long + self.cut.tag)}{long}{self.cut.tag}", f"{len(short)}{short}")
        return name

    def differ(self, subject, what):
        self.verdict.differences.append(f"{subject}: {what}")

    def run(self):
        self.find_by_name()
        for number, unit in enumerate(self.units):
            for function in unit.functions:
                self.compare_function(function, number)
        self.check_copies()
        self.check_indexed_reads()
        return self.verdict

    def find_by_name(self):
        places = {self.without_tag(name): place for name, place in self.cut.places.items()}
        for kernel in self.whole.kernels:
            holders = [number for number, unit in enumerate(self.units) if kernel in unit.kernels]
            if len(holders) != 1 or list(places.get(kernel, ())) != [holders[0], kernel]:
                self.differ(kernel, f"it is in units {holders}, and the host looks in {places.get(kernel)}")
        for name, variable in self.whole.variables.items():
            if GENERATED.fullmatch(name):
                continue
            number, known_as = places.get(name, (None, None))
            if number is None or known_as not in self.units[number].variables:
                self.differ(name, "the host cannot find it")
            else:
                self.pair(variable, number, self.units[number].variables[known_as])
            for number, unit in enumerate(self.units):
                if name in unit.variables and not LITERAL.fullmatch(name):
                    self.pair(variable, number, unit.variables[name])

    def pair(self, original, number, instance):
        """Notes that `instance` in a unit stands for `original`, and compares the two and what they point to."""
        if self.originals.setdefault((number, instance.name), original.name) != original.name:
            self.differ(instance.name, f"it stands for {original.name} and for {self.originals[number, instance.name]}")
        if (number, instance.name) in self.instances[original.name]:
            return
        self.instances[original.name].add((number, instance.name))
        unit = self.units[number]

        def essentials(cubin, variable):
            offset = variable.offset if variable.section == CONSTANT_BANK else None
            return variable.section, offset, variable.flags & MANAGED, cubin.initial_value(variable)

        if essentials(self.whole, original) != essentials(unit, instance):
            self.differ(original.name, f"its place or initial value differs in unit {number}")
        self.compare_relocations(original.name, self.whole.pointers_in(original), number, unit.pointers_in(instance))

    def compare_relocations(self, subject, expected, number, actual):
        for at in expected.keys() | actual.keys():
            if not self.same_target(expected.get(at), number, actual.get(at)):
                self.differ(subject, f"the address at {at} is another in unit {number}")

    def same_target(self, expected, number, actual):
        if expected is None or actual is None or (expected.kind, expected.addend) != (actual.kind, actual.addend):
            return False
        if expected.symbol.name not in self.whole.variables or actual.symbol.name not in self.units[number].variables:
            return expected.symbol.name == actual.symbol.name
        self.pair(expected.symbol, number, actual.symbol)
        return True

    def compare_function(self, name, number):
        whole, unit = self.whole, self.units[number]
        for prefix in FUNCTION_SECTIONS:
            if whole.data(prefix + name) != unit.data(prefix + name):
                self.differ(name, f"its section {prefix} differs")
        for prefix in (".text.", *FUNCTION_SECTIONS):
            self.compare_relocations(name, whole.relocations[prefix + name], number, unit.relocations[prefix + name])
        if whole.attributes(name) != unit.attributes(name):
            self.differ(name, "its registers, stack or other attributes differ")
        expected, actual = (list(struct.iter_unpack("<QQ", each.data(".text." + name))) for each in (whole, unit))
        if len(expected) != len(actual):
            self.differ(name, f"it has {len(actual)} instructions, not {len(expected)}")
            return
        fields = slot_fields([low for low, _ in expected])
        for at, ((low, high), (unit_low, unit_high)) in enumerate(zip(expected, actual, strict=True)):
            is_same = self.same_slot(low, number, unit_low, *fields[at]) if at in fields else low == unit_low
            if not is_same or high != unit_high:
                self.differ(name, f"the instruction at {16 * at:#x} differs")
                return
            self.follow_constant(name, number, low)

    def same_slot(self, expected, number, actual, first, count):
        ours, theirs = bits(expected, first, count), bits(actual, first, count)
        slots = self.whole.relocations[ADDRESS_BANK], self.units[number].relocations[ADDRESS_BANK]
        return (
            expected ^ (ours << first) == actual ^ (theirs << first)
            and ours % 8 == theirs % 8
            and self.same_target(slots[0].get(ours & ~7), number, slots[1].get(theirs & ~7))
        )

    def follow_constant(self, function, number, word):
        bank, first = constant_operand(word)
        if bank == 3 and first is None:
            self.indexed_readers[function] = number
        elif bank == 3 and (original := self.whole.constant_at(bits(word, first, 54 - first))):
            if instance := self.units[number].constant_at(original.offset):
                self.pair(original, number, instance)
            else:
                self.differ(function, f"it reads {original.name}, which its unit lacks")

    @functools.cached_property
    def listing(self):
        return self.judge.disassemble(self.whole.path)

    def check_copies(self):
        for name, instances in self.instances.items():
            if len(instances) == 1:
                continue
            self.verdict.copies += 1
            if reason := self.why_unique(self.whole.variables[name]):
                self.differ(name, f"it exists {len(instances)} times, although {reason}")

    def why_unique(self, variable):
        if not LITERAL.fullmatch(variable.name) or variable.flags & MANAGED:
            return "the host can write it"
        for holder in self.whole.variables.values():
            if any(pointer.symbol == variable for pointer in self.whole.pointers_in(holder).values()):
                return f"{holder.name} holds its address"
        for slot, relocation in self.whole.relocations[ADDRESS_BANK].items():
            if relocation.symbol == variable and (use := self.listing.identity_evidence(slot)):
                return f"{use.function} writes it, or stores or compares its address: {use.text}"
        return None

    def check_indexed_reads(self):
        def has_all_constants(number):
            return all(number in dict(self.instances[constant.name]) for constant in self.whole.constants())

        suspects = {name for name, number in self.indexed_readers.items() if not has_all_constants(number)}
        if suspects:
            readers = self.judge.shifted_listing(0x1000).unnamed_constant_reads(self.judge.shifted_listing(0x2000))
            for name in suspects & set(map(self.without_tag, readers)):
                self.differ(name, "it reads constant memory through a pointer, and its unit lacks some of that")

"""Judges a cut of a device link by what ptxas and nvlink make of all the pieces and of each unit. It reads no PTX."""

import json
import re
import struct
from collections import defaultdict

from cubin import ADDRESS_BANK, CONSTANT_BANK, EXTERNAL_FUNCTIONS, MANAGED, Cubin
from judge import FUNCTION_SECTIONS, GENERATED, LITERAL, Refused, Verdict, bits, constant_operand, run

# The relocations by which the driver writes an address: where in the place it goes, how, and from which bit on.
ADDRESS_FIELDS = {2: (0, "<Q", 0), 56: (4, "<I", 0), 57: (4, "<I", 32)}
# In .nv.callgraph, these start the lists of calls, of functions whose address is taken, and of indirect callers.
CALLS, TAKEN, CALLING_INDIRECTLY = -1, -2, -3
FIRST_THAT_CANNOT_BIND = 100
COMPILERS_BANK = ".nv.constant2."  # Each kernel has one, for itself and its callees.


def plain(name):
    """ptxas numbers a variable inside a function by its line and by the variables before it."""
    return re.sub(r"(__\d+)?(\$\d+)?$", "", name) if GENERATED.fullmatch(name) else name


def own_attributes(cubin, function):
    """The linker lists the system calls of functions that no kernel reaches under any one kernel."""
    return [each for each in cubin.attributes(function) if each[0] != EXTERNAL_FUNCTIONS]


class CallGraph:
    def __init__(self, cubin):
        self.callees, self.taken, self.calling_indirectly = defaultdict(set), set(), set()
        part = None
        for function, other in struct.iter_unpack("<ii", cubin.data(".nv.callgraph")):
            name = cubin.symbols[function].name
            if function == 0:
                part = other
            elif part == CALLS:
                self.callees[name].add(cubin.symbols[other].name)
            elif part in (TAKEN, CALLING_INDIRECTLY) and name in cubin.functions:
                (self.taken if part == TAKEN else self.calling_indirectly).add(name)

    def reached_from(self, kernels):
        """The linker also keeps functions that no kernel can reach, and drops what only those call."""
        reached, work = set(kernels), list(kernels)
        while work:
            name = work.pop()
            more = (self.callees[name] | (self.taken if name in self.calling_indirectly else set())) - reached
            reached |= more
            work += more
        return reached


def with_addresses(cubin, section, addresses):
    """A section's bytes and remaining relocations, once the driver has written these addresses."""
    data, left = bytearray(cubin.data(section)), {}
    for at, relocation in cubin.relocations[section].items():
        if relocation.symbol.name not in addresses or relocation.kind not in ADDRESS_FIELDS:
            left[at] = relocation
            continue
        offset, form, shift = ADDRESS_FIELDS[relocation.kind]
        value = addresses[relocation.symbol.name] + relocation.addend + struct.unpack_from(form, data, at + offset)[0]
        struct.pack_into(form, data, at + offset, (value >> shift) % (1 << 8 * struct.calcsize(form)))
    return bytes(data), left


class LinkJudge:
    def __init__(self, tools, pieces, target, folder):
        """Each piece is a file and its options. Raises Refused if the whole link fails."""
        self.tools, self.pieces, self.target, self.folder = tools, pieces, target, folder
        self.whole = Cubin(self.link(pieces, "whole"))
        self.can_bind = int(target[3:]) < FIRST_THAT_CANNOT_BIND
        self.systems_shared = 1024 if int(target[3:]) >= 90 else 0
        self.calls = CallGraph(self.whole)
        self.moves = set()
        self.verdict = Verdict(kernels=len(self.whole.kernels))

    def link(self, slices, name):
        objects = []
        for each in slices:
            objects.append(cubin := self.folder / (each["file"].rpartition("/")[2] + ".cubin"))
            if not cubin.exists():
                run(self.tools.ptxas, f"-arch={self.target}", *each["options"].split(), each["file"], "-o", cubin)
        run(self.tools.ptxas.resolve().with_name("nvlink"), f"-arch={self.target}", *objects, "-o", self.folder / name)
        return self.folder / name

    def differ(self, subject, what):
        self.verdict.differences.append(f"{subject}: {what}")

    def cut_by_kpack(self):
        (listed := self.folder / "pieces.json").write_text(json.dumps(self.pieces))
        return json.loads(run(self.tools.cut_units, "--link", listed, self.folder))

    def judge(self, units=None, every=1):
        """With `every`, only so many of the bound units are compiled, and nothing is said of what they lack."""
        try:
            units = units or self.cut_by_kpack()
            cubins = [Cubin(self.link(unit["slices"] or self.pieces, f"unit{i}")) for i, unit in enumerate(units)]
            self.verdict.units += len(units)
            self.check_cut(units, cubins, self.whole.kernels, set(self.whole.variables), {})
            for unit, cubin in zip(units, cubins, strict=True):
                if "data" in unit and self.can_bind:
                    self.check_binding(unit, cubin, every)
        except Refused as error:
            self.differ("the link", f"it works whole, but a unit is refused: {error}")
        return self.verdict

    def check_binding(self, unit, uncut, every):
        data = Cubin(self.link(unit["data"]["slices"], "data"))
        addresses = {name: 0x7F0012340000 + (i << 24) for i, name in enumerate(unit["data"]["variables"])}
        (listed := self.folder / "addresses.json").write_text(json.dumps(addresses))
        bound, cubins = unit["bound"][::every], []
        for i, each in enumerate(bound):
            run(self.tools.cut_units, "--bind", path := self.link(each["slices"], f"bound{i}"), listed)
            cubins.append(Cubin(path))
        self.verdict.units += len(bound)
        tables = {name for each in unit["bound"] for name in each["variables"]} & addresses.keys()
        for name in addresses.keys() & self.whole.variables.keys():
            if name not in data.variables or data.variables[name].size != self.whole.variables[name].size:
                self.differ(name, "its data module lacks it")
            elif name not in tables:
                self.compare_variable(name, data, {})
        for function in data.functions:
            self.differ(function, "it is in a data module")
        variables = (uncut.variables.keys() - addresses.keys()) | (tables & self.whole.variables.keys())
        self.check_cut(bound, cubins, *((uncut.kernels, variables) if every == 1 else ((), ())), addresses)

    def check_cut(self, units, cubins, kernels, variables, addresses):
        holders = defaultdict(list)
        for number, cubin in enumerate(cubins):
            for function in self.calls.reached_from(cubin.kernels) & {*self.whole.functions, *cubin.kernels}:
                self.compare_function(function, cubin, addresses)
            self.check_swaps(f"unit {number}")
            for name in cubin.kernels | cubin.variables.keys():
                # A blank copy of a bound variable is never used.
                if name not in addresses or name in units[number]["variables"]:
                    holders[name].append(number)
        for name in {*kernels, *variables}:
            if LITERAL.fullmatch(name) or GENERATED.fullmatch(name):
                continue
            found = [i for i, unit in enumerate(units) if name in unit["kernels"] or name in unit["variables"]]
            if len(holders[name]) != 1 or found != holders[name]:
                self.differ(name, f"it is in units {holders[name]}, and the host looks in {found}")
            elif name in variables:
                self.compare_variable(name, cubins[found[0]], addresses)
        indirect = (graph.taken | graph.calling_indirectly for graph in map(CallGraph, cubins))
        if len(together := [names for names in indirect if names]) > 1:
            self.differ(min(together[0]), f"it and {min(together[1])} use functions' addresses in different units")

    def identity(self, cubin, relocation):
        """Pieces have literals of the same name, so those are known by what they hold."""
        symbol = relocation.symbol
        is_literal = LITERAL.fullmatch(symbol.name)
        return relocation.kind, relocation.addend, cubin.initial_value(symbol) if is_literal else plain(symbol.name)

    def compare_relocations(self, subject, expected, cubin, actual):
        ours = {at: self.identity(self.whole, each) for at, each in expected.items()}
        if ours != {at: self.identity(cubin, each) for at, each in actual.items()}:
            self.differ(subject, "it holds other addresses")

    def compare_variable(self, name, cubin, addresses):
        def essentials(holder):
            variable = holder.variables[name]
            offset = variable.offset if variable.section == CONSTANT_BANK else None
            return offset, variable.flags & MANAGED, holder.initial_value(variable)

        if essentials(self.whole) != essentials(cubin):
            self.differ(name, "its place or initial value differs")
        expected = self.whole.pointers_in(self.whole.variables[name])
        if any(each.symbol.name in addresses for each in expected.values()):
            self.differ(name, "it holds the address of a variable that lies elsewhere")
        self.compare_relocations(name, expected, cubin, cubin.pointers_in(cubin.variables[name]))

    def reads_same_constants(self, expected, cubin, actual):
        """Whether two codes differ only in where the linker has put the compiler's constants, such as jump tables."""
        if len(expected) != len(actual):
            return False
        banks = [(self.whole.data(COMPILERS_BANK + name), cubin.data(COMPILERS_BANK + name)) for name in cubin.kernels]
        for (ours, high), (theirs, other) in zip(
            *(struct.iter_unpack("<QQ", each) for each in (expected, actual)), strict=True
        ):
            if (ours, high) == (theirs, other):
                continue
            here, there = bits(ours, 38, 15), bits(theirs, 38, 15)
            is_moved = constant_operand(ours)[0] == 2 and (ours ^ (here << 38), high) == (theirs ^ (there << 38), other)
            if not is_moved or not any(a[here : here + 4] == b[there : there + 4] != b"" for a, b in banks):
                return False
        return True

    def moves_shared_variables(self, expected, cubin, actual):
        """Whether two codes differ only in immediate places in shared memory. It notes those for check_swaps()."""
        if len(expected) != len(actual):
            return False
        size = max(len(cubin.data(".nv.shared." + kernel)) for kernel in cubin.kernels)
        pairs = zip(*(struct.iter_unpack("<IIQ", each) for each in (expected, actual)), strict=True)
        different = [(ours, theirs) for ours, theirs in pairs if ours != theirs]
        self.moves |= {(ours[1], theirs[1]) for ours, theirs in different}
        return all(ours[::2] == theirs[::2] and max(ours[1], theirs[1]) < size for ours, theirs in different)

    def check_swaps(self, subject):
        """The linker leaves the order of shared variables of one size to chance. They may only have changed places."""
        here, there = (sorted(move[side] for move in self.moves) for side in (0, 1))
        if not here == there == sorted(set(here)):
            self.differ(subject, "its shared variables have moved, and not merely changed places")
        self.moves = set()

    def compare_function(self, name, cubin, addresses):
        if name not in self.whole.functions:
            self.differ(name, "the whole link lacks it")
            return
        for prefix in {".text.", *FUNCTION_SECTIONS} - {COMPILERS_BANK}:
            expected, relocations = with_addresses(self.whole, prefix + name, addresses)
            actual = cubin.data(prefix + name)
            # Whether a kernel with no shared memory has a section for the system's part alone depends on
            # variables that nothing uses.
            if prefix == ".nv.shared." and {len(expected), len(actual)} <= {0, self.systems_shared}:
                continue
            excuses = (self.reads_same_constants, self.moves_shared_variables) if prefix == ".text." else ()
            if expected != actual and not any(excuse(expected, cubin, actual) for excuse in excuses):
                self.differ(name, f"its section {prefix} differs")
            self.compare_relocations(name, relocations, cubin, cubin.relocations[prefix + name])
        if own_attributes(self.whole, name) != own_attributes(cubin, name):
            self.differ(name, "its registers, stack or other attributes differ")
        if any(each.symbol.name in addresses for each in cubin.relocations[ADDRESS_BANK].values()):
            self.differ(name, "its table of addresses leads to a blank copy")

"""Follows a value through machine code, as nvdisasm lists it, to find evidence of what a program does with it."""

import re
from collections import defaultdict
from dataclasses import dataclass

INSTRUCTION = re.compile(r"\s+/\*[0-9a-f]+\*/\s+(?:@(\S+)\s+)?([A-Z0-9_]+)(\S*)\s*(.*?)\s*;")
REGISTER = re.compile(r"\b(U?R)(\d+)\b")
STACK_SLOT = re.compile(r"\[R1(?:\+(0x[0-9a-f]+))?\]")
LOADS = {"LDG", "LD", "LDS", "LDC", "ULDC", "LDCU"}
STORES = {"STG", "ST", "STS", "ATOM", "ATOMG", "ATOMS", "RED", "REDG"}
NO_RESULT = {"STG", "ST", "STS", "RED", "REDG", "CALL", "RET", "BRX", "BRXU", "BAR", "WARPSYNC", "NANOSLEEP"}
FIRST_SAVED_REGISTER = 16  # A call may overwrite those below it.
DEEPEST_CALL = 3


@dataclass
class Instruction:
    function: str
    text: str
    guard: str
    opcode: str
    modifiers: list
    operands: list

    def words(self):
        """How many registers its result or its stored data take."""
        if "128" in self.modifiers:
            return 4
        is_wide = {"64", "WIDE", "F64"} & set(self.modifiers) or self.opcode in ("CS2R", "DADD", "DMUL", "DFMA", "LEPC")
        return 2 if is_wide and self.opcode != "SHF" else 1

    def result_index(self):
        """Predicates may come first."""
        for index, operand in enumerate(self.operands if self.opcode not in NO_RESULT else []):
            if not re.fullmatch(r"U?P[T\d]", operand):
                return None if self.opcode.endswith("SETP") else index
        return None

    def places(self, index, words=1):
        """The registers, or words of the stack, that start at an operand."""
        if index is None or index >= len(self.operands):
            return []
        if slot := STACK_SLOT.fullmatch(self.operands[index]):
            return [f"stack{int(slot[1] or '0', 16) + 4 * i}" for i in range(words)]
        if "[" in self.operands[index]:
            return []
        return [f"{kind}{int(n) + i}" for kind, n in REGISTER.findall(self.operands[index]) for i in range(words)]

    def results(self):
        return self.places(self.result_index(), self.words())

    def is_addressed_by(self, place):
        brackets = (operand[operand.rfind("[") :] for operand in self.operands if "[" in operand)
        return any(re.search(rf"\b{place}\b", text) for text in brackets)

    def reads(self, place):
        result = self.result_index()
        words = self.words() if self.opcode in STORES else 1
        return any(place in self.places(i, words) for i in range(len(self.operands)) if i != result)

    def filled_from(self, place):
        """The places that get the value in `place`, or something computed from it."""
        if self.opcode in ("STL", "LDL"):
            return [
                to for to, source in zip(self.results(), self.places(1, self.words()), strict=False) if source == place
            ]
        is_arithmetic = self.opcode not in LOADS | STORES
        return self.results()[:1] if is_arithmetic and self.reads(place) else []


def opposite(guard):
    return guard and (guard[1:] if guard.startswith("!") else "!" + guard)


class Listing:
    def __init__(self, text):
        self.code = []
        self.labels = {}
        function = ""
        for line in text.splitlines():
            if match := INSTRUCTION.match(line):
                operands = [operand.strip() for operand in re.sub(r"\(\*.*", "", match[4]).split(",")]
                modifiers = match[3].split(".")
                self.code.append(Instruction(function, match[0].strip(), match[1], match[2], modifiers, operands))
            elif line.endswith(":"):
                self.labels[line[:-1]] = len(self.code)
                function = line[len(".text.") : -1] if line.startswith(".text.") else function
        self.callers = defaultdict(list)
        for at, instruction in enumerate(self.code):
            if instruction.opcode == "CALL":
                for callee in self.targets(at):
                    self.callers[callee].append(at)

    def targets(self, at):
        names = re.findall(r"[.\w$]+", self.code[at].text.partition("(")[2])
        return [self.labels[name] for name in names if name in self.labels]

    def successors(self, at, calls):
        """Where control may go next, each with the calls that are then open."""
        instruction = self.code[at]
        onward = [(at + 1, calls)]
        skipped = onward if instruction.guard else []
        if instruction.opcode == "CALL" and self.targets(at):
            return [(self.targets(at)[0], (*calls, at)[-DEEPEST_CALL:]), *skipped]
        if instruction.opcode == "RET":
            start = max((callee for callee in self.callers if callee <= at), default=None)
            sites = calls[-1:] or self.callers.get(start, [])
            return [(site + 1, calls[:-1]) for site in sites] + skipped
        if instruction.opcode in ("BRA", "BRX", "BRXU"):
            is_conditional = instruction.opcode == "BRA" and len(instruction.operands) > 1
            return [(target, calls) for target in self.targets(at)] + (onward if is_conditional else skipped)
        return skipped if instruction.opcode in ("EXIT", "BPT") else onward

    def uses_of_result(self, start):
        """Each instruction that the low word of the result at `start` may reach, with the place that it is in.

        A fact is a place with a guard under which the value is known not to be there."""
        first = self.code[start]
        work = [(start + 1, (), place, opposite(first.guard)) for place in first.results()[:1]]
        seen = set(work)
        while work:
            at, calls, place, absent_if = work.pop()
            if at >= len(self.code):
                continue
            facts = [(place, absent_if)]
            instruction = self.code[at]
            if instruction.guard is None or instruction.guard != absent_if:
                yield at, place
                if place in instruction.results() or self.is_clobbered(at, place):
                    is_gone = instruction.guard in (None, opposite(absent_if))
                    facts = [] if is_gone else [(place, instruction.guard)]
                facts += [(to, opposite(instruction.guard)) for to in instruction.filled_from(place)]
            for step in self.successors(at, calls):
                fresh = {(*step, *fact) for fact in facts} - seen
                seen |= fresh
                work += fresh

    def is_clobbered(self, at, place):
        register = REGISTER.fullmatch(place)
        is_external_call = self.code[at].opcode == "CALL" and not self.targets(at)
        return is_external_call and register and (register[1] == "UR" or int(register[2]) < FIRST_SAVED_REGISTER)

    def identity_evidence(self, slot):
        """An instruction that writes through, stores or compares the address in a slot of bank 4, or None."""
        for start, first in enumerate(self.code):
            if f"c[0x4][{slot:#x}]" not in re.sub(r"\[U?RZ\]", "[0x0]", first.text):
                continue
            if first.opcode.endswith("SETP"):
                return first
            for at, place in self.uses_of_result(start):
                use = self.code[at]
                if use.opcode in STORES and (use.reads(place) or use.is_addressed_by(place)):
                    return use
                if use.opcode.endswith("SETP") and use.reads(place):
                    return use
        return None

    def unnamed_constant_reads(self, shifted):
        """The functions that read bank 3 at an address that does not depend on where any constant lies.

        `shifted` is the same module with all its constants further on."""
        if [each.opcode for each in self.code] != [each.opcode for each in shifted.code]:
            return set()
        moved = {at for at, (a, b) in enumerate(zip(self.code, shifted.code, strict=True)) if a.text != b.text}
        moved |= {at for at, each in enumerate(self.code) if "c[0x2]" in each.text}  # An offset may be kept there.
        derived = {
            at
            for start in moved
            if self.code[start].opcode not in LOADS
            for at, place in self.uses_of_result(start)
            if self.code[at].is_addressed_by(place)
        }
        reads = {at for at, instruction in enumerate(self.code) if "c[0x3]" in instruction.text}
        return {self.code[at].function for at in reads - moved - derived}

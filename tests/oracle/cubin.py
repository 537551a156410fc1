"""A cubin as the oracle sees it: sections, variables, relocations and attributes, known by name."""

import io
import struct
from collections import defaultdict
from dataclasses import dataclass

from elftools.elf.elffile import ELFFile

CONSTANT_BANK = ".nv.constant3"  # __constant__ data.
ADDRESS_BANK = ".nv.constant4"  # The addresses of globals and of external functions.
VARIABLE_SECTIONS = (".nv.global", ".nv.global.init", CONSTANT_BANK)
ENTRY = 0x10  # In a symbol's st_other.
MANAGED = 0x04

# Attributes whose value starts with an index into the symbol table, which differs from cubin to cubin.
PARAMETER_BANK, EXTERNAL_FUNCTIONS = 0x0A, 0x0F
SIZED_VALUE = 4


@dataclass(frozen=True)
class Symbol:
    name: str
    section: str
    offset: int
    size: int
    flags: int


@dataclass(frozen=True)
class Relocation:
    kind: int
    symbol: Symbol
    addend: int


class Cubin:
    def __init__(self, path, rename=lambda name: name):
        self.path = path
        sections = list(ELFFile(io.BytesIO(path.read_bytes())).iter_sections())
        self.sections = {rename(section.name): section for section in sections}
        names = dict(enumerate(self.sections))
        table = self.sections[".symtab"]
        self.symbols = [
            Symbol(rename(table.stringtable.get_string(name)), names.get(section, ""), offset, size, flags)
            for name, _, flags, section, offset, size in struct.iter_unpack("<IBBHQQ", table.data())
        ]
        self.kernels = {symbol.name for symbol in self.symbols if symbol.flags & ENTRY and ".text." in symbol.section}
        self.functions = [name.removeprefix(".text.") for name in self.sections if name.startswith(".text.")]
        self.variables = {
            symbol.name: symbol for symbol in self.symbols if symbol.section in VARIABLE_SECTIONS and symbol.size > 0
        }
        self.relocations = defaultdict(dict)
        for section in sections:
            if section["sh_type"] not in ("SHT_REL", "SHT_RELA"):
                continue
            for entry in section.iter_relocations():
                addend = entry["r_addend"] if entry.is_RELA() else 0
                relocation = Relocation(entry["r_info_type"], self.symbols[entry["r_info_sym"]], addend)
                self.relocations[names[section["sh_info"]]][entry["r_offset"]] = relocation

    def data(self, section):
        """Empty if there is no such section, and zeros for one that takes no room in the file."""
        return self.sections[section].data() if section in self.sections else b""

    def initial_value(self, variable):
        return self.data(variable.section)[variable.offset : variable.offset + variable.size]

    def pointers_in(self, variable):
        inside = range(variable.offset, variable.offset + variable.size)
        return {at - variable.offset: to for at, to in self.relocations[variable.section].items() if at in inside}

    def constants(self):
        return [variable for variable in self.variables.values() if variable.section == CONSTANT_BANK]

    def constant_at(self, offset):
        return next((each for each in self.constants() if 0 <= offset - each.offset < each.size), None)

    def attributes(self, function):
        """Registers, stack, parameters, barriers, exits and so on."""
        found = [
            (kind, value[4:] if kind == PARAMETER_BANK else len(value) if kind == EXTERNAL_FUNCTIONS else value)
            for kind, value in self._read_attributes(".nv.info." + function)
        ]
        for kind, value in self._read_attributes(".nv.info"):
            index = int.from_bytes(value[:4], "little")
            if len(value) == 8 and index < len(self.symbols) and self.symbols[index].name == function:
                found.append((kind, value[4:]))
        return sorted(found, key=repr)

    def _read_attributes(self, section):
        data, at = self.data(section), 0
        while at < len(data):
            form, kind, size = struct.unpack_from("<BBH", data, at)
            end = at + 4 + (size if form == SIZED_VALUE else 0)
            yield kind, data[at + 4 : end] if form == SIZED_VALUE else data[at + 2 : end]
            at = end

"""Makes the pieces of valid device links that are hard to cut. A seed gives the same link everywhere."""

import random
from dataclasses import dataclass

from generator import READERS, Generator, call


@dataclass
class Link:
    pieces: list
    target: str
    options: list


class Shared:
    """What the pieces so far define for others, each with the declaration by which those name it."""

    def __init__(self):
        self.globals, self.constants, self.shared, self.functions, self.tables = {}, {}, {}, {}, {}
        self.weak_definitions = {}


class PieceGenerator(Generator):
    """Its own names end in the piece's number, but for the literals, which have the same names in every piece."""

    def __init__(self, seed, number, link):
        super().__init__(f"{seed}.{number}")
        self.number, self.link, self.tables = number, link, []
        self.count = 1000 * number
        self.has_constant_pointers = False  # A link refuses them.

    def name(self):
        return f"{self.names.pop()}_{self.number}"

    def declarations(self):
        """Of some of what the earlier pieces define."""
        items = []
        for kind in ("globals", "constants", "shared", "functions", "tables"):
            for name, declaration in getattr(self.link, kind).items():
                if self.chance(0.5):
                    getattr(self, kind).append(name)
                    items.append(self.link.weak_definitions.get(name, declaration) if self.chance(0.6) else declaration)
        return items

    def visible_variable(self):
        name = self.name()
        if self.chance(0.12):
            self.constants.append(name)
            self.link.constants[name] = f".extern .const .align 8 .u32 {name}[4];"
            return f".visible .const .align 8 .u32 {name}[4] = {{1, 2, 3, {self.number}}};"
        if self.chance(0.08):
            self.shared.append(name)
            self.link.shared[name] = f".extern .shared .align 16 .b8 {name}[64];"
            return f".visible .shared .align 16 .b8 {name}[64];"
        values = ["", " = {1, 2}", f" = {{{self.number}}}"]
        if self.globals and self.chance(0.3):
            values = [f" = {{generic({self.pick(self.globals)}) + 4, 7}}"]
        self.globals.append(name)
        self.link.globals[name] = f".extern .global .align 8 .u64 {name}[2];"
        if len(values) > 1 and self.chance(0.2):
            self.link.weak_definitions[name] = f".weak .global .align 8 .u64 {name}[2]{self.pick(values)};"
            return self.link.weak_definitions[name]
        return f".visible .global .align 8 .u64 {name}[2]{self.pick(values)};"

    def function(self):
        name = self.name()
        head = f".func (.param .b64 r) {name}(.param .b64 p)"
        linkage = self.pick(["", ".visible ", ".visible ", ".weak "])
        body = self.statements()
        if linkage == ".weak ":  # As a template's instance, which each piece that uses it defines.
            body = f".reg .b64 %rd<8>; ld.param.u64 %rd6, [p]; add.u64 %rd6, %rd6, {self.count};"
        text = f"{linkage}{head} {{ {body} st.param.b64 [r], %rd6; ret; }}"
        self.functions.append(name)
        if linkage:
            self.link.functions[name] = f".extern {head};"
        if linkage == ".weak ":
            self.link.weak_definitions[name] = text
        return text

    def table(self):
        name = self.name()
        self.tables.append(name)
        self.link.tables[name] = f".extern .global .align 8 .u64 {name}[2];"
        return (
            f".visible .global .align 8 .u64 {name}[2] = {{{self.pick(self.functions)}, {self.pick(self.functions)}}};"
        )

    def use_function(self):
        if not self.tables or self.chance(0.5):
            return super().use_function()
        prototype = self.label()
        return (
            f"ld.global.u64 %rd3, [{self.pick(self.tables)}+8]; "
            "{ .param .b64 a; .param .b64 r; st.param.b64 [a], %rd1; "
            f"{prototype}: .callprototype (.param .b64 _) _ (.param .b64 _); call (r), %rd3, (a), {prototype}; }}"
        )

    def local_names(self):
        if self.chance(0.2):
            return call("vprintf", ("b64", "%rd1"), ("b64", "0"), result=("b32", "%r2"))
        return super().local_names()

    def items(self):
        def some(make, most, probability=1):
            return [make() for _ in range(self.random.randint(0, most)) if self.chance(probability)]

        items = READERS.format(";", ";").splitlines() + self.declarations()
        items += [self.literal(name) for name in self.random.sample(["$str", "$str$1"], self.random.randint(0, 2))]
        items += some(self.visible_variable, 3) + some(self.global_variable, 2, 0.4)
        items += some(self.constant, 1, 0.3) + some(self.shared_variable, 1, 0.5) + some(self.function, 3)
        items += some(self.table, 1, 0.4 * bool(self.functions)) + some(self.kernel, 3)
        return items + [f'.file {i} "k{self.number}.cu"' for i in (1, 2) if self.has_lines]


def generate_link(seed):
    choices, shared = random.Random(seed), Shared()
    generators = [PieceGenerator(seed, number, shared) for number in range(choices.randint(2, 4))]
    header = ".version 8.0\n.target sm_75\n.address_size 64\n"
    pieces = [header + each.respace("\n".join(each.items())) for each in generators]
    choices.shuffle(pieces)
    options = choices.choice([[]] * 6 + [["-O1"], ["-lineinfo"], ["-maxrregcount=32"]])
    return Link(pieces, choices.choice(["sm_75", "sm_80", "sm_89", "sm_90", "sm_90", "sm_120"]), options)

"""Makes valid PTX modules that are hard to split. A seed gives the same module everywhere."""

import random
import re
from dataclasses import dataclass

TAG = "a2a01643_4_t_cu_main"
PLAIN_NAMES = ["g", "gg", "x1", "x10", "add", "ld", "ret", "call", "sm_80", "_u", "$d", "$strong", "__unnamed_", "L"]
TAGGED_NAMES = [f"_ZN32_GLOBAL__N__{TAG}1vE", f"_ZN30_INTERNAL_{TAG}1wE"]
NUMBERED_NAMES = ["$str$77", "__unnamed_77", "$L__BB77_1", "__local_depot77"]
LITERAL_NAMES = ["$str", "$str$1", "$str$2", "$str$10", "$str3", "__unnamed_1", "__unnamed_2", "__unnamed_10"]
EXPRESSIONS = ["7", "0x10", "(1==1)", "(2>=3)+5", "1<<4", "(3!=4)?8:9", "WARP_SZ", "-1", "8/2"]
PATHS = ["k.cu", "C:\\src\\k.cu", "a//b/*c", "x;{y", "two\nlines", "# 1 "]
BLANKS = ["  ", "\t", "\n", "\r\n", "\r", "\f", "\x1a", "/**/", '/* } ; " // */', '// " /* {\n', "// \\\n"]
BLANKS += ["// x\r mov.u32 %r1, 2;\n", "// x\r .global .u32 ghost;\n"]
LINE_MARKERS = ['\n# 7 "a.h" 1\n', '#line 2 "b"\r\n', '#3 "c\nd"\n']
TOKEN = re.compile(r'"[^"]*"|\.version \S+|\.address_size 64|[.%]?[\w$]+|==|!=|>=|<<|\S')
OPTIONS = [
    ["-O1"],
    ["-O2"],
    ["-lineinfo"],
    ["-maxrregcount=32"],
    ["-Ofc", "max"],
    ["--Ofast-compile=min"],
    ["-Ofc=mid"],
]

REGISTERS = ".reg .b32 %r<8>; .reg .b64 %rd<8>; .reg .pred %p<2>;"
READERS = """.extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 values){}
.extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, .param .b64 e){}"""


@dataclass
class Module:
    text: str
    target: str
    options: list


def call(callee, *arguments, result=None):
    """As compilers write one. Each argument and the result are a type and a register."""
    text = "".join(f".param .{t} param{i}; st.param.{t} [param{i}+0], {v}; " for i, (t, v) in enumerate(arguments))
    names = ", ".join(f"param{i}" for i in range(len(arguments)))
    if result is None:
        return f"{{ {text} call.uni {callee}, ({names}); }}"
    kind, register = result
    return f"{{ {text} .param .{kind} r0; call.uni (r0), {callee}, ({names}); ld.param.{kind} {register}, [r0]; }}"


class Generator:
    """In every function, %rd1 points to global memory, %r1 gathers the result, and the other registers are scratch."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.names = PLAIN_NAMES + TAGGED_NAMES + [f"n{i}" for i in range(40)]
        self.random.shuffle(self.names)
        self.count = 0
        self.globals, self.constants, self.shared, self.literals, self.functions = [], [], [], [], []
        self.has_lines = self.chance(0.3)
        self.has_constant_pointers = self.chance(0.04)
        self.markers = [] if self.has_lines else LINE_MARKERS  # ptxas crashes on a module with both.

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, choices):
        return self.random.choice(choices)

    def name(self):
        self.count += 1
        if self.chance(0.004):
            return self.pick([*NUMBERED_NAMES, "%v"]) + str(self.count)
        return self.names.pop()

    def label(self):
        self.count += 1
        return self.pick(["$L__BB{}_1", "$L__tmp{}", "BB{}", "$L_{}_2"]).format(self.count)

    # Declarations at module scope.

    def literal(self, name):
        self.literals.append(name)
        values = ", ".join(str(self.pick([37, 65, 66])) for _ in range(7))
        if self.chance(0.05):
            return self.pick(
                [f".global .u64 {name} = 5;", f".global .attribute(.managed) .align 8 .b8 {name}[8] = {{1}};"]
            )
        return f".global .align 8 .b8 {name}[8] = {{{values}, 0}};"

    def global_variable(self):
        name = self.name()
        space = self.pick(
            [".global .align 8", ".align 8 .global", ".global .align WARP_SZ", ".visible .global .align 8"]
        )
        forms = [f".u32 {name}[2]", f".v2 .u32 {name}", f".u32 {name}[2][1] = {{{{1}}, {{{self.pick(EXPRESSIONS)}}}}}"]
        forms.append(f".u64 {name} = {self.pick(EXPRESSIONS)}")
        if targets := self.globals + self.constants + self.literals[:1]:
            forms.append(f".u64 {name} = generic({self.pick(targets)}) + {self.pick(['4', '(1==1)'])}")
            forms.append(f".u64 {name}[2] = {{0, {self.pick(targets)}}}")
        self.globals.append(name)
        if self.chance(0.02):
            other = self.name()
            self.globals.append(other)
            return self.pick(
                [f".global .u64 {name} = 1, {other};", f".global .u64 {name}, {other}, many{self.count}_<2>;"]
            )
        if self.chance(0.1):
            prefix = self.pick([".weak .global", ".common .global", ".attribute(.managed) .global"])
            return f"{prefix} .u64 {name};"
        return f"{space} {self.pick(forms)};"

    def constant(self):
        self.constants.append(name := self.name())
        linkage = self.pick(["", "", ".visible ", ".weak "])
        return f"{linkage}.const .align 8 .u32 {name}[4]{self.pick(['', ' = {1, 2, 3, 4}', ' = {(1==1)+4}'])};"

    def shared_variable(self):
        self.shared.append(name := self.name())
        alignment = self.pick([4, 16, 256])
        return self.pick(
            [f".shared .align {alignment} .b8 {name}[64];", f".extern .shared .align {alignment} .b8 {name}[];"]
        )

    # Statements. Each method returns some that leave a value in %r2.

    def use_global(self):
        name = self.pick(self.globals)
        return self.pick(
            [
                f"ld.global.u32 %r2, [{name}+4];",
                f"atom.global.add.u32 %r2, [{name}], 1;",
                f"cvta.global.u64 %rd2, {name}; st.global.u64 [%rd1+8], %rd2;",
                f"mov.u64 %rd2, {name}; st.global.u32 [%rd2], %r1;",
            ]
        )

    def use_shared(self):
        name = self.pick(self.shared)
        return f"mov.u32 %r3, {name}; add.u32 %r3, %r3, %r1; st.shared.u32 [%r3], %r1; ld.shared.u32 %r2, [{name}];"

    def use_constant(self):
        name = self.pick(self.constants)
        own = f"mov.u64 %rd2, {name};"
        foreign = "ld.global.u64 %rd3, [%rd1+16];"
        if self.chance(0.75):
            return self.pick(
                [
                    f"ld.const.u32 %r2, [{name}+12];",
                    f"{own} mul.wide.u32 %rd3, %r1, 4; add.u64 %rd7, %rd2, %rd3; ld.const.u32 %r2, [%rd7];",
                    f"{own} st.global.u64 [%rd1+16], %rd2;",
                    "" if self.has_constant_pointers else f"cvta.const.u64 %rd2, {name}; st.u64 [%rd1+24], %rd2;",
                ]
            )
        return self.pick(
            [
                f"{foreign} ld.const.u32 %r2, [%rd3];",
                f"{foreign} ld.const.u32 %r2, [%rd3+8]; ld.const.u32 %r3, [{name}]; add.u32 %r2, %r2, %r3;",
                f"{own} @%p0 ld.global.u64 %rd2, [%rd1+16]; ld.const.u32 %r2, [%rd2];",
                f"{own} {foreign} selp.b64 %rd2, %rd2, %rd3, %p0; ld.const.u32 %r2, [%rd2];",
                ""
                if self.has_constant_pointers
                else f"{foreign} cvta.to.const.u64 %rd3, %rd3; ld.const.u32 %r2, [%rd3];",
                f"ld.const.u32 %r2, [{name}+16];",
            ]
        )

    def use_literal(self):
        self.count += 1
        a, b, c = (self.pick([f"%a{self.count}_{i}", f"a{self.count}_{i}"]) for i in range(3))
        first, second = self.pick(self.literals), self.pick(self.literals)
        start = (
            f".reg .b64 {a}, {b}, {c}; mov.u64 {a}, {first}; cvta.global.u64 {a}, {a}; cvta.global.u64 {b}, {second};"
        )
        depot = f"__local_depot{self.count}"
        frame = f".local .align 8 .b8 {depot}[16]; mov.u64 {c}, {depot}; st.local.u64 [{c}+8], {b};"
        printf = call("vprintf", ("b64", a), ("b64", c), result=("b32", "%r2"))
        harmless = [
            f"ld.u8 %r2, [{a}+1];",
            f"cvt.u64.u32 {c}, %r1; add.u64 {c}, {a}, {c}; ld.u8 %r2, [{c}];",
            f"selp.b64 {a}, {a}, {b}, %p0; mov.u64 {c}, 0; {printf}",
            f"{frame} cvta.local.u64 {c}, {c}; {printf}",
            call("__assertfail", ("b64", a), ("b64", b), ("b32", "%r1"), ("b64", b), ("b64", "1")),
        ]
        loop = self.label()
        telling = [
            f"st.global.u8 [{first}], %r1;",
            f"st.u8 [{a}+2], %r1;",
            f"atom.add.u32 %r2, [{a}], 1;",
            f"st.global.u64 [%rd1+32], {a};",
            f"mov.b64 {{%r2, %r3}}, {a}; st.global.u32 [%rd1+32], %r2;",
            f"ld.global.u64 {c}, [%rd1+32]; setp.eq.u64 %p1, {c}, {a}; selp.u32 %r2, 1, 0, %p1;",
            f"{frame} ld.local.u64 {a}, [{c}+8]; st.global.u64 [%rd1+32], {a};",
            f"{frame} cvta.local.u64 {c}, {c}; ld.u64 {a}, [{c}+8]; st.global.u64 [%rd1+32], {a};",
            f"{frame} mov.u64 {c}, %rd1; st.u64 [{c}], {a};",
            f"mov.u64 {c}, 0; {loop}: st.volatile.u64 [%rd1], {c}; mov.u64 {c}, {a}; "
            f"ld.volatile.u32 %r2, [%rd1+4]; setp.ne.u32 %p1, %r2, 0; @%p1 bra {loop};",
            f".global .u64 own{self.count} = generic({first}); ld.global.u64 %rd6, [own{self.count}];",
            f"mov.u64 %rd6, {a};",  # A device function returns this register.
        ]
        if self.functions:
            telling.append(call(self.pick(self.functions), ("b64", a), result=("b64", c)))
        return f"{start} {self.pick(harmless if self.chance(0.8) else telling)}"

    def use_function(self):
        return call(self.pick(self.functions), ("b64", "%rd1"), result=("b64", "%rd2")) + "st.u64 [%rd1+40], %rd2;"

    def branch(self):
        self.count += 1
        stem = self.pick(["$L__case{}_", "$L__BB{}_", "case{}_"]).format(self.count)
        order = self.random.sample(range(3), 3)
        targets = f"{stem}<3>" if self.chance(0.3) else ", ".join(f"{stem}{i}" for i in range(3))
        table, end = self.label(), self.label()
        arms = "".join(f"{stem}{i}: st.volatile.u32 [%rd1+{4 * i}], {100 + i}; bra {end}; " for i in order)
        return f"{table}: .branchtargets {targets}; brx.idx %r1, {table}; {arms} {end}:"

    def local_names(self):
        stem = self.pick(["$L_r", "$L__tmp", "t", "t", "t"])
        self.count += 1
        own = f"own{self.count}"  # ptxas merges variables whose names and line numbers are equal.
        shadow = self.pick(self.globals + self.literals + ["own"])
        return self.pick(
            [
                f"{{ .reg .b32 {stem}<2>; mov.u32 {stem}1, 3; mov.u32 {stem}0, %r1; or.b32 %r2, {stem}1, {stem}0; }}",
                f"{{ .reg .b32 {shadow}; mov.u32 {shadow}, 3; mov.u32 %r2, {shadow}; }}",
                f"{{ .global .u32 {own}; atom.global.add.u32 %r2, [{own}], 1; }}",
                f"{{ .shared .u32 {own}[8]; atom.shared.add.u32 %r2, [{own}], 1; }}",
                '.pragma "nounroll";',
            ]
        )

    def call_indirectly(self):
        prototype = self.label()
        return (
            f"mov.u64 %rd2, {self.pick(self.functions)}; st.u64 [%rd1], %rd2; ld.volatile.u64 %rd3, [%rd1+8]; "
            f"{{ .param .b64 a; .param .b64 r; st.param.b64 [a], %rd1; "
            f"{prototype}: .callprototype (.param .b64 _) _ (.param .b64 _); call (r), %rd3, (a), {prototype}; }}"
        )

    def statements(self):
        kinds = [
            (self.use_global, 2 * bool(self.globals)),
            (self.use_shared, 2 * bool(self.shared)),
            (self.use_constant, 3 * bool(self.constants)),
            (self.use_literal, 6 * bool(self.literals)),
            (self.use_function, 2 * bool(self.functions)),
            (self.branch, 1),
            (self.local_names, 1.5),
            (self.call_indirectly, 0.04 * bool(self.functions)),
        ]
        text = f"{REGISTERS} ld.param.u64 %rd1, [p]; ld.u32 %r1, [%rd1]; setp.eq.u32 %p0, %r1, 3; mov.u64 %rd6, 0;"
        for kind in self.random.choices(*zip(*kinds, strict=True), k=self.random.randint(0, 3)):
            location = f".loc {self.pick([1, 2])} {self.count} 1" if self.has_lines else ""
            text += f"\nmov.u32 %r2, 0; {location} {kind()} xor.b32 %r1, %r1, %r2;"
        return text + "st.u32 [%rd1], %r1;"

    # The module.

    def device_functions(self):
        """Prototypes, and then definitions, which may call each other if there are prototypes."""
        names = [self.name() for _ in range(self.random.randint(0, 3))]
        heads = {name: f"{self.pick(['', '.visible '])}.func (.param .b64 r) {name}(.param .b64 p)" for name in names}
        has_prototypes = self.chance(0.5)
        prototypes = [head + self.pick([";", ""]) for head in heads.values() if has_prototypes]
        self.functions = list(names) if has_prototypes and self.chance(0.3) else []
        definitions = []
        for name, head in heads.items():
            definitions.append(f"{head} {{ {self.statements()} st.param.b64 [r], %rd6; ret; }}")
            self.functions.append(name)
        if names and self.chance(0.02):
            self.functions.append(alias := self.name())
            definitions.append(f"{heads[names[0]].replace(f' {names[0]}(', f' {alias}(')}; .alias {alias}, {names[0]};")
            has_prototypes = False
        return prototypes, definitions, has_prototypes

    def kernel(self):
        pointer = ", .param .u64 .ptr .const .align 4 table" if self.has_constant_pointers and self.chance(0.4) else ""
        tuning = self.pick(["", "", ".maxntid 64, 1, 1", '.pragma "nounroll";', ".maxnreg 40"])
        body = self.statements()
        if pointer:
            body += "ld.param.u64 %rd2, [table]; ld.const.u32 %r2, [%rd2]; st.u32 [%rd1+4], %r2;"
        return f"{self.pick(['', '.visible '])}.entry {self.name()}(.param .u64 p{pointer}) {tuning} {{ {body} ret; }}"

    def items(self):
        items = [self.literal(name) for name in self.random.sample(LITERAL_NAMES, self.random.randint(0, 5))]
        for declare, most in [(self.constant, 3), (self.shared_variable, 2), (self.global_variable, 4)]:
            items += [declare() for _ in range(self.random.randint(0, most))]
        prototypes, definitions, is_order_free = self.device_functions()
        for prototype in [*prototypes, *READERS.format(self.pick([";", ""]), self.pick([";", ""])).splitlines()]:
            items.insert(self.random.randint(0, len(items)), prototype)
        code = definitions + [self.kernel() for _ in range(self.random.randint(0 if self.chance(0.1) else 2, 6))]
        if is_order_free:
            self.random.shuffle(code)
        files = [f'.file {i} "{self.pick(PATHS)}"' for i in (1, 2)] if self.has_lines else []
        if not files and self.chance(0.1):  # With line information, ptxas overruns its heap on such a path.
            files = ['.file 1 "C:\\src\\"']
        extras = self.pick([[]] * 18 + [['.pragma "nounroll";'], [".section .debug_loc { }"]])
        return [*items, *code, *files, *extras]

    def respace(self, text):
        """The same tokens, with odd blanks and comments between some, and nothing between others."""
        oddness = self.pick([0, 0.01, 0.2])
        out, previous = [], ";"
        for match in TOKEN.finditer(text):
            token = match[0]
            is_apart = text[match.start() - 1].isspace()
            is_in_opcode = token[0] == "." and not is_apart and previous != "mov"
            if self.chance(oddness) and not is_in_opcode and previous != "/":
                out.append(self.pick(BLANKS + self.markers))
            elif is_apart and not (self.chance(oddness) and (previous[-1] in ";,{}()[]:" or token[0] in "%,;{}")):
                out.append(" ")
            out.append(previous := token)
        return "".join(out) + "\n"

    def module(self):
        header = self.pick(["", "", *self.markers[:1]]) + ".version 8.0\n"
        text = self.respace(".target sm_80 .address_size 64\n" + "\n".join(self.items()))
        options = self.pick(OPTIONS) if self.chance(0.15) else []
        return Module(header + text, self.pick(["sm_80", "sm_90", "sm_90", "sm_100", "sm_120"]), options)


def generate(seed):
    return Generator(seed).module()

"""Units against whole modules, as ptxas compiles both; and that the judge sees each kind of wrong cut."""

import contextlib

from compare_units import TOOLS, images_in, judge_link_seed, judge_seed, judge_text
from judge import Cut, Judge, Refused
from kpack_test import BUILD, PTX_HEADER, SOURCE, ProgramTest
from link_judge import LinkJudge


def kernel(name, body, parameter=".param .u64 p"):
    start = ".reg .b32 %r<4>; .reg .b64 %rd<4>; ld.param.u64 %rd1, [p]; ld.global.u32 %r1, [%rd1];"
    return f".entry {name}({parameter}) {{ {start}\n{body}\nst.global.u32 [%rd1], %r1; ret; }}\n"


class Units(ProgramTest):
    def check_file(self, path, *targets):
        text, options = list(images_in(BUILD / "tests" / path))[-1]
        for target in targets:
            with self.subTest(path=path, target=target):
                verdict = judge_text(text, target, options)
                self.assertEqual(verdict.differences, [])
                self.assertGreater(verdict.kernels, 1)

    def test_generated_modules(self):
        verdicts = {}
        for seed in range(150):
            try:
                verdicts[seed] = judge_seed(seed)
            except Refused:  # ptxas has internal errors on a few.
                continue
        self.assertEqual({seed: each.differences for seed, each in verdicts.items() if each.differences}, {})
        self.assertGreater(len(verdicts), 140)
        self.assertGreater(sum(each.units > 2 for each in verdicts.values()), 60)
        self.assertGreater(sum(each.copies for each in verdicts.values()), 10)

    def test_generated_links(self):
        verdicts = {}
        for seed in range(40):
            with contextlib.suppress(Refused):  # A few have a callee with more registers than its kernel may use.
                verdicts[seed] = judge_link_seed(seed)
        self.assertEqual({seed: each.differences for seed, each in verdicts.items() if each.differences}, {})
        self.assertGreater(sum(each.units > 3 for each in verdicts.values()), 20)

    def test_the_cases(self):
        for source in sorted((SOURCE / "tests/cases").glob("*.cu")):
            self.check_file(f"cases/{source.stem}", "sm_90")

    def test_each_generation_and_line_information(self):
        for file in ("tables.fatbin", "sample.fatbin", "aligned_shared.fatbin"):
            self.check_file(file, "sm_80", "sm_90", "sm_120")
        self.check_file("attention.fatbin", "sm_90")


class WrongCuts(ProgramTest):
    def differences(self, module, *units, options=()):
        """Each unit is the names that the host finds in it, and its text."""
        judge = Judge(TOOLS, self.write("module.ptx", PTX_HEADER + module), "sm_90", list(options), self.folder)
        files = [self.write(f"{i}.ptx", PTX_HEADER + text) for i, (_, text) in enumerate(units)]
        places = {name: (i, name) for i, (names, _) in enumerate(units) for name in names.split()}
        self.assertEqual(judge.judge(Cut([judge.module], {name: (0, name) for name in places})).differences, [])
        return "\n".join(judge.judge(Cut(files, places)).differences)

    def with_copy(self, name, use):
        variable = f".global .align 4 .b8 {name}[4] = {{5}};\n"
        a, b = kernel("a", use), kernel("b", f"ld.global.u32 %r1, [{name}];")
        return self.differences(variable + a + b, (f"a {name}", variable + a), ("b", variable + b))

    def test_a_copy_is_allowed_only_of_a_literal_that_is_merely_read(self):
        self.assertEqual(self.with_copy("$str", "ld.global.u32 %r1, [$str];"), "")
        self.assertIn("the host can write it", self.with_copy("g", "ld.global.u32 %r1, [g];"))
        for use in ("st.global.u32 [__unnamed_1], %r1;", "mov.u64 %rd2, __unnamed_1; st.global.u64 [%rd1+8], %rd2;"):
            self.assertIn("exists 2 times, although a writes it", self.with_copy("__unnamed_1", use))

    def test_a_reader_through_a_pointer_needs_every_constant(self):
        table = ".const .u32 table[2] = {1, 2};\n"
        a = kernel("a", "mov.u64 %rd2, table; st.global.u64 [%rd1+8], %rd2;")
        b = kernel("b", "ld.global.u64 %rd2, [%rd1+8]; ld.const.u32 %r1, [%rd2];")
        self.assertIn("b: it reads constant memory", self.differences(table + a + b, ("a table", table + a), ("b", b)))

    def test_a_lost_kernel_or_variable(self):
        a, b = kernel("a", ""), kernel("b", "")
        found = self.differences(".global .u32 g;\n" + a + b, ("a g b", a))
        self.assertIn("b: it is in units []", found)
        self.assertIn("g: the host cannot find it", found)

    def test_other_code_data_or_jump_tables(self):
        table = "t: .branchtargets x, y; brx.idx %r1, t; x: st.global.u32 [%rd1+4], 1; ret; y:"
        module = ".global .u32 g = 1;\n.global .u32 h = 1;\n.extern .shared .align 512 .b8 s[];\n"
        module += ".extern .shared .b8 d[];\n.shared .u32 own;\n"
        module += kernel(
            "a", f"{table} atom.global.add.u32 %r1, [g], 7; st.shared.u32 [d], %r1; st.shared.u32 [own], 1;"
        )
        for before, after, difference in (
            ("g = 1", "g = 2", "g: its place or initial value differs"),
            ("[g]", "[h]", "h: it stands for"),
            ("x, y", "y, x", "a: "),
            (", 7;", ", 8;", "a: the instruction at"),
            (".align 512", "", "a: "),
            ("ret; }", "nonsense; }", "it is refused"),
        ):
            self.assertIn(difference, self.differences(module, ("a g h", module.replace(before, after))))


class WrongCutsOfLinks(ProgramTest):
    def differences(self, pieces, *units):
        """Each unit is its kernel, its variables and its slices."""

        def files(texts):
            paths = [self.write(f"{abs(hash(text))}.ptx", PTX_HEADER + text) for text in texts]
            return [{"file": str(path), "options": "--compile-only"} for path in paths]

        cut = [{"kernels": [name], "variables": own, "slices": files(texts)} for name, own, texts in units]
        return "\n".join(LinkJudge(TOOLS, files(pieces), "sm_90", self.folder).judge(cut).differences)

    def test_a_copied_variable(self):
        data = ".visible .global .u32 g = 1;\n"
        a, b = (".extern .global .u32 g;\n" + kernel(name, "ld.global.u32 %r1, [g];") for name in "ab")
        self.assertIn(
            "g: it is in units [0, 1]", self.differences([data, a, b], ("a", ["g"], [data, a]), ("b", [], [data, b]))
        )

    def test_a_call_by_an_address_that_another_unit_has_taken(self):
        taker = ".visible .func f() { ret; }\n" + kernel("a", "mov.u64 %rd2, f; st.global.u64 [%rd1+8], %rd2;")
        caller = kernel("b", "ld.global.u64 %rd2, [%rd1+8]; t: .callprototype _ (); call %rd2, (), t;")
        self.assertIn("in different units", self.differences([taker, caller], ("a", [], [taker]), ("b", [], [caller])))

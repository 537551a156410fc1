#include "ptx/split.hpp"

#include "compiler/nvptx_compiler.hpp"
#include "helpers/helpers.hpp"
#include "ptx/clean.hpp"
#include "ptx/normalise.hpp"

namespace kpk::test {
namespace {

std::string load_from(const std::string& variable) { return "ld.global.u32 %r1, [" + variable + "];\n"; }
std::string address_of(const std::string& name) { return "mov.u64 %rd2, " + name + ";\nst.u64 [%rd1+8], %rd2;\n"; }
std::string call(const std::string& function) { return "call.uni " + function + ", ();\n"; }

std::string function_ptx(const std::string& name, const std::string& body) {
  return ".func " + name + "()\n{\n.reg .b32 %r<2>;\n" + body + "ret;\n}\n";
}

ptx::Plan plan_for(const std::string& items) { return ptx::split_module(ptx::clean(kPtxHeader + items)); }

/// Each unit as "KERNELS: VARIABLES", once it has been seen to compile by itself.
Names units_of(const std::string& items) {
  const std::string text = ptx::clean(kPtxHeader + items);
  const ptx::Plan plan = ptx::split_module(text);
  Names units;
  for (const ptx::Unit& unit : plan.units) {
    CompileOptions options{{90}};
    for (const std::string& name : unit.kernels) options.kernels.push_back(plan.compiled_name(name));
    compile_ptx(ptx::compiler_input(text, plan, unit), options);
    units.push_back(join(unit.kernels, " ") + (unit.variables.empty() ? "" : ": " + join(unit.variables, " ")));
  }
  return units;
}

TEST(Split, KernelsThatShareAVariableStayTogether) {
  const std::string items = ".global .u32 g;\n.const .u32 c;\n" + kernel_ptx("a", load_from("g")) + kernel_ptx("b") +
                            kernel_ptx("d", "ld.const.u32 %r1, [c+0];\n") +
                            kernel_ptx("e", load_from("g") + address_of("c"));
  EXPECT_THAT(units_of(items), ElementsAre("a d e: g c", "b"));
  EXPECT_EQ(plan_for(items).units[0].reason, "its kernels share g, c");
}

TEST(Split, SharingIsFollowedThroughCalls) {
  EXPECT_THAT(units_of(".global .u32 g;\n.func inner();\n" + function_ptx("outer", call("inner")) +
                       kernel_ptx("a", call("outer")) + kernel_ptx("b", load_from("g")) +
                       function_ptx("inner", load_from("g"))),
              ElementsAre("a b: g"));
}

TEST(Split, SharingIsFollowedThroughInitialisers) {
  EXPECT_THAT(units_of(".global .u32 g;\n.global .u64 p = generic(g);\n.global .u64 q[2] = {0, generic(p)+8};\n" +
                       kernel_ptx("a", load_from("g")) + kernel_ptx("b", load_from("q"))),
              ElementsAre("a b: g p q"));
}

TEST(Split, APointerThatOnlyTheHostReadsLivesWithItsTarget) {
  EXPECT_THAT(units_of(".global .u32 g;\n.global .u64 p = generic(g);\n" + kernel_ptx("a", load_from("g"))),
              ElementsAre("a: g p"));
}

TEST(Split, AVariableDeclaredInsideAFunctionIsNotCopied) {
  EXPECT_THAT(units_of(function_ptx("f", ".global .u32 calls;\natom.global.add.u32 %r1, [calls], 1;\n") +
                       kernel_ptx("a", call("f")) + kernel_ptx("b") + kernel_ptx("c", call("f"))),
              ElementsAre("a c", "b"));
}

TEST(Split, VariablesThatNoKernelReachesAreKeptButAreNoUnit) {
  const std::string items = ".global .u32 x;\n.const .u32 y;\n" + kernel_ptx("a");
  EXPECT_THAT(units_of(items), ElementsAre("a", ": x y"));
  EXPECT_EQ(plan_for(items).unit_count(), 1U);
}

TEST(Split, AnotherUnitsConstantIsReplacedByABlankOfItsShape) {
  const std::string text =
      kPtxHeader + (".const .align 4 .b8 c[12] = {1};\n.const .u32 d;\n" + kernel_ptx("a", address_of("c")) +
                    kernel_ptx("b", address_of("d")) + kernel_ptx("e"));
  const ptx::Plan plan = ptx::split_module(text);
  EXPECT_THAT(plan.units.at(1).variables, ElementsAre("d"));
  EXPECT_THAT(ptx::unit_text(text, plan, plan.units[1]),
              HasSubstr("\n.const .align 4 .b8 $kpack_filler0[12] ;\n.const .u32 d;"));
  EXPECT_EQ(ptx::unit_text(text, plan, plan.units.at(2)), kPtxHeader + kernel_ptx("e"));
}

TEST(Split, LiteralsFunctionsAndSharedArraysAreRepeated) {
  const std::string body = load_from("$str$3") + load_from("__unnamed_2") + address_of("tile") + call("f");
  EXPECT_THAT(units_of(".global .b8 $str$3[2] = {65};\n.global .b8 __unnamed_2[2] = {66};\n.shared .b8 tile[8];\n" +
                       function_ptx("f", "") + kernel_ptx("a", body) + kernel_ptx("b", body)),
              ElementsAre("a", "b"));
}

TEST(Split, AVariableThatOnlyLooksLikeALiteralIsNotCopied) {
  for (const auto& [declaration, name] : {std::pair(".global .u32 $strength = 1;\n", "$strength"),
                                          {".global .u32 __unnamed_1;\n", "__unnamed_1"},
                                          {".global .u32 __unnamed_1 = 1;\n", "__unnamed_1"},
                                          {".global .attribute(.managed) .b8 $str[4] = {1};\n", "$str"},
                                          {".visible .global .b8 $str[4] = {1};\n", "$str"}}) {
    EXPECT_THAT(units_of(declaration + kernel_ptx("a", load_from(name)) + kernel_ptx("b", load_from(name))),
                ElementsAre(cat("a b: ", name)));
    EXPECT_FALSE(plan_for(declaration + kernel_ptx("a")).renumbered && ptx::is_numbered_name(name));
  }
}

TEST(Split, NamesThatAreAlsoOpcodesOrPartsOfOtherNamesJoinNothing) {
  EXPECT_THAT(units_of(".global .u32 g;\n.global .u32 gg;\n" + kernel_ptx("add", load_from("g")) +
                       kernel_ptx("ld", "L: add.u32 %r1, %r1, 1;\n") + kernel_ptx("ret", load_from("gg"))),
              ElementsAre("add: g", "ld", "ret: gg"));
}

TEST(Split, AnElementOfAVectorVariableIsAReference) {
  const ptx::Plan plan =
      plan_for(".global .v2 .u32 v;\n" + kernel_ptx("a", load_from("v.x")) + kernel_ptx("b", load_from("v.y")));
  EXPECT_EQ(plan.unit_count(), 1U);
}

TEST(Split, LayoutOnTheLineMakesNoDifference) {
  const std::string items =
      ".global .u32 g;\n" + kernel_ptx("a", load_from("g")) + kernel_ptx("b") + kernel_ptx("c", load_from("g"));
  EXPECT_THAT(units_of(replace_all(items, "\n", " ")), ElementsAre("a c: g", "b"));
}

TEST(Split, APragmaBeforeTheBodyDoesNotEndTheKernel) {
  EXPECT_THAT(units_of(replace_all(kernel_ptx("a"), ")\n{", ")\n.maxntid 32, 1, 1\n.pragma \"nounroll\";\n{") +
                       kernel_ptx("b")),
              ElementsAre("a", "b"));
}

TEST(Split, IndirectCallsAddressesAndTheUnknownKeepTheModuleWhole) {
  const std::string f = function_ptx("f", "");
  const std::vector<std::pair<std::string, std::string>> cases{
      {kernel_ptx("a", "p: .callprototype ()_ ();\ncall %rd1, (), p;\n"), "a makes an indirect call"},
      {f + kernel_ptx("a", address_of("f")), "a takes the address of f"},
      {f + ".global .u64 table[1] = {f};\n" + kernel_ptx("a"), "table takes the address of f"},
      {kernel_ptx("a", address_of("a")), "a takes the address of a"},
      {f + ".func h();\n.alias h, f;\n" + kernel_ptx("a"), "does not know '.alias h, f;'"},
      {".global .u32 x, y;\n" + kernel_ptx("a"), "does not know '.global .u32 x, y;'"},
      {".const .u32 c[] = {1, 2};\n" + kernel_ptx("a"), "does not know"},
      {kernel_ptx("a", ".const .u32 c;\n"), "has .const in its body"},
      {".global .u32 %x;\n" + kernel_ptx("a"), "does not know"},
      {".global .texref t;\n" + kernel_ptx("a"), "does not know"},
      {".extern .global .u32 x;\n" + kernel_ptx("a"), "defined in another module"},
      {kernel_ptx("a", ".extern .shared .align 64 .b8 s[];\n"), "has .extern in its body"},
      {kernel_ptx("a") + ".section .debug_info\n{\n.b8 1\n}\n", "does not know '.section .debug_info'"},
      {".entry a(.param .u64 .ptr .const .align 4 p) { ret; }\n", "a has a parameter that points to constant memory"},
      {function_ptx("f", ".global .u32 s;\n") + kernel_ptx("a", ".global .u32 s;\n"), "each have a variable called s"},
      {kernel_ptx("a", ".align 0x4.global .u32 s;\n"), "a declaration in a form"},
      {kernel_ptx("a", ".pragma \"x; y\";\n"), "a pragma that kpack does not know"},
      {kernel_ptx("a", ".loc 01 2 3\n"), "line information in a form"},
      {".pragma \"nounroll\";\n.func f()\n" + kernel_ptx("a"), "a prototype with no semicolon"},
      {".novelty 3\n" + kernel_ptx("a"), "does not know '.novelty 3'"},
  };
  for (const auto& [items, reason] : cases) {
    const ptx::Plan plan = plan_for(items + kernel_ptx("b"));
    ASSERT_THAT(plan.units, SizeIs(1)) << items;
    EXPECT_THAT(plan.units[0].kernels, ElementsAre("a", "b"));
    EXPECT_THAT(plan.units[0].reason, AllOf(HasSubstr("stays whole"), HasSubstr(reason)));
  }
}

TEST(Split, EveryFormOfDeclarationThatPtxasTakesIsFound) {
  const std::string users = kernel_ptx("a", load_from("g")) + kernel_ptx("b") + kernel_ptx("c", load_from("g"));
  for (const std::string declarations : {
           ".visible .func f(.param .u32 x)\n.global .u32 g;\n.visible .func f(.param .u32 x) { ret; }\n",
           ".global .u32 g;\n.extern .func f() .noreturn\n",
           ".align 4 .global .u32 g;\n",
           ".global .align WARP_SZ .u32 g;\n",
           ".visible.global.u32 g = (1==1) + (2>=1);\n",
           ".file 1 \"C:\\src\\\"\n.global .u32 g;\n",
       }) {
    EXPECT_THAT(units_of(declarations + users), ElementsAre("a c: g", "b")) << declarations;
  }
  EXPECT_THAT(units_of(".global .u32 g;\n.global .u64 q = generic(g)+(1==1);\n" + users), ElementsAre("a c: g q", "b"));
  EXPECT_THAT(units_of(".global .u32 g = 1, h[2] = {1, 2}, x<2>;\n" + users), ElementsAre("a b c: g h x0 x1"));
}

TEST(Split, NamesThatARangeMeansAreNotRenumbered) {
  for (const char* body : {"t: .branchtargets $L__case<2>;\nbrx.idx %r1, t;\n$L__case1: ret;\n$L__case0:\n",
                           "$L__BB0_1: .reg .b32 $L_r <3>;\nmov.u32 $L_r2, 1;\n"}) {
    const std::string text = ptx::clean(kPtxHeader + kernel_ptx("a", body) + kernel_ptx("b"));
    const ptx::Plan plan = ptx::split_module(text);
    ASSERT_THAT(plan.units, SizeIs(2));
    EXPECT_THAT(ptx::unit_text(text, plan, plan.units[0]), HasSubstr(body));
  }
}

TEST(Split, OptionsThatTieKernelsTogetherKeepTheModuleWhole) {
  const std::string text = module_ptx({"a", "b"});
  for (const char* options : {"-Ofc max", "-O1 --Ofast-compile=min", "-g", "-sanitize=memcheck"}) {
    EXPECT_THAT(ptx::split_module(text, options).units, SizeIs(1)) << options;
  }
  EXPECT_THAT(ptx::split_module(text, "-O1 -g-tmem-access-check").units, SizeIs(2));
}

TEST(Split, AModuleOfDeviceFunctionsOrUnusedLiteralsKeepsThem) {
  EXPECT_THAT(units_of(function_ptx("f", "")), ElementsAre(""));
  EXPECT_THAT(units_of(".global .b8 $str[1] = {1};\n" + kernel_ptx("a")), ElementsAre("a", ""));
  EXPECT_THAT(units_of(""), IsEmpty());
}

TEST(Split, InitialisedDataCountsTowardsTheMemoryOfACompile) {
  const ptx::Unit unit = plan_for(".global .v2 .u32 x[1000][50000] = {{{1, 2}}};\n.global .u32 y[9];\n").units.at(0);
  EXPECT_EQ(unit.data_bytes, 400'000'000U);
  EXPECT_GT(predict_memory(unit.bytes, unit.data_bytes), 4 * unit.data_bytes);
}

TEST(Split, TheCompilerGetsALastLineThatEnds) {
  const std::string text = ptx::clean(kPtxHeader + std::string(".entry a { ret; } .entry b { ret; }"));
  const ptx::Plan plan = ptx::split_module(text);
  EXPECT_TRUE(ptx::compiler_input(text, plan, plan.units.at(0)).ends_with('\n'));
}

TEST(Split, TruncatedTextIsRefusedOrLosesOnlyWholeItems) {
  const std::string whole = module_ptx({"a", "b"});
  const size_t end_of_a = whole.find("}\n");
  for (size_t size = 0; size < whole.size() - 1; ++size) {
    Names kernels;
    const std::string error = error_of([&] {
      const std::string text = ptx::clean(whole.substr(0, size));
      const ptx::Plan plan = ptx::split_module(text);
      for (const ptx::Unit& unit : plan.units) {
        compile_ptx(ptx::unit_text(text, plan, unit), {{90}, {}, unit.kernels});
        kernels.push_back(unit.kernels.at(0));
      }
    });
    if (error == "no error") {
      EXPECT_EQ(kernels, size > end_of_a ? Names{"a"} : Names{}) << size;
    }
  }
  EXPECT_THAT(error_of([&] { ptx::split_module(whole.substr(0, whole.size() - 3)); }),
              HasSubstr("ends inside '.visible .entry b("));
}

TEST(Split, AUnitsHashIgnoresWhatItsNeighboursShift) {
  const auto module = [](const std::string& tag, const std::string& n, bool swapped) {
    const std::string name = cat("_ZN", 12 + tag.size(), "_GLOBAL__N__", tag, "1kEv");
    Names literals{".global .b8 $str$" + n + "[2] = {65};\n", ".global .b8 $str$9" + n + "[2] = {66};\n"};
    if (swapped) std::swap(literals[0], literals[1]);
    return plan_for(join(literals, "") + kernel_ptx(name, address_of("$str$" + n) + address_of("$str$9" + n) +
                                                              "bra $L__BB" + n + "_2;\n$L__BB" + n + "_2:\n"));
  };
  const ptx::Plan before = module("a2a01643_4_t_cu_main", "1", false);
  const ptx::Plan after = module("00c0ffee_4_t_cu_f21fbf43_3800", "12", true);
  EXPECT_EQ(before.units.at(0).hash, after.units.at(0).hash);
  EXPECT_EQ(after.compiled_name(after.units[0].kernels[0]), "_ZN12_GLOBAL__N_11kEv");
  EXPECT_NE(plan_for(kernel_ptx("k", busy_work(1))).units[0].hash,
            plan_for(kernel_ptx("k", busy_work(2))).units[0].hash);
}

TEST(Split, NamesThatDifferOnlyInTheirTagsStayApart) {
  const std::string tagged = "_ZN32_GLOBAL__N__a2a01643_4_t_cu_main1kEv";
  for (const std::string other : {"_ZN32_GLOBAL__N__00c0ffee_4_t_cu_main1kEv", "_ZN12_GLOBAL__N_11kEv"}) {
    EXPECT_THAT(units_of(".global .u32 g;\n" + kernel_ptx(tagged, load_from("g")) + kernel_ptx(other, load_from("g"))),
                ElementsAre(cat(tagged, ' ', other, ": g")));
  }
}

TEST(Split, ATagIsFoundAfterANameThatEndsInADigit) {
  EXPECT_EQ(ptx::stable_name("_ZN3ns132_GLOBAL__N__a2a01643_4_t_cu_main1kEv"), "_ZN3ns112_GLOBAL__N_11kEv");
  // Its length, 39, ends in the digit that a stripped name starts with.
  EXPECT_EQ(plan_for(kernel_ptx("_ZN39_INTERNAL_b81446b0_9_gbtree_cu_cc9b94ed1kEv")).tag,
            "b81446b0_9_gbtree_cu_cc9b94ed");
}

TEST(Split, APlanSurvivesEncoding) {
  const ptx::Plan plan =
      plan_for(".global .u32 g;\n" + kernel_ptx("a", load_from("g")) + kernel_ptx("b", load_from("g")));
  EXPECT_EQ(ptx::decode_plan(ptx::encode_plan(plan)), plan);
}

}  // namespace
}  // namespace kpk::test

#include <pthread.h>

#include "helpers/helpers.hpp"
#include "package/line_index.hpp"
#include "package/name_index.hpp"
#include "package/spelling.hpp"

namespace kpk::test {
namespace {

constexpr const char* kGemmHalf = "_Z4gemmI6__halfLi128EEvPKT_i";  // gemm<__half, 128>(__half const*, int)
constexpr const char* kGemmFloat = "_Z4gemmIfLi64EEvPKT_i";        // gemm<float, 64>(float const*, int)
constexpr const char* kNested = "_ZN3ops4normILj256EEEvPf";        // ops::norm<256u>(float*)
constexpr const char* kCopyInt = "_Z4copyPi";                      // copy(int*)
constexpr const char* kCopyIntInt = "_Z4copyPPj";                  // copy(unsigned int**)
constexpr const char* kAnonymous = "_ZN32_GLOBAL__N__a2a01643_4_t_cu_main4markEv";

class NameIndexTest : public testing::Test {
 protected:
  Names match(std::string_view text) const {
    Names found;
    for (const SymbolRef& symbol : index.match(Selector::parse(text))) found.push_back(*symbol.name);
    return found;
  }
  std::string error_for(std::string_view text) const {
    return error_of([&] { index.match_one(Selector::parse(text)); });
  }

  const std::vector<Module> modules{
      {"a.cu", {}, {kGemmHalf, kGemmFloat, kNested, kCopyInt, kCopyIntInt, kAnonymous, "plain"}},
      {"b.cu", {}, {"plain"}}};
  const NameIndex index{modules, NameIndex::Subject::kKernels};
};

TEST_F(NameIndexTest, AnySpellingFindsTheKernel) {
  for (const char* text : {kGemmHalf, "gemm<half, 128>", " gemm< __half,128 > ", "gemm<half, 128>(const half *, int)",
                           "void gemm<__half, 128>(__half const*, int)", "gemm<half,128> @ a.cu", "gemm<half*"}) {
    EXPECT_THAT(match(text), ElementsAre(kGemmHalf)) << text;
  }
  for (const char* text : {"ops::norm<256u>", "norm<256>", "norm", "nor?<*>"})
    EXPECT_THAT(match(text), ElementsAre(kNested)) << text;
  EXPECT_THAT(match("copy(unsigned**)"), ElementsAre(kCopyIntInt));
}

TEST_F(NameIndexTest, AnAnonymousKernelIsFoundByItsNameFromAnotherBuild) {
  for (const char* text : {"mark", "(anonymous namespace)::mark()", "_ZN34_GLOBAL__N__00c0ffee_4_t_cu_before4markEv"}) {
    EXPECT_THAT(match(text), ElementsAre(kAnonymous)) << text;
  }
}

TEST_F(NameIndexTest, ALiteralMatchComesBeforeAGlob) {
  EXPECT_THAT(match("copy(*)"), ElementsAre(kCopyInt, kCopyIntInt));
  EXPECT_THAT(match("copy(int*)"), ElementsAre(kCopyInt));
  EXPECT_THAT(match("_Z4gemm*"), ElementsAre(kGemmHalf, kGemmFloat));
  EXPECT_THAT(match("*"), SizeIs(8));
  EXPECT_THAT(match("* @ b.*"), ElementsAre("plain"));
}

TEST_F(NameIndexTest, ANearMissIsNoMatch) {
  for (const char* text : {"gemm<half, 12>", "gemm<const half, 128>", "orm<256>", "Gemm", "plain @ c.cu", ""}) {
    EXPECT_THAT(match(text), IsEmpty()) << text;
  }
}

TEST_F(NameIndexTest, AnAmbiguousNameGetsItsCandidates) {
  EXPECT_THAT(error_for("gemm"),
              AllOf(HasSubstr("matches 2 kernels"), HasSubstr("gemm<float, 64>"), HasSubstr("gemm<__half, 128>")));
  EXPECT_THAT(error_for("plain"), AllOf(HasSubstr("plain @ a.cu"), HasSubstr("plain @ b.cu")));
  EXPECT_EQ(index.match_one(Selector::parse("plain @ b.cu")).module, 1U);
}

TEST_F(NameIndexTest, AnUnknownNameGetsTheNearestFirst) {
  EXPECT_THAT(error_for("gem<float, 64>"), HasSubstr("The nearest are:\n  void gemm<float, 64>"));
}

TEST(Profile, HowItWasSavedOrJoinedMakesNoDifference) {
  const Profile expected{{"gemm<half, 128>", ""}, {"f::{lambda(int)#1}", "lib.so#3"}};
  const std::string plain = "gemm<half, 128>\nf::{lambda(int)#1} @ lib.so#3\n";
  EXPECT_EQ(format_profile(expected), plain);
  for (const std::string& saved :
       {plain, replace_all(plain, "\n", "\r\n"), "\xEF\xBB\xBF" + plain + "\xEF\xBB\xBF" + plain,
        "# mine\n\n  " + replace_all(plain, "\n", " \t# why\n\n"), replace_all(plain, " @ ", "\xC2\xA0@")}) {
    EXPECT_EQ(parse_profile(saved), expected) << saved;
  }
}

TEST(Profile, ABinaryFileIsRefused) {
  EXPECT_THAT(error_of([] { parse_profile(std::string("\x89KPK\0\1", 6)); }), HasSubstr("not a profile"));
}

TEST(LongNames, OneOfManyKilobytesIsFoundByItsTemplate) {
  std::string name = "_Z4gemmI";
  for (int i = 0; i < 500; ++i) name += cat("100Tile", std::string(93, 'x'), 100 + i);
  const std::vector<Module> modules{{"a.cu", {}, {name + "EvPf", "other"}}};
  EXPECT_THAT(NameIndex(modules, NameIndex::Subject::kKernels).match({"gemm", ""}), SizeIs(1));
}

TEST(LongNames, DeepOnesNeedNoLargeStackOfTheCallers) {
  const auto demangle_all = [](void* /*unused*/) -> void* {
    EXPECT_EQ(demangle("_Z1f" + std::string(1000, 'P') + 'i'), "f(int" + std::string(1000, '*') + ')');
    const std::string too_deep = "_Z1f" + std::string(65000, 'P') + 'i';
    EXPECT_EQ(demangle(too_deep), too_deep);
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, &attributes, demangle_all, nullptr), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

TEST_F(NameIndexTest, AQueryPastTheLimitIsRefused) {
  EXPECT_THAT(error_for(std::string(65537, 'f')), HasSubstr("the name has 65537 bytes"));
}

TEST(Profile, ANameWithControlCharactersStaysOnItsLine) {
  EXPECT_EQ(format_profile({{"a\nb\x1b", "c\rd #e"}, {"f<1,\t2>", ""}}), "a?b? @ c?d?#e\nf<1, 2>\n");
}

TEST_F(NameIndexTest, BothIndexesFindWhatASearchFinds) {
  const Names queries{kGemmHalf,
                      "gemm<half, 128>",
                      "gemm<half, 128>(const half *, int)",
                      "gemm",
                      "ops::norm<256u>",
                      "norm",
                      "ops::norm",
                      "other::norm",
                      "copy(int*)",
                      "copy(*)",
                      "copy",
                      "mark",
                      "mark()",
                      "nor?<*>",
                      "_Z4c*",
                      "gemm<int, 1>",
                      "gemm<int, 1>(int*)",
                      "_Z4gonev"};
  std::vector<Names> searched;
  for (const std::string& query : queries) searched.push_back(match(query));
  for (int i = 0; i < 300; ++i) match(cat("absent", i));
  for (size_t i = 0; i < queries.size(); ++i) {
    EXPECT_EQ(match(queries[i]), searched[i]) << queries[i];
    Names by_line;
    for (const LineIndex::Match& found : LineIndex({{queries[i], ""}}).match(modules[0].kernels))
      by_line.push_back(found.kernel);
    EXPECT_EQ(by_line, searched[i]) << queries[i];
  }
}

}  // namespace
}  // namespace kpk::test

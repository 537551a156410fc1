#include "ptx/clean.hpp"

#include <array>
#include <random>

#include "compiler/nvptx_compiler.hpp"
#include "helpers/helpers.hpp"
#include "ptx/outline.hpp"

namespace kpk::test {
namespace {

std::string as_utf16(std::string_view ascii) {
  std::string wide = "\xFF\xFE";
  for (const char c : ascii) wide += {c, '\0'};
  return wide;
}

TEST(Clean, HowAFileWasSavedMakesNoDifference) {
  const std::string plain = module_ptx({"k"});
  ASSERT_EQ(ptx::clean(plain), plain);
  for (const std::string& saved : {
           replace_all(plain, "\n", "\r\n"),
           replace_all(plain, "\n", "\r"),
           replace_all("// a\n" + plain, "\n", " // b\r"),
           plain + "\x1A",
           replace_all(plain, "\n", " \t\n\n  "),
           replace_all(plain, " ", " /* ü */\t"),
           "\xEF\xBB\xBF// Größe \"核\n" + plain,
           plain.substr(0, plain.size() - 1),
           plain + std::string(5, '\0'),
           as_utf16(plain),
       }) {
    EXPECT_TRUE(ptx::looks_like_ptx(saved));
    EXPECT_EQ(ptx::clean(saved), plain);
  }
}

TEST(Clean, ARunOfBlanksBecomesOneWhereverItFallsInTheText) {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    std::string expected;
    while (text.size() < 600) {
      const std::string word = random() % 20 == 0 ? "\"a \t/ b\"" : std::string(1 + random() % 70, 'w');
      std::string blanks;
      for (size_t count = 1 + random() % (round % 10 == 0 ? 150 : 4); count > 0; --count) {
        blanks += std::array{" ", " ", "\t", "\t", "\n", "\r", "/**/"}[random() % (round % 2 == 0 ? 5 : 7)];
      }
      text += word + blanks;
      expected += word + (blanks.find_first_of("\r\n") == std::string::npos ? ' ' : '\n');
    }
    expected.back() = '\n';
    ASSERT_EQ(ptx::clean("\n\t" + text), expected) << text;
  }
}

TEST(Clean, AStringRunsToTheNextQuoteWhateverIsInIt) {
  for (const std::string string : {R"("a//b  /*c # 1")", R"("C:\src\")", "\"two\n\n lines\""}) {
    EXPECT_EQ(ptx::clean(".file 1 " + string + " // gone"), ".file 1 " + string + "\n");
  }
}

TEST(Clean, OnlyALineFeedEndsAComment) {
  EXPECT_EQ(ptx::clean("a // b\r c\nd // \\\ne"), "a\nd\ne\n");
  EXPECT_EQ(ptx::clean("{ a }\r// b\r{ c }"), "{ a }\n");
}

TEST(Clean, LineMarkersAreBlanks) {
  const std::string plain = module_ptx({"k"});
  for (const std::string marker : {"# 1 \"a.ptx\"\n", "#line 2 \"//\"\r\n", "#3\t\"a\nb\" 1 3\n"}) {
    EXPECT_TRUE(ptx::looks_like_ptx(marker + plain));
    EXPECT_EQ(ptx::clean(marker + replace_all(plain, "\n", marker)), plain);
  }
  EXPECT_EQ(ptx::clean("#define A 1\n# 1\n"), "#define A 1\n# 1\n");  // For the compiler to refuse.
}

TEST(Clean, ACommentNeverPutsTwoVariablesOnOneLine) {
  EXPECT_EQ(ptx::clean("a /*\n*/ b .global x; /*\n*/ .global x;"), "a b .global x;\n.global x;\n");
}

TEST(Clean, TheHeaderIsFoundWhateverStandsAroundIt) {
  for (const char* text : {"/*\n.address_size 64 */.version 8.0\n.target sm_80\n.address_size 64",
                           ".version 8.0 // .address_size\n.target sm_70\n.target sm_80"}) {
    EXPECT_EQ(ptx::read_header(ptx::clean_header(text)).target, Arch{80});
  }
}

TEST(Clean, NonAsciiTextThatTheCompilerRefusesCompilesAfterwards) {
  const std::string plain = module_ptx({"k"});
  for (const std::string& text : {"\xEF\xBB\xBF" + plain, "// é\n" + plain, plain + ".file 1 \"/home/José/核.cu\"\n"}) {
    EXPECT_THAT(error_of([&] { compile_ptx(text, {{90}}); }), HasSubstr("refused"));
    EXPECT_THAT(compile_ptx(ptx::clean(text), {{90}, {}, {"k"}}), Not(IsEmpty()));
  }
}

TEST(Clean, DamageIsNamed) {
  EXPECT_THAT(error_of([] { ptx::clean(std::string("ab\0cd", 5)); }), HasSubstr("NUL byte at offset 2"));
  EXPECT_THAT(error_of([] { ptx::clean("a /* b"); }), HasSubstr("inside a comment"));
  EXPECT_THAT(error_of([] { ptx::clean(".file 1 \"a\n"); }), HasSubstr("no closing quote"));
}

}  // namespace
}  // namespace kpk::test

#include "arch/catalogue.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "base/text.hpp"

namespace kpk {
namespace {

constexpr uint32_t kOldestOfCuda13 = 75;
constexpr uint32_t kIsaLag = 400;

constexpr auto kArchs = std::to_array<ArchFacts>({
    {35, "Kepler", 500, 1108, false, "K20,K40,GTX 780"},
    {37, "Kepler", 605, 1108, false, "K80"},
    {50, "Maxwell", 600, 1209, false,
     "GTX 745,GTX 750,GTX 950M,GTX 960M,K620,K1200,K2200,M10,Quadro M1000M,Quadro M2000M"},
    {52, "Maxwell", 605, 1209, false, "M4,M40,M60,GTX 9*0,GTX 965M,Quadro M*000"},
    {53, "Maxwell", 700, 1209, true, "Jetson Nano,Jetson TX1"},
    {60, "Pascal", 800, 1209, false, "P100,GP100"},
    {61, "Pascal", 800, 1209, false, "P4,P40,GTX 10*0,Titan Xp,Quadro P*000,Quadro P*00"},
    {62, "Pascal", 800, 1209, true, "Jetson TX2"},
    {70, "Volta", 900, 1209, false, "V100,V100S,GV100,Titan V"},
    {72, "Volta", 1000, 1209, true, "Xavier"},
    {75, "Turing", 1000, 0, false,
     "T4,T4G,T400,T500,T550,T600,T1000,T1200,T2000,GTX 16*0,RTX 20*0,Titan RTX,Quadro RTX *000,MX450,MX550,CMP "
     "30HX,CMP 40HX,CMP 50HX,D-Series D2450,D-Series D2480"},
    {80, "Ampere", 1100, 0, false, "A100,A800,AX800,A30,PG506,PG509"},
    {86, "Ampere", 1101, 0, false,
     "A2,A10,A10G,A16,A40,RTX 30*0,RTX 2050,RTX A*00,RTX A*000,RTX A*500,A4000,A5000,A6000,MX570,CMP 70HX,CMP 90HX"},
    {87, "Ampere", 1104, 0, true, "Orin"},
    {88, "Ampere", 1300, 0, true, ""},  // Undocumented, so it gets the strictest rule.
    {89, "Ada", 1108, 0, false,
     "L2,L4,L20,L40,L40S,RTX 40*0,RTX 3050 A,RTX 500 Ada,RTX **00 Ada,RTX 2000E Ada,RTX 5880 Ada,RTX 4000 SFF Ada"},
    {90, "Hopper", 1108, 0, false, "H100,H200,H800,H20,GH200"},
    {100, "Blackwell", 1208, 0, false, "B100,B200,GB200"},
    {101, "Blackwell", 1208, 1209, true, ""},  // Thor, under CUDA 12.
    {103, "Blackwell", 1209, 0, false, "B300,GB300"},
    {107, "Rubin", 1304, 0, false, "VR200"},
    {110, "Blackwell", 1300, 0, true, "Thor,Jetson T*000"},
    {120, "Blackwell", 1208, 0, false, "RTX 50*0,RTX PRO 500,RTX PRO **00,RTX 6000D"},
    {121, "Blackwell", 1209, 0, false, "GB10,DGX Spark"},
});

/// Lower-case letters and digits, with a space between words and between a letter and a digit.
std::string words_of(std::string_view name) {
  std::string words = " ";
  for (const char c : lower(name)) {
    const bool kept = is_letter(c) || is_digit(c) || c == '*';
    if (words.back() != ' ' && (!kept || is_letter(c) != is_letter(words.back()))) words += ' ';
    if (kept) words += c;
  }
  return words.back() == ' ' ? words : words + ' ';
}

bool holds_product(const std::string& words, const std::string& product) {
  const auto same = [](char c, char pattern) { return pattern == '*' ? is_digit(c) : c == pattern; };
  return !std::ranges::search(words, product, same).empty();
}

/// A UUID or a bus address may have "b200" or "a100" among its digits.
bool is_identifier_of_device(std::string_view name) {
  constexpr size_t kFewestDigits = 8;
  const std::string plain = lower(name);
  return std::ranges::any_of(split(plain, " \t-:._/"), [](std::string_view word) {
    return word.size() >= kFewestDigits && std::ranges::all_of(word, is_hex_digit);
  });
}

}  // namespace

std::span<const ArchFacts> known_archs() { return kArchs; }

const ArchFacts* find_arch(uint32_t number) {
  const auto found = std::ranges::find(kArchs, number, &ArchFacts::number);
  return found == kArchs.end() ? nullptr : &*found;
}

std::optional<uint32_t> first_toolkit(Arch arch) {
  const ArchFacts* const facts = find_arch(arch.number);
  if (facts == nullptr) return std::nullopt;
  if (arch.suffix == Arch::Suffix::kNone) return facts->first_toolkit;
  return std::max<uint32_t>(facts->first_toolkit, arch.suffix == Arch::Suffix::kSpecific ? 1200 : 1209);
}

bool toolkit_targets(uint32_t toolkit, Arch arch) {
  const std::optional<uint32_t> first = first_toolkit(arch);
  // A toolkit that is newer than these tables may know a GPU that they lack, and says so itself if it does not.
  if (!first) return toolkit > kNewestToolkit && arch.number > kOldestOfCuda13;
  if (toolkit < *first) return false;
  const uint32_t last = find_arch(arch.number)->last_toolkit;
  return last == 0 || toolkit <= last;
}

uint32_t newest_isa(uint32_t toolkit) {
  // The ISA is the toolkit's version less four, except that 12.6 brought no new one.
  return toolkit - kIsaLag - (toolkit >= 1206 && toolkit < 1300 ? 1 : 0);
}

uint32_t toolkit_of_isa(uint32_t isa) {
  const uint32_t usual = isa + kIsaLag;
  return newest_isa(usual) < isa ? usual + 1 : usual;
}

std::optional<uint32_t> cuda_of_driver(uint64_t branch) {
  constexpr auto kBranches = std::to_array<std::pair<uint64_t, uint32_t>>(
      {{625, 0},    {620, kNewestToolkit}, {615, 1304}, {610, 1303}, {595, 1302}, {590, 1301}, {580, 1300},
       {575, 1209}, {570, 1208},           {565, 1207}, {560, 1206}, {555, 1205}, {550, 1204}, {545, 1203},
       {535, 1202}, {530, 1201},           {525, 1200}, {520, 1108}, {515, 1107}, {510, 1106}, {495, 1105},
       {470, 1104}, {465, 1103},           {460, 1102}, {455, 1101}, {450, 1100}});
  for (const auto& [first, cuda] : kBranches) {
    if (branch >= first) return cuda;
  }
  return std::nullopt;
}

std::optional<Arch> arch_of_product(std::string_view name) {
  const std::string words = words_of(name);
  // The last is of an architecture that is too old for these tables.
  if (is_identifier_of_device(name) || holds_product(words, words_of("GTX 780M"))) return std::nullopt;
  // The longest match wins, and then the most exact: an "RTX 4000 Ada" is no RTX 40-series card, nor is an "RTX 2050"
  // of the 20 series.
  std::optional<Arch> best;
  std::pair<size_t, bool> best_rank;
  for (const ArchFacts& facts : kArchs) {
    for (const std::string_view product : split(facts.products, ",")) {
      const std::pair rank(product.size(), !contains(product, "*"));
      if (rank <= best_rank || !holds_product(words, words_of(product))) continue;
      // Without "Quadro" or "Ada", an "RTX 4000" could be either.
      if (product.ends_with("0*0") && contains(words, "000 ")) continue;
      best = Arch{facts.number};
      best_rank = rank;
    }
  }
  return best;
}

}  // namespace kpk

#include "package/format.hpp"

#include <filesystem>
#include <fstream>

#include "base/hash.hpp"
#include "binary/cubin.hpp"
#include "helpers/helpers.hpp"
#include "helpers/sample_ptx.hpp"
#include "package/pack.hpp"

namespace kpk::test {
namespace {

// From docs/dev/formats.md.
constexpr size_t kFileSizeAt = 16;
constexpr size_t kSectionsAt = 24;
constexpr size_t kSectionSize = 32;
constexpr size_t kHeaderChecksumAt = kSectionsAt + 3 * kSectionSize;

std::string sample() { return package_bytes({make_module("a.cu", module_ptx({"x", "y"}), {{90}})}, "y\n"); }

Contents open(const std::string& bytes) { return read_package({bytes, nullptr}); }

void read_everything(const std::string& bytes) {
  for (const Module& module : open(bytes).modules) {
    for (const Image& image : module.images) {
      image.code.read();
      image.plan.read();
    }
  }
}

template <class T>
void patch(std::string& bytes, size_t at, T value) {
  std::memcpy(&bytes[at], &value, sizeof value);
  const uint64_t sum = checksum(std::string_view(bytes).substr(0, kHeaderChecksumAt));
  std::memcpy(&bytes[kHeaderChecksumAt], &sum, sizeof sum);
}

TEST(PackageFormat, HoldsImagesNamesUnitHashesAndTheProfile) {
  const std::string bytes = sample();
  const Contents contents = open(bytes);
  EXPECT_EQ(contents.profile, "y\n");
  const Module& module = contents.modules.at(0);
  EXPECT_EQ(module.name, "a.cu");
  EXPECT_THAT(module.kernels, ElementsAre("x", "y"));
  EXPECT_EQ(module.images.at(0).name(), "sm_90");
  const Image& ptx = module.images.at(1);
  EXPECT_EQ(ptx.version, 800U);
  EXPECT_EQ(ptx.code.encoding, Encoding::kZstd);
  EXPECT_EQ(ptx.read_ptx(), module_ptx({"x", "y"}));
  EXPECT_EQ(plan_of(ptx).units.at(1).hash, hash128(kPtxHeader + kernel_ptx("y")));
  EXPECT_EQ(package_bytes(contents.modules, contents.profile), bytes);
}

TEST(PackageFormat, EveryFlippedByteAndEveryTruncationIsNoticed) {
  const std::string intact = sample();
  read_everything(intact);
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string damaged = intact;
    damaged[at] = static_cast<char>(damaged[at] ^ 0x10);
    EXPECT_THROW(read_everything(damaged), Error) << at;
    EXPECT_THROW(open(intact.substr(0, at)), Error) << at;
  }
  EXPECT_THAT(error_of([&] { open(intact.substr(0, 500)); }), HasSubstr("truncated to 500 of"));
}

TEST(PackageFormat, AForeignOrNewerFileIsCalledThat) {
  EXPECT_THAT(error_of([] { open("PK\3\4 a zip file"); }), HasSubstr("not a kpack package"));
  std::string newer = sample();
  patch<uint32_t>(newer, 8, 2);
  EXPECT_THAT(error_of([&] { open(newer); }), AllOf(HasSubstr("format 2"), HasSubstr("upgrade kpack")));
}

TEST(PackageFormat, AnUnknownSectionIsSkippedUnlessItIsRequired) {
  std::string bytes = sample();
  patch(bytes, kSectionsAt + kSectionSize, std::array{'N', 'E', 'W', '!'});
  EXPECT_THAT(open(bytes).modules, SizeIs(1));
  patch<uint32_t>(bytes, kSectionsAt + kSectionSize + 4, 1);
  EXPECT_THAT(error_of([&] { open(bytes); }), HasSubstr("needs section NEW!"));
}

TEST(PackageFormat, AnUnknownImageEncodingSpoilsOnlyItsImage) {
  Module module = make_module("a.cu", module_ptx({"x"}), {{90}});
  module.images[0].code.encoding = static_cast<Encoding>(77);
  const std::string bytes = package_bytes({module});
  const Contents contents = open(bytes);
  EXPECT_FALSE(contents.modules.at(0).images.at(0).is_known());
  EXPECT_EQ(contents.modules[0].images.at(1).read_ptx(), module_ptx({"x"}));
}

TEST(PackageFormat, ANearCopyIsADeltaAndReadingItTakesOneOtherImageAlone) {
  const Module module = make_module("m.cu", kPtxHeader + kernel_ptx("k", busy_work(300)), {{86}, {89}, {120}});
  std::string bytes = package_bytes({module});
  const std::vector<Image> images = read_package({bytes}).modules.at(0).images;
  EXPECT_LT(images[1].code.stored.view.size(), images[0].code.stored.view.size() / 2);
  const auto spoil = [&](size_t image) {
    bytes[static_cast<size_t>(images[image].code.stored.view.data() - bytes.data())] ^= 1;
  };
  spoil(2);
  spoil(3);
  EXPECT_EQ(images[1].code.read(), module.images[1].code.read());
  EXPECT_EQ(read_cubin(images[1].code.read()).arch, Arch{89});
  spoil(0);
  EXPECT_THAT(error_of([&] { images[1].code.read(); }), HasSubstr("damaged"));
}

TEST(PackageFormat, ImagesMayLieBeyondFourGiB) {
  constexpr uint64_t kGap = uint64_t{5} << 30;
  std::string bytes = sample();
  const size_t offset_at = kSectionsAt + 2 * kSectionSize + 8;
  const auto data = read_at<uint64_t>(bytes, offset_at);
  patch(bytes, offset_at, data + kGap);
  patch(bytes, kFileSizeAt, bytes.size() + kGap);

  const TemporaryDirectory folder;
  const std::string path = folder.path() + "/sparse.kpk";
  write_text(path, bytes.substr(0, data));
  std::filesystem::resize_file(path, data + kGap);
  std::ofstream(path, std::ios::app | std::ios::binary) << bytes.substr(data);
  EXPECT_EQ(read_package(map_file(path)).modules.at(0).images.at(1).read_ptx(), module_ptx({"x", "y"}));
}

}  // namespace
}  // namespace kpk::test

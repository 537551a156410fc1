#include "rewrite/splice.hpp"

#include <algorithm>

#include "os/mapping.hpp"

namespace kpk {

void Chunks::append(SharedBytes bytes) {
  size_ += bytes.view.size();
  if (!bytes.view.empty()) parts_.push_back(std::move(bytes));
}

void Chunks::append(const Chunks& more) {
  for (const SharedBytes& part : more.parts_) append(part);
}

void Chunks::pad_to(uint64_t size) {
  constexpr uint64_t kLongestPart = 1 << 20;
  if (size <= size_) return;
  const SharedBytes zeros = SharedBytes::own(std::string(std::min(size - size_, kLongestPart), '\0'));
  while (size_ < size) append({zeros.view.substr(0, size - size_), zeros.owner});
}

std::string Chunks::joined() const {
  std::string bytes;
  for (const SharedBytes& part : parts_) bytes += part.view;
  return bytes;
}

void Chunks::stream(const std::function<void(std::string_view)>& take) const {
  constexpr size_t kLongestPart = size_t{8} << 20;
  for (const SharedBytes& part : parts_) {
    for (size_t at = 0; at < part.view.size(); at += kLongestPart) {
      const SharedBytes some{part.view.substr(at, kLongestPart), part.owner};
      take(some.view);
      release_pages(some);
    }
  }
}

void Splice::replace(uint64_t offset, uint64_t size, Chunks with) {
  slice(original_.view, offset, size);
  if (with.size() != size) resizes_.emplace_back(offset + size, with.size() - size);
  changes_.emplace(std::pair(offset, size), std::move(with));
}

uint64_t Splice::moved(uint64_t offset) const {
  uint64_t result = offset;
  for (const auto& [end, growth] : resizes_) result += offset >= end ? growth : 0;
  return result;
}

Chunks Splice::finish() const {
  Chunks file;
  uint64_t done = 0;
  for (const auto& [range, with] : changes_) {
    if (range.first < done) fail(ErrorKind::kFormat, "its tables overlap: it is damaged");
    file.append({original_.view.substr(done, range.first - done), original_.owner});
    file.append(with);
    done = range.first + range.second;
  }
  file.append({original_.view.substr(done), original_.owner});
  return file;
}

}  // namespace kpk

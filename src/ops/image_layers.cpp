#include "ops/image_layers.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "os/paths.hpp"

namespace kpk::ops {
namespace {

std::string from_root(std::string_view path) { return plain_name(cat('/', path)); }

/// A whiteout removes a file or folder, and an opaque one all that its folder held.
bool covers(const std::set<std::string>& members, std::string path) {
  if (members.contains(path)) return true;
  for (size_t slash = 0; (slash = path.rfind('/')) != std::string::npos; path.resize(slash)) {
    const std::string folder = path.substr(0, slash + 1);
    if (members.contains(cat(folder, ".wh.", path.substr(slash + 1))) || members.contains(folder + ".wh..wh..opq"))
      return true;
  }
  return false;
}

}  // namespace

bool ImageLayers::may_be_manifest(std::string_view name, std::string_view start) {
  return (name == "manifest.json" && start.starts_with('[')) || (name.starts_with("blobs/") && start.starts_with('{'));
}

void ImageLayers::add_member(const std::string& layer, std::string_view path) {
  members_[layer].insert(from_root(path));
}

std::vector<std::vector<std::string>> ImageLayers::stacks() const {
  std::vector<std::vector<std::string>> stacks;
  for (const auto& [name, text] : manifests_) {
    try {
      const nlohmann::json manifest = nlohmann::json::parse(text);
      if (manifest.is_array()) {  // Docker's, for all images.
        for (const nlohmann::json& image : manifest) stacks.push_back(image.at("Layers"));
        continue;
      }
      std::vector<std::string> stack;
      for (const nlohmann::json& layer : manifest.at("layers"))
        stack.push_back("blobs/" + replace_all(layer.at("digest").get<std::string>(), ":", "/"));
      stacks.push_back(std::move(stack));
    } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): it is some other document.
    }
  }
  return stacks;
}

bool ImageLayers::is_hidden(const std::string& layer, std::string_view path) const {
  const auto hides = [&](const std::string& above) {
    return members_.contains(above) && covers(members_.at(above), from_root(path));
  };
  bool is_layer = false;
  for (const std::vector<std::string>& stack : stacks()) {
    const auto own = std::find(stack.rbegin(), stack.rend(), layer);
    if (own == stack.rend()) continue;
    if (std::none_of(stack.rbegin(), own, hides)) return false;
    is_layer = true;
  }
  return is_layer;
}

}  // namespace kpk::ops

// A container image is a stack of tar files, in which a later one replaces or removes the files of the earlier ones.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace kpk::ops {

/// Learns an exported image's layers from its files, in any order. Names are relative to the image.
class ImageLayers {
 public:
  /// Whether a file with this name and start may list layers.
  static bool may_be_manifest(std::string_view name, std::string_view start);

  void add_manifest(const std::string& name, std::string text) { manifests_[name] = std::move(text); }
  void add_member(const std::string& layer, std::string_view path);

  /// Whether no container would see the member. False in anything but a layer.
  bool is_hidden(const std::string& layer, std::string_view path) const;

 private:
  /// For each image, its layers from the lowest up.
  std::vector<std::vector<std::string>> stacks() const;

  std::map<std::string, std::string> manifests_;
  std::map<std::string, std::set<std::string>> members_;  ///< By layer.
};

}  // namespace kpk::ops

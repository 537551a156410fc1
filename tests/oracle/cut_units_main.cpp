// Shows the oracle what the splitter does.
//
//   cut_units PTX FOLDER [PTXAS_OPTIONS]   writes each unit to FOLDER/N.ptx, and prints the plan as JSON
//   cut_units --extract FILE FOLDER        writes each PTX image in a binary to FOLDER, as it is stored there
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "os/files.hpp"
#include "package/import.hpp"
#include "ptx/clean.hpp"
#include "ptx/split.hpp"

using namespace kpk;

namespace {

void save(const std::string& path, std::string_view text) { std::ofstream(path, std::ios::binary) << text; }

nlohmann::json cut(const std::string& path, const std::string& folder, const std::string& options) {
  const std::string text = ptx::clean(map_file(path).view);
  const ptx::Plan plan = ptx::decode_plan(ptx::encode_plan(ptx::split_module(text, options)));
  nlohmann::json places = nlohmann::json::object();
  for (size_t i = 0; i < plan.units.size(); ++i) {
    const ptx::Unit& unit = plan.units[i];
    save(cat(folder, '/', i, ".ptx"), ptx::compiler_input(text, plan, unit));
    for (const std::string& name : unit.kernels) places[name] = {i, plan.compiled_name(name)};
    for (const std::string& name : unit.variables) places[name] = {i, plan.compiled_name(name)};
  }
  for (const ptx::Literal& literal : plan.literals) places[literal.name] = {literal.unit, literal.compiled_name};
  return {{"units", plan.units.size()}, {"tag", plan.tag}, {"places", places}};
}

nlohmann::json extract(const std::string& path, const std::string& folder) {
  nlohmann::json images = nlohmann::json::array();
  for (const Module& module : scan_file(map_file(path), "module").modules) {
    for (const Image& image : module.images) {
      if (image.kind != Image::Kind::kPtx) continue;
      const std::string file = cat(folder, '/', images.size(), ".ptx");
      const std::string text = image.code.read();
      save(file, text.substr(0, text.find('\0')));
      images.push_back({{"file", file}, {"options", image.options}, {"arch", image.arch.number}});
    }
  }
  return images;
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  arguments.resize(3);
  std::cout << (arguments[0] == "--extract" ? extract(arguments[1], arguments[2])
                                            : cut(arguments[0], arguments[1], arguments[2]));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

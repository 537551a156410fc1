// Shows the oracle what the splitter does.
//
//   cut_units PTX FOLDER [PTXAS_OPTIONS]   writes each unit to FOLDER/N.ptx, and prints the plan as JSON
//   cut_units --extract FILE FOLDER        writes each PTX image in a binary to FOLDER, as it is stored there
//   cut_units --pieces FILE FOLDER         the same for the pieces of its device link
//   cut_units --link LIST FOLDER           cuts the pieces in such a list, and writes each slice to FOLDER
//   cut_units --bind CUBIN ADDRESSES       binds the cubin, in place, to a JSON object of addresses
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "binary/cubin_edit.hpp"
#include "os/files.hpp"
#include "package/import.hpp"
#include "package/link_set.hpp"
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

nlohmann::json save_images(const std::vector<Image>& all, const std::string& folder) {
  nlohmann::json images = nlohmann::json::array();
  for (const Image& image : all) {
    if (image.kind != Image::Kind::kPtx) continue;
    const std::string file = cat(folder, '/', images.size(), ".ptx");
    const std::string text = image.code.read();
    save(file, text.substr(0, text.find('\0')));
    images.push_back({{"file", file}, {"options", image.options}, {"arch", image.arch.number}});
  }
  return images;
}

nlohmann::json extract(const std::string& path, const std::string& folder, bool wants_pieces) {
  std::vector<Image> images;
  for (const Module& module : scan_file(map_file(path), "module").modules) {
    if (!wants_pieces) images.insert(images.end(), module.images.begin(), module.images.end());
    for (const Image& image : module.images) {
      if (wants_pieces && image.needs_link()) images = pieces_of(image.code.read_shared());
    }
  }
  return save_images(images, folder);
}

nlohmann::json cut_link(const std::string& list, const std::string& folder) {
  std::vector<Module> modules;
  for (const nlohmann::json& piece : nlohmann::json::parse(map_file(list).view)) {
    modules.push_back({.images = {{.kind = Image::Kind::kPtx,
                                   .arch = {piece["arch"]},
                                   .options = piece["options"],
                                   .code = Blob::raw(map_file(piece["file"]))}}});
  }
  const std::string clean = make_link_sets(modules).back().read_ptx();
  const ptx::Plan plan = ptx::decode_plan(ptx::encode_plan(plan_link_set(clean)));
  const std::vector<Image> pieces = pieces_of({clean});
  const auto describe = [&](const ptx::Unit& unit) {
    nlohmann::json slices = nlohmann::json::array();
    for (const ptx::Slice& part : unit.slices) {
      const std::string text = ptx::slice_text(c_string_at(pieces[part.piece].code.stored.view, 0), part);
      const std::string file = cat(folder, '/', hash128(text + pieces[part.piece].options).hex(), ".ptx");
      save(file, text + '\n');  // As the compiler gets it.
      slices.push_back({{"file", file}, {"options", pieces[part.piece].options}});
    }
    return nlohmann::json{{"slices", slices}, {"kernels", unit.kernels}, {"variables", unit.variables}};
  };
  nlohmann::json units = nlohmann::json::array();
  for (const ptx::Unit& unit : plan.units) units.push_back(describe(unit));
  for (const ptx::Binding& binding : plan.bindings) {
    units[binding.unit]["data"] = describe(binding.data);
    for (const ptx::Unit& unit : binding.units) units[binding.unit]["bound"].push_back(describe(unit));
  }
  return units;
}

nlohmann::json bind_cubin(const std::string& path, const std::string& addresses) {
  const auto numbers = nlohmann::json::parse(map_file(addresses).view).get<std::map<std::string, uint64_t>>();
  save(path, bind_variables(map_file(path).view, {numbers.begin(), numbers.end()}));
  return nullptr;
}

nlohmann::json answer(const std::string& first, const std::string& second, const std::string& third) {
  if (first == "--extract" || first == "--pieces") return extract(second, third, first == "--pieces");
  if (first == "--link") return cut_link(second, third);
  return first == "--bind" ? bind_cubin(second, third) : cut(first, second, third);
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> arguments(argv + 1, argv + argc);
  arguments.resize(3);
  std::cout << answer(arguments[0], arguments[1], arguments[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}

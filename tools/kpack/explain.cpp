#include <algorithm>

#include "arch/catalogue.hpp"
#include "binary/cubin.hpp"
#include "binary/elf.hpp"
#include "commands.hpp"
#include "estimate.hpp"
#include "input.hpp"
#include "output.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace kpk::tool {
namespace {

/// As this machine's dynamic linker would find them. Nothing of the file's is run.
std::vector<std::string> shared_libraries_of(const std::string& path, const Log& log) {
  const std::optional<FileStatus> status = file_status(path);
  const SharedBytes file = status && status->is_regular ? map_file(path) : SharedBytes();
  if (!looks_like_elf(file.view) || looks_like_cubin(file.view) ||
      ElfFile(file.view).find_section(".dynamic") == nullptr)
    return {};
  const ProcessResult listing = run_process({"ldd", real_path(path)});
  if (listing.status != 0)
    log.warn("not following the libraries of ", path, ": ", printable(trim(listing.output), 200));
  std::vector<std::string> libraries;
  for (const std::string_view line : split(listing.output, "\n")) {
    // "NAME => PATH (ADDRESS)", "PATH (ADDRESS)" or "NAME => not found".
    const size_t arrow = line.find(" => ");
    const std::string_view target = trim(line.substr(arrow == std::string_view::npos ? 0 : arrow + 4));
    if (target == "not found" && !contains(line, "libcuda.so")) {
      log.warn("cannot find ", printable(trim(line.substr(0, arrow))), ", which ", path,
               " needs; set LD_LIBRARY_PATH to include it");
    } else if (target.starts_with('/') && contains(target, " (0x") && !contains(line, "libcuda.so")) {
      libraries.emplace_back(target.substr(0, target.rfind(" (0x")));
    }
  }
  return libraries;
}

struct Subject {
  Contents contents;
  std::vector<std::string> files;  ///< Of each module.
};

Subject read_subject(const std::string& path, const Log& log) {
  Subject subject;
  const auto add = [&](const std::string& file, Input::Use use) {
    Contents more = Input(file, log, use).contents;
    std::ranges::move(more.modules, std::back_inserter(subject.contents.modules));
    subject.contents.profile += more.profile;
    subject.files.resize(subject.contents.modules.size(), file);
  };
  const std::vector<std::string> libraries = with_context(path, [&] { return shared_libraries_of(path, log); });
  add(path, libraries.empty() ? Input::Use::kAlone : Input::Use::kIfItHasCode);
  for (const std::string& library : libraries) add(library, Input::Use::kIfItHasCode);
  if (subject.contents.modules.empty()) {
    fail(ErrorKind::kFormat, path,
         ": it holds no CUDA code that kpack can load, and nor do the libraries that it links. If it opens one later, "
         "explain that one.");
  }
  return subject;
}

/// What a reader should know beyond the route.
std::vector<std::string> remarks_on(const Module& module, const Device& device, const Rules& rules) {
  const Choice choice = choose_route(module, device, rules);
  std::vector<std::string> remarks;
  if (choice.route == Route::kNone) remarks.push_back(explain_no_route(module, device, rules));
  if (const auto warning = old_ptx_warning(module, device, choice))
    remarks.push_back(cat(printable(module.name), ' ', *warning));
  if (choice.compiles() && choose_route(module, device, {.compiler = CompilerKind::kDriver}).route == Route::kNone) {
    remarks.push_back(cat(printable(module.name), " does not run without kpack: its PTX ",
                          format_version(choice.image->version), " is too new for this driver"));
  }
  if (choice.compiles() && choice.image->needs_link() && choice.image->version < kIsaOfCuda12) {
    remarks.push_back(cat(printable(module.name), " is a device link for CUDA 11. If it has variables, a runtime that ",
                          "loads eagerly, as all before 11.7 do, waits for the link at every cold start"));
  }
  if (choice.compiles() && choice.image->version < kIsaOfCuda11) {
    remarks.push_back(cat(printable(module.name), " has the PTX of CUDA 10 or older. 'kpack run' cannot reach such a ",
                          "runtime, and leaves its modules to the driver"));
  }
  return remarks;
}

void print_routes(const Subject& subject, const Device& device, const Rules& rules, const ColdStart& start) {
  std::vector<Row> rows{{"module", "route", "image", "units", "compile", "why"}};
  // A library has hundreds of modules, which nearly all fare alike.
  std::map<std::tuple<std::string, Route, std::string, std::string>, std::vector<size_t>> groups;
  const std::vector<Module>& modules = subject.contents.modules;
  for (size_t i = 0; i < modules.size(); ++i) {
    const Choice choice = choose_route(modules[i], device, rules);
    groups[{subject.files[i], choice.route, choice.image != nullptr ? choice.image->name() : "-",
            explain_choice(modules[i], device, rules)}]
        .push_back(i);
  }
  std::vector<std::string> remarks;
  for (const auto& [key, members] : groups) {
    const auto add_row = [&, &key = key](const std::string& name, const Cost& cost) {
      rows.push_back({name, route_name(std::get<1>(key)), std::get<2>(key), cost.units > 0 ? cat(cost.units) : "-",
                      cost.units > 0 ? format_duration(Seconds(cost.cpu_seconds)) : "-", std::get<3>(key)});
    };
    Cost sum;
    for (const size_t i : members) {
      sum.add(start.by_module[i]);
      if (members.size() <= kMostAlikeRows) add_row(modules[i].name, start.by_module[i]);
    }
    if (members.size() > kMostAlikeRows) add_row(cat(members.size(), " modules of ", base_name(std::get<0>(key))), sum);
    const auto has_remarks = [&](size_t i) { return !remarks_on(modules[i], device, rules).empty(); };
    if (const auto first = std::ranges::find_if(members, has_remarks); first != members.end()) {
      const auto others = static_cast<size_t>(std::ranges::count_if(members, has_remarks)) - 1;
      remarks.push_back(join(remarks_on(modules[*first], device, rules), "\n") +
                        (others > 0 ? cat("\n(and ", count_of(others, "more module"), ')') : ""));
    }
  }
  print_table(rows, "lllrrl");
  for (const std::string& remark : remarks) print('\n' + remark);
  if (std::ranges::any_of(groups, [](const auto& group) {
        return std::get<Route>(group.first) == Route::kNone && group.second.size() > kMostAlikeRows;
      })) {
    print("\nSome libraries, such as cuBLAS, carry modules for other GPUs and never load them. That is no fault.");
  }
}

void print_cold_start(const ColdStart& start, unsigned jobs, bool has_profile, bool has_opaque) {
  const auto time = [](double seconds) { return format_duration(Seconds(seconds)); };
  if (start.all.units == 0) {
    print(has_opaque ? "\nkpack would compile nothing, and cannot tell what the driver will."
                     : "\nNothing would be compiled.");
    return;
  }
  print(cat("\nA cold start here, with ", count_of(jobs, "worker"),
            start.is_measured ? "" : " (from a model, not a sample)", ':'));
  if (has_profile)
    print(cat("  the profile's ", count_of(start.profiled.units, "unit"), ": about ",
              time(start.profiled.wall_seconds(jobs))));
  print(cat("  any one kernel: at most about ", time(start.all.longest_seconds)));
  print(cat("  all ", count_of(start.all.units, "unit"), ": about ", time(start.all.wall_seconds(jobs)), " (",
            time(start.all.cpu_seconds), " of one core)"));
}

Json cost_json(const Cost& cost, unsigned jobs) {
  return {{"units", cost.units},
          {"cpu_seconds", cost.cpu_seconds},
          {"longest_seconds", cost.longest_seconds},
          {"wall_seconds", cost.wall_seconds(jobs)}};
}

}  // namespace

int run(const ExplainCommand& command) {
  Settings settings = read_settings(Settings::talkative());
  settings.cache_disabled = true;
  Engine engine(settings);
  Subject subject = read_subject(command.file, engine.log());
  const std::vector<Device> devices = given_or_local_devices(command.device);
  note_toolkits(subject.contents, devices, settings.budget.jobs);
  const Profile profile =
      command.profiles.empty() ? parse_profile(subject.contents.profile) : read_profiles(command.profiles);

  Json json{{"modules", Json::array()}, {"devices", Json::array()}};
  for (const Device& device : devices) {
    const ColdStart start = estimate_cold_start(engine, subject.contents.modules, device, profile);
    if (!command.json) {
      print(cat(&device == devices.data() ? "" : "\n", command.file, " on ", device.describe(),
                device.driver_version != 0 ? ", with a driver for CUDA " + format_version(device.driver_version) : "",
                '\n'));
      print_routes(subject, device, settings.rules, start);
      print_cold_start(start, settings.budget.jobs, !profile.empty(),
                       std::ranges::any_of(subject.contents.modules, &Module::opaque_image));
      continue;
    }
    json["devices"].push_back(
        {{"device", device.arch.sm_name()},
         {"all", cost_json(start.all, settings.budget.jobs)},
         {"profile", profile.empty() ? Json() : cost_json(start.profiled, settings.budget.jobs)}});
    for (size_t i = 0; i < subject.files.size(); ++i) {
      const Module& module = subject.contents.modules[i];
      const Choice choice = choose_route(module, device, settings.rules);
      json["modules"].push_back({{"name", module.name},
                                 {"file", subject.files[i]},
                                 {"device", device.arch.sm_name()},
                                 {"route", route_name(choice.route)},
                                 {"image", choice.image != nullptr ? Json(choice.image->name()) : Json()},
                                 {"reason", explain_choice(module, device, settings.rules)},
                                 {"remarks", remarks_on(module, device, settings.rules)},
                                 {"units", start.by_module[i].units},
                                 {"cpu_seconds", start.by_module[i].cpu_seconds}});
    }
  }
  if (command.json) print_json(json);
  return kSuccess;
}

}  // namespace kpk::tool

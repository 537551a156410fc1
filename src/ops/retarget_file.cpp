#include "ops/retarget_file.hpp"

#include <algorithm>
#include <set>

#include "arch/catalogue.hpp"
#include "arch/compatibility.hpp"
#include "ops/input.hpp"
#include "os/mapping.hpp"
#include "package/link_set.hpp"
#include "recipes/device_link.hpp"
#include "recipes/routed_module.hpp"

namespace kpk::ops {
namespace {

bool is_dropped(Arch arch, bool is_ptx, const RetargetGoal& goal) {
  if (is_ptx) return goal.drop.ptx.contains(arch);
  const auto runs = [&](const Gpu& gpu) { return !why_not_sass(arch, gpu.device.arch); };
  return goal.drop.sass.contains(arch) || (goal.drops_other_sass && std::ranges::none_of(goal.gpus, runs));
}

bool is_dropped(const FatbinEntry& entry, const RetargetGoal& goal) {
  const bool is_ptx = entry.kind == FatbinEntry::Kind::kPtx;
  return (is_ptx || entry.kind == FatbinEntry::Kind::kSass) && is_dropped(entry.arch, is_ptx, goal);
}

/// Whether one of the devices might take the image, and has a driver that cannot decode it.
bool is_undecodable(const FatbinEntry& entry, const std::vector<Device>& devices) {
  return std::ranges::any_of(devices, [&](const Device& device) {
    const bool fits = !(entry.kind == FatbinEntry::Kind::kPtx ? why_not_ptx : why_not_sass)(entry.arch, device.arch);
    return fits && !driver_decodes(entry.encoding, device);
  });
}

std::string why_no_sass(const Module& module, const Device& device, const Rules& rules) {
  if (const Image* const opaque = module.opaque_image()) return "it holds " + describe_unreadable(*opaque);
  const Image* newest = nullptr;
  for (const Image& image : module.images) {
    const bool fits = !why_not_ptx(image.arch, device.arch);
    if (image.is_ptx() &&
        (newest == nullptr || (fits && (image.arch > newest->arch || why_not_ptx(newest->arch, device.arch)))))
      newest = &image;
  }
  if (newest == nullptr) return "it has no PTX";
  const auto reason = why_not_ptx(newest->arch, device.arch);
  return cat(
      "its ", newest->name(), " does not serve: ",
      reason
          ? *reason
          : why_not_nvptx(*newest, device, rules).value_or(why_not_image(module, *newest, device, rules).value_or("")));
}

/// The devices, and each GPU that would otherwise give up PTX of its own for their new SASS, which is from older PTX.
std::vector<Device> with_affected_gpus(const Module& module, std::vector<Device> devices, const Rules& rules) {
  if (devices.empty()) return {};
  for (const ArchFacts& facts : known_archs()) {
    const Device other{{facts.number}, devices[0].driver_version};
    const Device* nearest = nullptr;
    for (const Device& device : devices) {
      if (!why_not_sass(device.arch, other.arch) && (nearest == nullptr || device.arch > nearest->arch))
        nearest = &device;
    }
    if (nearest == nullptr) continue;
    // Only a GPU that the linked compiler or KPACK_PTXAS knows counts, so that the copy depends on no other install.
    const auto* const named = kCanLinkCompiler ? rules.ptxas->named() : in_place_of_linked(rules);
    if (!toolkit_targets(named != nullptr ? named->toolkit() : rules.nvptx, other.arch)) continue;
    const Choice own = choose_route(module, other, rules);
    if (own.route != Route::kPtx) continue;
    const Choice theirs = choose_route(module, *nearest, rules);
    if (theirs.route == Route::kPtx && theirs.image != own.image &&
        theirs.image->arch.suffix != Arch::Suffix::kSpecific)
      devices.push_back(other);
  }
  return devices;
}

/// A link of the wrong pieces, or of too few, can succeed.
void require_same_kernels(const Fatbin& old, const Cubin& relinked) {
  for (const Image& image : images_of(old, nullptr)) {
    if (image.kind != Image::Kind::kSass || is_blanked(image)) continue;
    for (const CubinKernel& kernel : read_cubin(image.code.read()).kernels) {
      if (relinked.find_kernel(kernel.name) == nullptr)
        refuse_ptx("the pieces of its device link lack ", printable(kernel.name));
    }
    return;
  }
}

/// What a fatbin holds, whatever its place and padding.
Hash128 contents_of(std::string_view fatbin) {
  std::string text;
  for (const FatbinEntry& entry : read_fatbin(fatbin))
    text += cat(entry.kind_number, entry.arch.sm_name(), hash128(entry.stored).hex());
  return hash128(text);
}

}  // namespace

struct FileRetargeting::Plan {
  struct Addition {
    Arch device;
    Arch target;
    SharedRecipe recipe;
  };

  Site site;
  /// It lacks the SASS that is to be dropped. PTX that is to be dropped is still compiled.
  Module module;
  bool is_stub = false;         ///< It has no code.
  std::vector<Device> devices;  ///< Those that it is to serve.
  bool is_passed_over = false;  ///< It lacks SASS, and no profile names it.
  std::vector<Addition> additions;
  std::vector<Gap> gaps;

  std::optional<Chunks> replacement;
  size_t dropped = 0;
  bool is_repacked = false;
};

std::vector<Gap> gaps_in(std::span<const Module> modules, const std::string& file, Host host, const RetargetGoal& goal,
                         std::string_view why) {
  std::vector<Gap> gaps;
  const std::vector<std::vector<Device>> devices = goal.devices_for(file, host, modules);
  for (size_t i = 0; i < modules.size(); ++i) {
    for (const Device& device : devices[i]) {
      if (!has_sass_for(modules[i], device) && goal.wants(modules[i]))
        gaps.push_back({file, modules[i].name, device.arch, std::string(why)});
    }
  }
  return gaps;
}

FileRetargeting::FileRetargeting(std::string name, const SharedBytes& file, const RetargetGoal& goal,
                                 const Workspace& workspace, const Steps& steps)
    : name_(std::move(name)), goal_(goal), workspace_(workspace), steps_(steps), host_(HostFile::open(file)) {
  std::vector<Module> modules;
  for (const Site& site : host_->sites()) {
    const Fatbin entries = read_fatbin(site.fatbin);
    Module module{.images = images_of(entries, file.owner)};
    const bool is_blank = std::erase_if(module.images, is_blanked) > 0 && module.images.empty();
    const bool has_source = !entries.empty() && !entries[0].source.empty();
    module.name = has_source ? std::string(last_part(entries[0].source))
                             : cat(stem_of(site.member.empty() ? name_ : site.member), '#', plans_.size() + 1);
    // A link whose SASS has been blanked can still be made again of its pieces.
    const bool is_stub = entries.empty() || (is_blank && site.role != Site::Role::kLink) ||
                         (!module.images.empty() && site.role != Site::Role::kPiece && is_link_stub(module.images));
    plans_.push_back({site, std::move(module), is_stub});
    release_pages({site.fatbin, file.owner});
  }
  attach_pieces();
  for (const Embedded& code : host_->other_code()) note_other_code(code);
  std::vector<Plan*> with_code;
  for (Plan& site : plans_) {
    if (site.is_stub || site.site.role == Site::Role::kLinkedPiece) continue;
    with_code.push_back(&site);
    modules.push_back(site.module);
  }
  note_toolkits(modules, devices_of(goal_.gpus));
  const std::vector<std::vector<Device>> devices = goal_.devices_for(name_, host_of(file.view), modules);
  steps_.run("scanning", with_code.size(), scans_at_once(modules, goal_.loader.settings().budget), [&](size_t i) {
    with_code[i]->module = modules[i];
    with_code[i]->devices = devices[i];
    plan(*with_code[i]);
    release_pages({with_code[i]->site.fatbin, file.owner});
  });
  release_pages(file);
}

FileRetargeting::~FileRetargeting() = default;

/// Gives each device link the link sets of its pieces.
void FileRetargeting::attach_pieces() {
  std::vector<Module> pieces;
  std::vector<Module*> links;
  for (Plan& each : plans_) {
    const bool is_piece = each.site.role == Site::Role::kPiece || each.site.role == Site::Role::kLinkedPiece;
    if (is_piece) pieces.push_back(each.module);
    if (each.site.role == Site::Role::kLink && !each.is_stub &&
        std::ranges::none_of(each.module.images, &Image::is_ptx))
      links.push_back(&each.module);
  }
  for (Module* const link : links) {
    const std::vector<Module> own = links.size() == 1 ? pieces : pieces_of_link(*link, pieces);
    std::ranges::move(make_link_sets(own), std::back_inserter(link->images));
  }
}

void FileRetargeting::note_other_code(const Embedded& code) {
  const Contents contents = read_embedded(code, host_->file(), cat(stem_of(name_), "#data", other_modules_ + 1));
  other_modules_ += contents.modules.size();
  const char* const why = code.kind == Embedded::Kind::kPackage
                              ? "it is in a kpack package; add the GPU with 'kpack build --arch' and link again"
                              : "it is PTX kept as text, which has no place for SASS; 'kpack run' serves it";
  std::ranges::move(gaps_in(contents.modules, name_, host_of(host_->file().view), goal_, why),
                    std::back_inserter(other_gaps_));
}

void FileRetargeting::plan(Plan& site) const {
  std::erase_if(site.module.images, [&](const Image& image) {
    return image.kind == Image::Kind::kSass && is_dropped(image.arch, false, goal_);
  });
  const auto lacks_sass = [&](const Device& device) { return !has_sass_for(site.module, device); };
  site.is_passed_over = std::ranges::any_of(site.devices, lacks_sass) && !goal_.wants(site.module);
  if (site.is_passed_over) return;
  for (const Device& device : with_affected_gpus(site.module, site.devices, goal_.rules)) {
    if (has_sass_for(site.module, device)) continue;
    try {
      add_recipe(site, device);
    } catch (const Error& error) {
      if (error.is_transient() || error.kind() == ErrorKind::kNoDevice) throw;
      site.gaps.push_back({name_, site.module.name, device.arch, error.what()});
    }
  }
}

void FileRetargeting::add_recipe(Plan& site, Device device) const {
  const bool is_piece = site.site.role == Site::Role::kPiece;
  Module routed = site.module;
  for (Image& image : routed.images) {
    if (is_piece) image.options.clear();  // They say that it cannot be compiled alone.
  }
  const Choice choice = goal_.route_for(routed, device);
  if (!choice.compiles() || (is_piece && choice.route != Route::kPtx))
    fail(ErrorKind::kNoImage, why_no_sass(routed, device, goal_.rules));
  const Image& ptx = site.module.images[static_cast<size_t>(choice.image - routed.images.data())];
  goal_.loader.warn_of_old_ptx(routed, device, choice);
  const RouteSpec spec{.choice = choice, .is_whole = true, .is_reproducible = true};
  SharedRecipe recipe;
  if (is_piece) {
    const Compiler& compiler = *find_compiler(*choice.image, device, goal_.rules);
    recipe = workspace_.own(piece_recipe(compiler, ptx, device.arch, "a piece", routed.name, true), -1);
  } else {
    recipe = RoutedModule(workspace_, routed, {device}, spec).recipes(0)[0];
  }
  site.additions.push_back({device.arch, compile_target(ptx.arch, device.arch), std::move(recipe)});
}

Recipes FileRetargeting::recipes() const {
  Recipes all;
  for (const Plan& site : plans_) {
    for (const Plan::Addition& addition : site.additions) all.push_back(addition.recipe);
  }
  return all;
}

SharedBytes FileRetargeting::old_entry(const FatbinEntry& entry, const Plan& site, bool makes_room) const {
  SharedBytes same{entry.whole, host_->file().owner};
  if (is_undecodable(entry, site.devices)) return repack_entry(entry, {Encoding::kLz4Block}).value_or(same);
  if (!makes_room) return same;
  const Encoding encoding = entry.encoding == Encoding::kZstd ? Encoding::kZstd : goal_.old_encoding;
  const SharedBytes packed = repack_entry(entry, {encoding, true}).value_or(same);
  return packed.view.size() < same.view.size() ? packed : same;
}

void FileRetargeting::build(Plan& site) const {
  const Fatbin old = read_fatbin(site.site.fatbin);
  std::vector<std::pair<Plan::Addition, std::string>> cubins;
  for (Plan::Addition& addition : std::exchange(site.additions, {})) {
    try {
      Code result = *goal_.loader.engine().request(addition.recipe, Priority::kDemand).wait();
      if (site.site.role == Site::Role::kLink) require_same_kernels(old, result.cubin);
      cubins.emplace_back(addition, std::move(result.bytes));
    } catch (const Error& error) {
      if (!error.blames_image()) throw;
      site.gaps.push_back({name_, site.module.name, addition.device, error.what()});
    }
  }
  // A module with a gap keeps all that it has, since that may be the driver's only way.
  Fatbin kept = old;
  if (site.gaps.empty()) std::erase_if(kept, [&](const FatbinEntry& entry) { return is_dropped(entry, goal_); });
  const bool recodes =
      std::ranges::any_of(kept, [&](const FatbinEntry& entry) { return is_undecodable(entry, site.devices); });
  if (cubins.empty() && !recodes && (kept.empty() || kept.size() == old.size())) return;

  const auto entries_for = [&](bool is_tight, bool repacks) {
    std::vector<SharedBytes> entries;
    // The device linker of CUDA 12.4 fails on zstd, which that version's driver reads.
    const Packing packing{site.site.role == Site::Role::kPiece ? Encoding::kLz4Block : goal_.encoding, is_tight};
    for (const FatbinEntry& entry : kept) entries.push_back(old_entry(entry, site, repacks));
    for (const auto& [addition, cubin] : cubins)
      entries.push_back(make_sass_entry(cubin, addition.target, old[0], packing));
    return entries;
  };
  const uint64_t room = site.site.can_move ? UINT64_MAX : site.site.fatbin.size();
  std::vector<SharedBytes> entries = entries_for(!site.site.can_move, false);
  const bool repacks = fatbin_size(entries) > room;
  if (repacks) entries = entries_for(true, true);
  if (fatbin_size(entries) > room) {
    const std::string reason =
        cat("it cannot move within the file", host_->has_appended_data() ? ", to which data is appended" : "",
            ", and has no room where it is; make some with --drop");
    for (const auto& [addition, cubin] : cubins)
      site.gaps.push_back({name_, site.module.name, addition.device, reason});
    if (cubins.empty()) site.gaps.push_back({name_, site.module.name, site.devices[0].arch, reason});
    return;
  }
  for (const auto& [addition, cubin] : cubins) site.additions.push_back(addition);
  site.dropped = old.size() - kept.size();
  site.is_repacked = repacks || recodes;
  site.replacement = join_entries(entries, site.site.can_move ? 0 : room);
}

std::optional<Chunks> FileRetargeting::finish() {
  release_pages(host_->file());
  steps_.run("packing", plans_.size(), goal_.loader.settings().budget.jobs, [&](size_t i) {
    if (!plans_[i].is_stub && !plans_[i].is_passed_over) build(plans_[i]);
    release_pages({plans_[i].site.fatbin, host_->file().owner});
  });
  Replacements replacements;
  for (const Plan& site : plans_) {
    if (site.replacement) replacements.emplace(site.site.fatbin.data(), *site.replacement);
  }
  if (replacements.empty()) return std::nullopt;
  try {
    return host_->rewrite(replacements);
  } catch (const Error& error) {
    const auto adds = [](const Plan& site) { return !site.additions.empty(); };
    if (error.kind() != ErrorKind::kFormat || std::ranges::none_of(plans_, adds)) throw;
    for (Plan& site : plans_) {
      for (const Plan::Addition& addition : site.additions)
        site.gaps.push_back({name_, site.module.name, addition.device, error.what()});
      site = {.site = site.site, .module = site.module, .is_stub = site.is_stub, .gaps = site.gaps};
    }
    return std::nullopt;
  }
}

void FileRetargeting::read_back(const SharedBytes& copy) const {
  // A fatbin with code can move only if a wrapper leads to its first byte.
  std::multiset<std::pair<Hash128, bool>> found;
  const std::unique_ptr<HostFile> reread = HostFile::open(copy);
  for (const Site& site : reread->sites()) {
    found.emplace(contents_of(site.fatbin), site.can_move);
    release_pages({site.fatbin, copy.owner});
  }
  for (const Plan& site : plans_) {
    if (read_fatbin(site.site.fatbin).empty()) continue;
    const Hash128 expected = contents_of(site.replacement ? site.replacement->joined() : site.site.fatbin);
    release_pages({site.site.fatbin, host_->file().owner});
    const auto match = found.lower_bound({expected, site.site.can_move});
    if (match == found.end() || match->first != expected) {
      fail(ErrorKind::kInternal, "the copy of ", name_, " does not read back as it should, at ",
           printable(site.module.name), ". Nothing has been written; please report this");
    }
    found.erase(match);
  }
}

RetargetedFile FileRetargeting::summary() const {
  RetargetedFile summary{.name = name_, .modules = other_modules_};
  for (const Plan& site : plans_) {
    summary.modules += site.is_stub || site.site.role == Site::Role::kLinkedPiece ? 0 : 1;
    summary.added += site.additions.size();
    summary.dropped += site.dropped;
    summary.repacked += site.is_repacked ? 1 : 0;
    summary.gaps.insert(summary.gaps.end(), site.gaps.begin(), site.gaps.end());
  }
  summary.gaps.insert(summary.gaps.end(), other_gaps_.begin(), other_gaps_.end());
  const auto is_replaced = [](const Plan& site) { return site.replacement.has_value(); };
  const auto has_moved = [](const Plan& site) { return site.replacement && site.site.can_move; };
  if (host_->is_signed() && std::ranges::any_of(plans_, is_replaced))
    summary.warnings.push_back(
        cat("the signature of ", printable(name_), " would be invalid, and has been removed; sign it again"));
  if (std::ranges::any_of(plans_, has_moved) && host_->has_appended_data())
    summary.warnings.push_back(
        cat("the data appended to ", printable(name_), " still follows its last section, at another offset"));
  return summary;
}

}  // namespace kpk::ops

#include "os/resources.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "os/files.hpp"
#include "os/linux/proc.hpp"

namespace kpk {
namespace {

/// Empty for "max" and -1, which mean no limit.
std::optional<uint64_t> number_in(const std::string& path, size_t field = 0) {
  const std::string text = read_if_present(path);
  const auto fields = split(text, " \n");
  return field < fields.size() ? parse_number(fields[field]) : std::nullopt;
}

uint64_t memory_limit_of(const std::string& group) {
  uint64_t limit = kUnlimited;
  for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"})
    limit = std::min(limit, number_in(group + file).value_or(kUnlimited));
  return limit;
}

/// Without the file cache, which the kernel gives up when it must.
uint64_t memory_used_in(const std::string& group) {
  const std::optional<uint64_t> in_version_2 = number_in(group + "/memory.current");
  const uint64_t used = in_version_2 ? *in_version_2 : number_in(group + "/memory.usage_in_bytes").value_or(0);
  const std::string counts = read_if_present(group + "/memory.stat");
  uint64_t cached = 0;
  for (const char* list : {"active_file", "inactive_file"})
    cached += number_after(counts, cat(in_version_2 ? "" : "total_", list)).value_or(0);
  return used - std::min(used, cached);
}

void apply_cpu_limits(const std::string& group, Resources& limits) {
  const auto apply_quota = [&](uint64_t quota, uint64_t period) {
    if (period == 0) return;
    limits.cpus = static_cast<unsigned>(std::clamp<uint64_t>((quota + period - 1) / period, 1, limits.cpus));
  };
  if (const auto quota = number_in(group + "/cpu.max")) {
    apply_quota(*quota, number_in(group + "/cpu.max", 1).value_or(0));
  }
  if (const auto quota = number_in(group + "/cpu.cfs_quota_us")) {
    apply_quota(*quota, number_in(group + "/cpu.cfs_period_us").value_or(0));
  }
}

/// The folders that may hold the limits of `controller` for this process's group and its ancestors.
std::vector<std::string> cgroup_folders(const std::string& root, std::string_view controller) {
  std::vector<std::string> folders;
  const std::string memberships = read_if_present(root + "/proc/self/cgroup");
  for (std::string_view line : split(memberships, "\n")) {
    // ID:CONTROLLERS:PATH, where version 2 has no controllers.
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(":/");
    if (colon == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(0, colon);
    std::vector<std::string_view> mounts = split(controllers, ",");
    if (!controllers.empty() && std::ranges::count(mounts, controller) == 0) continue;
    // The kernel may list "cpuacct,cpu" for a mount called "cpu,cpuacct", and each name alone is a link to it.
    mounts.insert(mounts.end(), {controllers, contains(controllers, "cpuacct") ? "cpu,cpuacct" : controllers});
    // A container sees its own group at the mount's root, under whatever path the host knows it.
    for (std::string group(line.substr(colon + 1));; group = parent_path(group)) {
      for (const std::string_view mount : std::set(mounts.begin(), mounts.end()))
        folders.push_back(cat(root, "/sys/fs/cgroup/", mount, group));
      if (group == "/") break;
    }
  }
  return folders;
}

}  // namespace

std::string read_if_present(const std::string& path) {
  try {
    return file_status(path) ? read_file(path) : std::string();
  } catch (const Error&) {
    return {};
  }
}

std::optional<uint64_t> number_after(std::string_view text, std::string_view key) {
  for (const std::string_view line : split(text, "\n")) {
    const std::vector<std::string_view> words =
        line.starts_with(key) ? split(line, " \t") : std::vector<std::string_view>();
    if (words.size() > 1 && words[0] == key) return parse_number(words[1]);
  }
  return std::nullopt;
}

uint64_t page_size() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

Resources cgroup_limits(const std::string& root) {
  Resources limits;
  for (const std::string& folder : cgroup_folders(root, "cpu")) apply_cpu_limits(folder, limits);
  for (const std::string& folder : cgroup_folders(root, "memory"))
    limits.memory = std::min(limits.memory, memory_limit_of(folder));
  return limits;
}

uint64_t free_memory_in_cgroups(const std::string& root) {
  uint64_t least = kUnlimited;
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    const uint64_t limit = memory_limit_of(folder);
    if (limit != kUnlimited) least = std::min(least, limit - std::min(limit, memory_used_in(folder)));
  }
  return least;
}

uint64_t free_memory() {
  const std::optional<uint64_t> kibibytes = number_after(read_if_present("/proc/meminfo"), "MemAvailable:");
  return std::min(kibibytes ? *kibibytes << 10 : kUnlimited, free_memory_in_cgroups(""));
}

std::vector<unsigned> allowed_cpus() {
  std::array<cpu_set_t, 8> mask{};  // One set holds 1,024 CPUs, and the call fails if the host has more.
  if (sched_getaffinity(getpid(), sizeof mask, mask.data()) != 0) return {0};
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < 8 * sizeof mask; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::string host_identity() {
  // A container has its own group mounted there, under version 2 or 1.
  struct stat group{};
  if (stat("/sys/fs/cgroup/memory", &group) != 0) stat("/sys/fs/cgroup", &group);
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return cat(trim(read_if_present("/proc/sys/kernel/random/boot_id")), ' ', name.data(), ' ', group.st_ino);
}

Resources available_resources() {
  const Resources limits = cgroup_limits("");
  const uint64_t physical = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * page_size();
  const auto in_mask = static_cast<unsigned>(allowed_cpus().size());
  return {std::min(limits.cpus, in_mask), std::min({limits.memory, physical, address_space_left()}), in_mask};
}

bool has_memory_rlimit() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

uint64_t address_space_left() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return kUnlimited;
  const uint64_t mapped = number_in("/proc/self/statm").value_or(0) * page_size();
  return limit.rlim_cur - std::min<uint64_t>(limit.rlim_cur, mapped);
}

}  // namespace kpk

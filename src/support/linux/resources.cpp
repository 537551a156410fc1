#include "support/resources.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "support/files.hpp"
#include "support/linux/proc.hpp"

namespace kpk {
namespace {

std::string read_or_empty(const std::string& path) {
  try {
    return file_status(path) ? read_file(path) : std::string();
  } catch (const Error&) {
    return {};
  }
}

/// Empty for "max" and -1, which mean no limit.
std::optional<uint64_t> number_in(const std::string& path, size_t field = 0) {
  const std::string text = read_or_empty(path);
  const auto fields = split(text, " \n");
  return field < fields.size() ? parse_number(fields[field]) : std::nullopt;
}

void apply_memory_limits(const std::string& group, Resources& limits) {
  for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
    limits.memory = std::min(limits.memory, number_in(group + file).value_or(kUnlimited));
  }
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

}  // namespace

uint64_t page_size() { return static_cast<uint64_t>(sysconf(_SC_PAGESIZE)); }

Resources cgroup_limits(const std::string& root) {
  Resources limits;
  const std::string memberships = read_or_empty(root + "/proc/self/cgroup");
  for (std::string_view line : split(memberships, "\n")) {
    // ID:CONTROLLERS:PATH, where version 2 has no controllers.
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(":/");
    if (colon == std::string_view::npos) continue;
    const std::string_view controllers = line.substr(0, colon);
    std::vector<std::string_view> mounts = split(controllers, ",");
    const bool has_cpu = controllers.empty() || std::ranges::count(mounts, "cpu") > 0;
    const bool has_memory = controllers.empty() || std::ranges::count(mounts, "memory") > 0;
    // The kernel may list "cpuacct,cpu" for a mount called "cpu,cpuacct", and each name alone is a link to it.
    mounts.insert(mounts.end(), {controllers, contains(controllers, "cpuacct") ? "cpu,cpuacct" : controllers});
    // A container sees its own group at the mount's root, under whatever path the host knows it.
    for (std::string group(line.substr(colon + 1)); has_cpu || has_memory; group = parent_path(group)) {
      for (const std::string_view mount : std::set(mounts.begin(), mounts.end())) {
        const std::string folder = cat(root, "/sys/fs/cgroup/", mount, group);
        if (has_cpu) apply_cpu_limits(folder, limits);
        if (has_memory) apply_memory_limits(folder, limits);
      }
      if (group == "/") break;
    }
  }
  return limits;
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
  return cat(trim(read_or_empty("/proc/sys/kernel/random/boot_id")), ' ', name.data(), ' ', group.st_ino);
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

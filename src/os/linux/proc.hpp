// What only Linux tells of processes.
#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <vector>

#include "os/resources.hpp"

namespace kpk {

/// The fields of /proc/PID/stat, from the state on. Empty if the process has ended, or /proc does not say.
std::vector<std::string> process_fields(int process);

/// Pointers to the strings and then null, as exec takes them.
std::vector<char*> argument_vector(const std::vector<std::string>& strings);

/// The tightest limits of this process's control groups, version 1 or 2, and of their ancestors.
/// `root` is put in front of /proc and /sys.
Resources cgroup_limits(const std::string& root);

/// The least memory that any of those groups can still take, counting their file cache as free.
uint64_t free_memory_in_cgroups(const std::string& root);

/// Empty if the file cannot be read.
std::string read_if_present(const std::string& path);
/// In a file such as /proc/meminfo, the number on the line that starts with the word `key`.
std::optional<uint64_t> number_after(std::string_view text, std::string_view key);

Seconds read_clock(clockid_t clock);

uint64_t page_size();

}  // namespace kpk

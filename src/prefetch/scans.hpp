#pragma once

#include "engine/engine.hpp"
#include "package/module.hpp"

namespace kpk {

/// What scanning PTX may take: the decoded text, the clean text and the outline.
inline uint64_t scan_memory(const Image& image) { return 3 * image.code.size; }

/// Runs `scan(i)` for each of `memory`, which is what that call may take, as tasks within the compiles' budget. The
/// last to end calls `then`. Until that has returned, the loader is not done, nor ready unless they are background
/// work. An exception costs a warning. The engine must outlive them.
void run_scans(
    Engine& engine, const std::vector<uint64_t>& memory, Priority priority, std::function<void(size_t)> scan,
    std::function<void()> then = [] {});

}  // namespace kpk

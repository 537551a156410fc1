#pragma once

#include <string>
#include <string_view>

namespace kpk {

/// Each program of kpack's has a mark in a section of this name, by which it is known without being run.
#define KPK_WORKER_SECTION ".kpack"

/// Throws unless the file has this mark, and nobody could have put it there who could not as well have replaced the
/// code that is running now. Beside a program that has linked kpack statically, anything may lie.
void check_own_program(const std::string& path, std::string_view mark);

}  // namespace kpk

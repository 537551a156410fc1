#pragma once

#include "base/error.hpp"

namespace kpk {

[[noreturn]] inline void fail_without_adapter() {
  fail(ErrorKind::kInvalidArgument,
       "on Windows kpack cannot stand in front of a program. Give the program's library SASS for your GPU instead:\n"
       "  kpack explain FOLDER                    finds the library that stalls\n"
       "  kpack retarget LIBRARY.dll -o fixed\\    makes a copy that needs no kpack");
}

}  // namespace kpk

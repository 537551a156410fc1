#pragma once

#include "binary/cubin_edit.hpp"
#include "driver/driver.hpp"
#include "loader/unit_code.hpp"

namespace kpk {

/// Where loaded code lives: as a module in one context, or with no context as a library, which serves them all.
struct Destination {
  CUcontext context = nullptr;
  Driver::Bytes bytes = Driver::Bytes::kCopied;
  /// The addresses of variables that exist in the context already, which the code is to use in place of its own.
  NumbersByName variables;

  /// Returns the CUmodule or CUlibrary. Throws "cannot load `what`: ...".
  void* load(const Driver& cuda, const UnitCode& code, std::string_view what) const;
  void unload(const Driver& cuda, void* handle) const;
};

}  // namespace kpk

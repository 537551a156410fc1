// Finds what a program that uses packages has left outside them.
#pragma once

#include <set>

#include "loader/settings.hpp"
#include "ops/steps.hpp"

namespace kpk::ops {

struct AuditOptions {
  std::string file;
  std::vector<std::string> packages;  ///< Besides those in the file.
};

struct AuditResult {
  std::vector<std::string> kernels;  ///< Those outside any package.
  std::set<std::string> images;      ///< Of their modules.
  bool links_adapter = false;
  std::vector<std::string> variables_in_both;  ///< The program and a package each have their own copy of these.
};

AuditResult audit(const AuditOptions& options, Settings settings, const Steps& steps);

}  // namespace kpk::ops

#pragma once

#include <set>
#include <string>
#include <vector>

namespace kpk {

/// The folders called "nvidia" in which pip has put NVIDIA's wheels: beside kpack's own wheel, on PYTHONPATH, and in
/// the active virtual or conda environment.
std::vector<std::string> nvidia_wheel_folders();

/// The real paths of the ptxas programs in any wheels there, such as Triton's, and in those of the Python on PATH.
std::set<std::string> compilers_in_wheels();

}  // namespace kpk

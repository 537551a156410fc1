#include "helpers/helpers.hpp"

#include "os/process.hpp"

namespace kpk::test {

// An empty value removes it.
void set_variable(const char* name, const std::optional<std::string>& value) {
  set_environment_variable(name, value.value_or(""));
}

}  // namespace kpk::test

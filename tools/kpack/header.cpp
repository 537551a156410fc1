#include "commands.hpp"
#include "output.hpp"

namespace kpk::tool {

int run(const HeaderCommand& command) {
  ops::write_header(command, user_settings(), visible_steps());
  return kSuccess;
}

}  // namespace kpk::tool

// Usage: scripted STEP...

#include "adapter/script.hpp"

int main(int argc, char** argv) {
  Script script;
  for (int i = 1; i < argc; ++i) script.run(argv[i]);
}

// Closes the library in the middle of a compile of slow.kpk, and ends soon after. Usage: unloader LIBRARY

#include <dlfcn.h>
#include <kpack/kpack.h>
#include <unistd.h>

#define FIND(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

int main(int argc, char** argv) {
  void* const library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : nullptr;
  kpk_loader* loader = nullptr;
  kpk_package* package = nullptr;
  kpk_warmup* warmup = nullptr;
  kpk_request request = KPK_REQUEST_INIT;
  request.arch = "sm_90";
  if (library == nullptr || FIND(kpk_loader_create)(nullptr, &loader) != KPK_OK ||
      FIND(kpk_package_open)(loader, "slow.kpk", &package) != KPK_OK ||
      FIND(kpk_package_warm_up)(package, &request, nullptr, nullptr, &warmup) != KPK_OK) {
    return 1;
  }
  kpk_progress progress{.size = sizeof progress};
  while (progress.compiling_count == 0 && progress.done == 0) {
    usleep(200);
    FIND(kpk_warmup_get_progress)(warmup, &progress);
  }
  dlclose(library);
  usleep(static_cast<useconds_t>(getpid() % 8 * 1000));
  return progress.done;
}

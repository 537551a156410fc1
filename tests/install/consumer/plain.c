/* Compiles a package for sm_90 through the C ABI, and prints the number of units. */
#include <kpack/kpack.h>
#include <stdio.h>

int main(int argc, char** argv) {
  kpk_options options = KPK_OPTIONS_INIT;
  kpk_request request = KPK_REQUEST_INIT;
  kpk_progress progress = {.size = sizeof progress};
  kpk_loader* loader = NULL;
  kpk_package* package = NULL;
  kpk_warmup* warmup = NULL;
  options.log = "info";
  options.cache_disable = 1;
  request.arch = "sm_90";
  if (argc != 2 || kpk_loader_create(&options, &loader) || kpk_package_open(loader, argv[1], &package) ||
      kpk_package_warm_up(package, &request, NULL, NULL, &warmup) ||
      kpk_warmup_wait(warmup, KPK_UNTIL_DONE, KPK_FOREVER) || kpk_warmup_get_progress(warmup, &progress)) {
    fprintf(stderr, "%s\n", kpk_last_error());
    return 1;
  }
  printf("%d units\n", (int)(progress.needed.done + progress.background.done));
  return 0;
}

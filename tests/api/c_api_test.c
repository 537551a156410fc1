/* The C ABI from C99, against the shared library and the fake driver. Usage: c_api_test SAXPY_PACKAGE */
#include <kpack/kpack.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void expect(int holds, int line) {
  if (holds) return;
  fprintf(stderr, "line %d failed; the last error was: %s\n", line, kpk_last_error());
  exit(1);
}
#define EXPECT(condition) expect((condition), __LINE__)

static void bad_arguments_are_errors(kpk_loader* loader, const char* program) {
  kpk_options options = KPK_OPTIONS_INIT;
  kpk_loader* other = loader;
  kpk_package* package = NULL;
  options.policy = "fastest";
  EXPECT(kpk_loader_create(&options, &other) == KPK_ERROR_INVALID_ARGUMENT && other == NULL);
  EXPECT(strstr(kpk_last_error(), "policy: 'fastest' is not one of auto") != NULL);
  options.size = 0;
  EXPECT(kpk_loader_create(&options, &other) == KPK_ERROR_INVALID_ARGUMENT);
  EXPECT(strstr(kpk_last_error(), "options->size") != NULL);
  EXPECT(kpk_package_open(loader, NULL, &package) == KPK_ERROR_INVALID_ARGUMENT);
  EXPECT(kpk_package_open(loader, "/no/such.kpk", &package) == KPK_ERROR_IO);
  EXPECT(kpk_package_open(loader, program, &package) == KPK_ERROR_FORMAT);
  EXPECT(kpk_package_open_memory(loader, "", 0, &package) == KPK_ERROR_FORMAT);
  EXPECT(kpk_warmup_wait(NULL, KPK_UNTIL_DONE, 0) == KPK_ERROR_INVALID_ARGUMENT);
  kpk_package_release(NULL);
}

static void on_progress(const kpk_progress* progress, void* done) { *(int*)done = progress->done; }

static void a_warm_up_reports_to_callers_of_any_version(kpk_package* package) {
  struct {
    kpk_progress known;
    int added_later;
  } newer;
  char line[8];
  int done = 0;
  kpk_warmup* warmup = NULL;
  EXPECT(kpk_package_warm_up(package, NULL, on_progress, &done, &warmup) == KPK_OK);
  EXPECT(kpk_warmup_wait(warmup, KPK_UNTIL_DONE, INT64_MAX) == KPK_OK && done);
  newer.known.size = sizeof newer;
  newer.added_later = 42;
  EXPECT(kpk_warmup_get_progress(warmup, &newer.known) == KPK_OK);
  EXPECT(newer.known.background.done == 1 && newer.added_later == 42);
  EXPECT(kpk_progress_format(&newer.known, KPK_FORMAT_BAR, line, sizeof line) > sizeof line);
  EXPECT(strcmp(line, "[######") == 0);
  kpk_warmup_release(warmup);
}

int main(int argc, char** argv) {
  kpk_options options = KPK_OPTIONS_INIT;
  const kpk_launch_config config = KPK_LAUNCH_CONFIG_INIT;
  kpk_loader* loader = NULL;
  kpk_package* package = NULL;
  kpk_kernel* kernel = NULL;
  float factor = 2;
  float* vector = NULL;
  void* arguments[] = {&factor, (void*)&vector, (void*)&vector};

  options.cache_disable = 1;
  options.policy = "ptx";
  EXPECT(argc == 2 && kpk_loader_create(&options, &loader) == KPK_OK);
  bad_arguments_are_errors(loader, argv[0]);
  EXPECT(kpk_package_open(loader, argv[1], &package) == KPK_OK);
  kpk_loader_release(loader);
  a_warm_up_reports_to_callers_of_any_version(package);

  EXPECT(kpk_package_get_kernel(package, "saxpy", KPK_CURRENT_DEVICE, &kernel) == KPK_OK);
  kpk_package_release(package);
  kpk_kernel_retain(kernel);
  kpk_kernel_release(kernel);
  EXPECT(kpk_kernel_launch(kernel, &config, arguments, NULL, 3) == KPK_OK);
  EXPECT(kpk_kernel_launch(kernel, &config, NULL, NULL, 3) == KPK_ERROR_INVALID_ARGUMENT);
  kpk_kernel_release(kernel);
  return 0;
}

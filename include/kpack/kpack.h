/* kpack's C ABI. docs/library.md is the guide; kpack.hpp is the same for C++.
 *
 * Errors: a function that can fail returns a kpk_status, and kpk_last_error() then explains it.
 * Handles: reference-counted and thread-safe. Each one keeps alive the handle that it came from, so they
 * can be released in any order. Releasing NULL does nothing.
 * Structs: set `size` to sizeof the struct, as the KPK_*_INIT macros do. Later versions only add fields.
 * Strings: UTF-8. One that kpack returns lives as long as the handle that gave it. */
#ifndef KPACK_KPACK_H
#define KPACK_KPACK_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define KPK_API /* kpack.def lists what the DLL exports. */
#else
#define KPK_API __attribute__((visibility("default")))
#endif

/* What CUstream, cudaStream_t, CUkernel and cudaKernel_t point to. No CUDA header is needed. */
struct CUstream_st;
struct CUkern_st;

typedef struct kpk_loader kpk_loader;
typedef struct kpk_package kpk_package;
typedef struct kpk_warmup kpk_warmup;
typedef struct kpk_kernel kpk_kernel;

typedef enum kpk_status {
  KPK_OK = 0,
  KPK_NOT_READY = 1, /* Not an error: ask again later. */
  KPK_ERROR_INVALID_ARGUMENT = 2,
  KPK_ERROR_IO = 3,
  KPK_ERROR_FORMAT = 4, /* A damaged, foreign or too new file. */
  KPK_ERROR_NOT_FOUND = 5,
  KPK_ERROR_AMBIGUOUS = 6,
  KPK_ERROR_NO_DEVICE = 7, /* No driver, only its stub, or no such GPU. */
  KPK_ERROR_NO_IMAGE = 8,  /* A module has no code for the device. */
  KPK_ERROR_COMPILE = 9,
  KPK_ERROR_DRIVER = 10,
  KPK_ERROR_CANCELLED = 11,
  KPK_ERROR_OUT_OF_MEMORY = 12,
  KPK_ERROR_INTERNAL = 13
} kpk_status;

/* The cause and remedy of the calling thread's last error. Valid until its next failing call. */
KPK_API const char* kpk_last_error(void);

/* "MAJOR.MINOR.PATCH". */
KPK_API const char* kpk_version(void);

/* ---- Devices ---- */

/* The device of the calling thread's context, or device 0 if it has none. */
#define KPK_CURRENT_DEVICE (-1)

typedef struct kpk_device_info {
  size_t size;
  int32_t ordinal;
  char arch[12]; /* "sm_90" */
  char name[256];
} kpk_device_info;

/* Initialises CUDA. */
KPK_API kpk_status kpk_device_get_info(int32_t device, kpk_device_info* info);

/* The ordinal that KPK_CURRENT_DEVICE stands for. Initialises CUDA, and after that takes no lock. */
KPK_API kpk_status kpk_device_get_current(int32_t* device);

/* Whether the user has asked for eager loading, by CUDA_MODULE_LOADING or CUDA_MODULE_DATA_LOADING. Initialises CUDA.
 */
KPK_API kpk_status kpk_is_loading_eager(int32_t* is_eager);

#define KPK_ARCH_OPTION_SIZE 40

/* The option to give a run-time compiler for a GPU of `arch`, such as "sm_90". `supported` is what the compiler can
 * target, as from nvrtcGetSupportedArchs(). It is "--gpu-architecture=sm_90" if that is among them, and else names
 * the newest PTX that the GPU can take, as in "--gpu-architecture=compute_89". Does not touch CUDA. */
KPK_API kpk_status kpk_arch_get_compile_option(const char* arch, const int* supported, size_t count,
                                               char option[KPK_ARCH_OPTION_SIZE]);

/* ---- Progress ---- */

typedef struct kpk_counts {
  uint64_t total;
  uint64_t done; /* Compiled, cached or failed. */
  uint64_t cached;
  uint64_t failed;
} kpk_counts;

typedef struct kpk_progress {
  size_t size;
  kpk_counts needed;     /* Units of a profile, of a subset that was asked for, or that somebody waited for. */
  kpk_counts background; /* The other units. */
  double fraction;       /* 0 to 1, weighted by predicted cost. It never goes back. */
  double elapsed_seconds;
  double eta_seconds;
  uint8_t ready; /* The needed work is done, and none of it failed. */
  uint8_t done;  /* Nothing is left to do. */
  uint8_t paused;
  uint8_t cancelled;
  uint32_t compiling_count;
  uint64_t elsewhere_count;      /* Units that another process is compiling for this one. */
  uint64_t compiled_after_ready; /* Units that somebody had to wait for after `ready`: a profile lacks them. */
  char compiling[1024];          /* A kernel of each unit being compiled, one a line, as many as fit. */
} kpk_progress;

/* Runs on a thread of kpack's, one call at a time: after a change, at most ten times a second; at least
 * once a second; and last with `done` set. It may call any kpk_ function. It must not throw. */
typedef void (*kpk_progress_callback)(const kpk_progress* progress, void* user_data);

typedef enum kpk_format { KPK_FORMAT_BAR = 0, KPK_FORMAT_JSON = 1 } kpk_format;

/* Writes `progress` as one line. As snprintf does, it cuts the text to fit and returns the full length. */
KPK_API size_t kpk_progress_format(const kpk_progress* progress, kpk_format format, char* buffer, size_t capacity);

/* For a warm-up screen. The first call initialises CUDA and starts all that the process is known to need: under the
 * adapter its profiles' kernels and NVRTC programs, and of each open package its profile's kernels, or all if it has no
 * profile. Each call waits until the total is known, and then for up to `timeout_ms`. It returns KPK_NOT_READY while
 * work is left, and KPK_OK after that, even if units have failed. `progress` counts all that work as needed. */
KPK_API kpk_status kpk_prepare(int64_t timeout_ms, kpk_progress* progress);

/* ---- Loaders ---- */

/* Runs on any thread, perhaps several at once. `level` is 1 (debug), 2 (info) or 3 (warning). It must not
 * call kpack, fork, exit or throw. */
typedef void (*kpk_log_callback)(int32_t level, const char* message, void* user_data);

#define KPK_UNLIMITED UINT64_MAX

/* A field that is zero takes its value from the KPACK_ variable of the same name, or else its default.
 * docs/reference.md describes them. */
typedef struct kpk_options {
  size_t size;
  const char* cache_dir;
  uint64_t cache_max_size; /* Bytes. */
  uint64_t cache_max_age;  /* Seconds. */
  uint32_t cache_disable;
  uint32_t jobs;
  uint64_t compile_memory; /* Bytes. */
  const char* policy;
  const char* compiler;
  const char* progress;
  const char* log;
  kpk_log_callback log_callback; /* Takes the log in place of standard error; the level defaults to "warn". */
  void* log_user_data;
} kpk_options;

#define KPK_OPTIONS_INIT {sizeof(kpk_options), NULL, 0, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL}

/* `options` may be NULL. Starts no thread and does not touch CUDA. */
KPK_API kpk_status kpk_loader_create(const kpk_options* options, kpk_loader** loader);
/* The same, and then gives `count` settings their values. A name is that of any KPACK_ variable, with or without the
 * prefix and in any case, such as "isolation". An unknown name or a bad value is an error. */
KPK_API kpk_status kpk_loader_create_with_settings(const kpk_options* options, const char* const* names,
                                                   const char* const* values, size_t count, kpk_loader** loader);
KPK_API void kpk_loader_retain(kpk_loader* loader);
KPK_API void kpk_loader_release(kpk_loader* loader);

/* All the work of the loader's packages. Its fraction starts again when new work follows a finish. */
KPK_API kpk_status kpk_loader_get_progress(kpk_loader* loader, kpk_progress* progress);

/* ---- Packages ---- */

/* Maps the file and reads only its tables. Starts no thread and does not touch CUDA. */
KPK_API kpk_status kpk_package_open(kpk_loader* loader, const char* path, kpk_package** package);

/* The bytes are not copied. They must last until the package and all handles from it are released. */
KPK_API kpk_status kpk_package_open_memory(kpk_loader* loader, const void* bytes, size_t size, kpk_package** package);
/* Makes a package of PTX, a cubin or a fatbin, such as a run-time compiler's output. The bytes are copied. PTX is
 * cut, compiled and cached as in any package. `name` is the module's in messages and profiles, and may be NULL. */
KPK_API kpk_status kpk_package_open_code(kpk_loader* loader, const void* bytes, size_t size, const char* name,
                                         kpk_package** package);
KPK_API void kpk_package_retain(kpk_package* package);

/* The last reference drops queued work, waits for running compiles and unloads the package's code. */
KPK_API void kpk_package_release(kpk_package* package);

KPK_API size_t kpk_package_get_kernel_count(kpk_package* package);

/* The mangled name and the module of a kernel. Either output may be NULL. */
KPK_API kpk_status kpk_package_get_kernel_name(kpk_package* package, size_t index, const char** name,
                                               const char** module_name);

/* Which of a package's kernels to prepare, and for what. NULL means the same as KPK_REQUEST_INIT: the
 * profiles' kernels are needed, and all others follow in the background. */
typedef struct kpk_request {
  size_t size;
  const char* const* kernels; /* Names or globs. If there are any, just these are prepared, as needed work. */
  size_t kernel_count;
  const char* const* profiles; /* Paths. They come before KPACK_PROFILE's and the package's own. */
  size_t profile_count;
  const char* arch; /* Such as "sm_90": compile for it in place of `device`, without touching CUDA. */
  int32_t device;
  uint32_t needed_only; /* Leave out the kernels that no profile names. */
} kpk_request;

#define KPK_REQUEST_INIT {sizeof(kpk_request), NULL, 0, NULL, 0, NULL, KPK_CURRENT_DEVICE, 0}

typedef struct kpk_estimate {
  size_t size;
  uint64_t units;
  uint64_t units_to_compile;
  double cpu_seconds; /* Usually right within a factor of two. */
  double wall_seconds;
} kpk_estimate;

/* What a warm-up would cost now. Compiles nothing. */
KPK_API kpk_status kpk_package_estimate(kpk_package* package, const kpk_request* request, kpk_estimate* estimate);

/* Starts compiling and returns at once. `callback` may be NULL. */
KPK_API kpk_status kpk_package_warm_up(kpk_package* package, const kpk_request* request, kpk_progress_callback callback,
                                       void* user_data, kpk_warmup** warmup);

/* Compiles and loads now, so that later look-ups and launches load nothing. Loading can wait for running
 * kernels, so call this before starting one that does not end by itself. */
KPK_API kpk_status kpk_package_load(kpk_package* package, const kpk_request* request);

/* Finds one kernel by its mangled or C++ name, with an optional "@ MODULE". It jumps the queue, and the
 * calling thread waits for it and loads it. It also loads what a later look-up could not load safely: everything under
 * CUDA_MODULE_LOADING=EAGER, and otherwise as docs/dev/loading.md says. */
KPK_API kpk_status kpk_package_get_kernel(kpk_package* package, const char* name, int32_t device, kpk_kernel** kernel);

/* The same, but waits for compiles for at most `timeout_ms`, or if that is negative for as long as they take. After
 * KPK_NOT_READY they go on, and the next call takes the wait up again. */
KPK_API kpk_status kpk_package_wait_for_kernel(kpk_package* package, const char* name, int32_t device,
                                               int64_t timeout_ms, kpk_kernel** kernel);

/* The same, but never waits for a compile or the cache: it returns KPK_NOT_READY, and the kernel jumps the queue. The
 * driver finishes loading the kernel at its first launch. So it waits for running kernels only where more has to be
 * loaded than the kernel itself. */
KPK_API kpk_status kpk_package_try_get_kernel(kpk_package* package, const char* name, int32_t device,
                                              kpk_kernel** kernel);

/* A __device__, __constant__ or __managed__ variable. Waits as kpk_package_get_kernel() does. `size` may
 * be NULL. */
KPK_API kpk_status kpk_package_get_variable(kpk_package* package, const char* name, int32_t device, void** address,
                                            size_t* size);

/* ---- Warm-ups ---- */

KPK_API void kpk_warmup_retain(kpk_warmup* warmup);

/* The last reference ends the callbacks, and waits for one that is running on another thread. The work goes
 * on for as long as the package is open. */
KPK_API void kpk_warmup_release(kpk_warmup* warmup);

/* Never waits for a compile. */
KPK_API kpk_status kpk_warmup_get_progress(kpk_warmup* warmup, kpk_progress* progress);

typedef enum kpk_goal { KPK_UNTIL_DONE = 0, KPK_UNTIL_READY = 1 } kpk_goal;

#define KPK_FOREVER (-1)

/* KPK_NOT_READY if the time runs out. If units failed, the first one's error, once the others are done. */
KPK_API kpk_status kpk_warmup_wait(kpk_warmup* warmup, kpk_goal goal, int64_t timeout_ms);

/* Running compiles finish, and no others start. Kernels that somebody waits for are still compiled. */
KPK_API kpk_status kpk_warmup_pause(kpk_warmup* warmup);
KPK_API kpk_status kpk_warmup_resume(kpk_warmup* warmup);

/* Drops the work that nobody else wants, and returns at once. Finished units stay in the cache. */
KPK_API kpk_status kpk_warmup_cancel(kpk_warmup* warmup);

/* ---- Kernels ---- */

KPK_API void kpk_kernel_retain(kpk_kernel* kernel);
KPK_API void kpk_kernel_release(kpk_kernel* kernel);

/* As much of a C++ type as it takes to tell that a value would be read as something else. */
typedef enum kpk_kind {
  KPK_KIND_UNKNOWN = 0,
  KPK_KIND_INTEGER = 1, /* Also bool, an enumeration, and in an extern "C" kernel a pointer. */
  KPK_KIND_FLOAT = 2,
  KPK_KIND_POINTER = 3,
  KPK_KIND_STRUCT = 4 /* Also __half and __nv_bfloat16. */
} kpk_kind;

typedef struct kpk_type {
  uint8_t kind; /* A kpk_kind. */
  /* Of what a pointer points to, if that is an integer or a float of any size. Otherwise both are 0. */
  uint8_t element_kind;
  uint8_t element_size;
} kpk_type;

typedef struct kpk_kernel_info {
  size_t size;
  struct CUkern_st* handle; /* For any CUDA call that takes a kernel. Valid while the package is open. */
  const char* name;         /* Mangled. */
  const char* module_name;
  const char* route; /* "exact-sass", "compatible-sass", "ptx" or "driver". */
  /* From here to the parameters, all is 0 for a module that only the driver can read. */
  uint32_t virtual_arch; /* What the source was compiled for: 80 if __CUDA_ARCH__ was 800. */
  uint32_t registers;
  uint32_t shared_bytes; /* Static. */
  uint32_t stack_bytes;
  int32_t spills; /* Instructions that spill or refill a register; -1 if the SASS does not say. */
  uint32_t parameter_count;
  const uint32_t* parameter_sizes; /* In bytes. */
  const char* signature;           /* As in C++, or the bare name of an extern "C" kernel. */
  const kpk_type* parameter_types; /* By the mangled name, or else by the module's PTX. */
} kpk_kernel_info;

KPK_API kpk_status kpk_kernel_get_info(kpk_kernel* kernel, kpk_kernel_info* info);

/* Sets a CUfunction_attribute for the device that the kernel was looked up for. */
KPK_API kpk_status kpk_kernel_set_attribute(kpk_kernel* kernel, int32_t attribute, int32_t value);

/* Reads one. */
KPK_API kpk_status kpk_kernel_get_attribute(kpk_kernel* kernel, int32_t attribute, int32_t* value);

/* How many blocks of `block_threads` threads, each with `shared_bytes` of dynamic shared memory, one multiprocessor of
 * that device can run at once. */
KPK_API kpk_status kpk_kernel_get_occupancy(kpk_kernel* kernel, int32_t block_threads, size_t shared_bytes,
                                            int32_t* blocks);

typedef struct kpk_launch_config {
  size_t size;
  uint32_t grid[3];
  uint32_t block[3];
  uint32_t shared_bytes; /* Dynamic. */
  uint32_t cooperative;
  struct CUstream_st* stream; /* NULL is the legacy default stream. */
  uint32_t cluster[3]; /* Blocks in a cluster. If the first is 0, the kernel's own cluster size holds, or none. */
  /* Programmatic dependent launch: the kernel may start before the stream's previous one has ended, and must call
   * cudaGridDependencySynchronize() before it reads that one's results. */
  uint32_t dependent;
  const void* attributes;         /* Any further ones: an array of CUlaunchAttribute, or of cudaLaunchAttribute. */
  size_t attribute_count;         /* At most KPK_MAX_LAUNCH_ATTRIBUTES. */
  const kpk_type* argument_types; /* NULL, or one for each argument, to be checked against its parameter's. */
} kpk_launch_config;

#define KPK_MAX_LAUNCH_ATTRIBUTES 32

#define KPK_LAUNCH_CONFIG_INIT \
  {sizeof(kpk_launch_config), {1, 1, 1}, {1, 1, 1}, 0, 0, NULL, {0, 0, 0}, 0, NULL, 0, NULL}

/* `arguments` points to each of `count` values. The count is checked against the kernel's, and so are the
 * `sizes` unless they are NULL. Takes no lock and allocates nothing. A thread with no context gets its
 * device's primary one, as in the CUDA runtime. */
KPK_API kpk_status kpk_kernel_launch(kpk_kernel* kernel, const kpk_launch_config* config, void** arguments,
                                     const size_t* sizes, size_t count);

/* ---- The adapter ----
 * For a program that links kpack::adapter or runs under `kpack run`. docs/run.md is the guide. */

/* Puts the adapter in front of the driver in a process that has started without it, such as an interpreter. It does
 * nothing if the adapter is there already, and fails if CUDA has been initialised. It needs the shared libkpack. */
KPK_API kpk_status kpk_adapter_enable(void);

/* Has the adapter work with this loader's options, log and progress for the rest of the process. Call it
 * before the first CUDA call. It fails if the adapter is not in front of the driver. */
KPK_API kpk_status kpk_adapter_attach(kpk_loader* loader);

/* As kpk_package_warm_up(), for the program and the libraries that are loaded now, and for all GPUs unless
 * request->arch names one. It returns once it has scanned their PTX. Names that match nothing are ignored. */
KPK_API kpk_status kpk_adapter_warm_up(const kpk_request* request, kpk_progress_callback callback, void* user_data,
                                       kpk_warmup** warmup);

/* What the status file would hold now, as JSON. As snprintf does, it cuts the text to fit and returns the full
 * length. */
KPK_API size_t kpk_adapter_get_status(char* buffer, size_t capacity);

/* For libkpack_adapter.so alone. */
KPK_API void* kpk_adapter_hook_for(const char* symbol, void* function, const void* caller);
KPK_API int kpk_adapter_serve_nvrtc(const void* request);

#ifdef __cplusplus
}
#endif

#endif /* KPACK_KPACK_H */

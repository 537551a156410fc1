# Finds what kpack is built from. `tools/dev` installs whatever is missing, NVIDIA's parts into .deps.

set(deps "${PROJECT_SOURCE_DIR}/.deps")
string(CONCAT remedy "In a checkout, tools/dev build installs it. Otherwise install a CUDA toolkit and, on Debian or "
  "Ubuntu: libzstd-dev liblz4-dev libxxhash-dev libspdlog-dev nlohmann-json3-dev libiberty-dev, and unless "
  "KPACK_LIBRARY_ONLY is on, libcli11-dev libarchive-dev nettle-dev zlib1g-dev libbz2-dev liblzma-dev.")

# find_path, find_library or find_program, with a message that says what to do.
function(kpack_find kind variable what)
  cmake_language(CALL find_${kind} ${variable} ${ARGN})
  if(NOT ${variable})
    message(FATAL_ERROR "${what} was not found. ${remedy} Or set ${variable}.")
  endif()
endfunction()

function(kpack_import target include_dir)
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} SYSTEM INTERFACE "${include_dir}")
  target_link_libraries(${target} INTERFACE ${ARGN})
endfunction()

find_package(Threads REQUIRED)

# CMake's own CUDA modules do not cope with a toolkit made of wheels, and kpack needs only these parts.
set(wheels "${deps}/cuda/nvidia/cu13")
find_path(KPACK_WHEEL_ROOT nvidia/cu13/include/nvPTXCompiler.h NO_CMAKE_SYSTEM_PATH)  # As in the build of a wheel.
if(KPACK_WHEEL_ROOT)
  set(wheels "${KPACK_WHEEL_ROOT}/nvidia/cu13")
endif()
get_filename_component(chosen_nvcc_folder "${CMAKE_CUDA_COMPILER}" DIRECTORY)
get_filename_component(named_nvcc_folder "$ENV{CUDACXX}" DIRECTORY)
find_program(KPACK_NVCC nvcc HINTS "${chosen_nvcc_folder}" "${CUDAToolkit_ROOT}" "${wheels}" "${named_nvcc_folder}"
  ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
set(toolkit "${wheels}")
if(KPACK_NVCC AND NOT KPACK_WHEEL_ROOT)
  file(REAL_PATH "${KPACK_NVCC}" toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
  cmake_path(GET toolkit PARENT_PATH toolkit)
endif()
set(fetched "${PROJECT_BINARY_DIR}/fetched")
set(in_toolkit HINTS "${toolkit}" "${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux" "${wheels}" "${fetched}/nvidia/cu13"
  PATH_SUFFIXES include lib64 lib)

kpack_find(path KPACK_CUDA_INCLUDE_DIR "cuda.h" cuda.h ${in_toolkit})
kpack_import(kpack::cuda_headers "${KPACK_CUDA_INCLUDE_DIR}")

if(KPACK_BUILD_EXAMPLES OR builds_all_tests)
  kpack_find(program KPACK_NVCC "nvcc" nvcc)
  kpack_find(library KPACK_CUDART "The CUDA runtime" libcudart_static.a ${in_toolkit})
  kpack_find(library KPACK_SHARED_CUDART "The shared CUDA runtime" NAMES cudart libcudart.so.13 libcudart.so.12 ${in_toolkit})
  kpack_import(kpack::cudart "${KPACK_CUDA_INCLUDE_DIR}" "${KPACK_CUDART}" Threads::Threads ${CMAKE_DL_LIBS} rt)
  find_path(KPACK_NVRTC_INCLUDE_DIR nvrtc.h ${in_toolkit})
  find_library(KPACK_NVRTC NAMES nvrtc libnvrtc.so.13 libnvrtc.so.12 ${in_toolkit})
  if(KPACK_NVRTC AND KPACK_NVRTC_INCLUDE_DIR)
    kpack_import(kpack::nvrtc "${KPACK_NVRTC_INCLUDE_DIR}" "${KPACK_NVRTC}")
  else()
    message(STATUS "NVRTC was not found, so its example is left out.")
  endif()
endif()

set(KPACK_NVPTX_VERSION "")
set(KPACK_NVPTX_CANCELS 0)
if(KPACK_WITH_NVPTXCOMPILER)
  find_library(KPACK_NVPTX_LIBRARY libnvptxcompiler_static.a ${in_toolkit})
  file(STRINGS "${KPACK_CUDA_INCLUDE_DIR}/cuda.h" found REGEX "^#define CUDA_VERSION 13")
  if(NOT KPACK_NVPTX_LIBRARY AND NOT FETCHCONTENT_FULLY_DISCONNECTED AND found MATCHES " 130?([0-9]+)0$")
    message(STATUS "The toolkit has no nvPTXCompiler, so NVIDIA's wheel for 13.${CMAKE_MATCH_1} is being fetched")
    execute_process(COMMAND python3 -m pip install --quiet --disable-pip-version-check --no-deps --target "${fetched}"
      "nvidia-nvptxcompiler==13.${CMAKE_MATCH_1}.*")
  endif()
  kpack_find(path KPACK_NVPTX_INCLUDE_DIR "nvPTXCompiler.h" nvPTXCompiler.h ${in_toolkit})
  kpack_find(library KPACK_NVPTX_LIBRARY "nvPTXCompiler" libnvptxcompiler_static.a ${in_toolkit})
  kpack_import(kpack::nvptx "${KPACK_NVPTX_INCLUDE_DIR}" "${KPACK_NVPTX_LIBRARY}" Threads::Threads m)

  # Cache keys hold the compiler's patch level, which its API does not give.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${KPACK_NVPTX_LIBRARY}")
  set(banner "Cuda compilation tools, release [0-9.]+, V([0-9]+\\.[0-9]+\\.[0-9]+)")
  file(STRINGS "${KPACK_NVPTX_LIBRARY}" found REGEX "${banner}" LIMIT_COUNT 1 LENGTH_MINIMUM 40)
  if(NOT found MATCHES "${banner}")
    message(FATAL_ERROR "Cannot read the version of ${KPACK_NVPTX_LIBRARY}.")
  endif()
  set(KPACK_NVPTX_VERSION "${CMAKE_MATCH_1}")
  message(STATUS "nvPTXCompiler ${KPACK_NVPTX_VERSION}: ${KPACK_NVPTX_LIBRARY}")
  file(STRINGS "${KPACK_NVPTX_INCLUDE_DIR}/nvPTXCompiler.h" found REGEX "nvPTXCompilerSetFlowCallback")
  if(found)
    set(KPACK_NVPTX_CANCELS 1)
  endif()
else()
  add_library(kpack::nvptx INTERFACE IMPORTED GLOBAL)
endif()

# Linked statically or as headers, and hidden, so that a program may have other versions of them.
foreach(name zstd lz4)
  string(TOUPPER "${name}" upper)
  kpack_find(path KPACK_${upper}_INCLUDE_DIR "${name}.h" ${name}.h)
  kpack_find(library KPACK_${upper}_LIBRARY "lib${name}" NAMES lib${name}.a ${name})
  kpack_import(kpack::${name} "${KPACK_${upper}_INCLUDE_DIR}" "${KPACK_${upper}_LIBRARY}")
endforeach()

kpack_find(path KPACK_XXHASH_INCLUDE_DIR "xxhash.h" xxhash.h PATHS "${deps}/include")
kpack_import(kpack::xxhash "${KPACK_XXHASH_INCLUDE_DIR}")

kpack_find(path KPACK_SPDLOG_INCLUDE_DIR "spdlog" spdlog/spdlog.h)
kpack_import(kpack::spdlog "${KPACK_SPDLOG_INCLUDE_DIR}")
if(NOT EXISTS "${KPACK_SPDLOG_INCLUDE_DIR}/spdlog/fmt/bundled")
  target_compile_definitions(kpack::spdlog INTERFACE SPDLOG_FMT_EXTERNAL= FMT_HEADER_ONLY=)
endif()

kpack_find(library KPACK_LIBIBERTY "libiberty" libiberty.a)
set(KPACK_DEMANGLER "${PROJECT_BINARY_DIR}/libiberty-demangler.a")
if(WIN32)
  set(KPACK_DEMANGLER "${KPACK_LIBIBERTY}")  # Nothing is prelinked there, so the whole archive serves.
elseif(NOT EXISTS "${KPACK_DEMANGLER}")
  execute_process(COMMAND "${CMAKE_AR}" x "${KPACK_LIBIBERTY}" cp-demangle.o WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
    COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_AR}" rcs "${KPACK_DEMANGLER}" cp-demangle.o WORKING_DIRECTORY "${PROJECT_BINARY_DIR}"
    COMMAND_ERROR_IS_FATAL ANY)
endif()

macro(kpack_find_package name version)
  find_package(${name} ${version} QUIET)
  if(NOT TARGET ${name}::${name})
    message(FATAL_ERROR "${name} was not found. ${remedy}")
  endif()
endmacro()

kpack_find_package(nlohmann_json 3.10)
if(KPACK_LIBRARY_ONLY)
  return()
endif()

# The rest is for the tool alone.
kpack_find_package(CLI11 2.1)

# libarchive reads wheels, conda packages and tar files, and nettle hashes a wheel's members. They are linked statically
# where the system has all that takes, since each worker process would otherwise load a dozen libraries.
kpack_find(path KPACK_ARCHIVE_INCLUDE_DIR "libarchive" archive_entry.h)
kpack_find(path KPACK_NETTLE_INCLUDE_DIR "nettle" nettle/sha2.h)
set(archive_libraries "")
foreach(name archive nettle z bz2 lzma)
  kpack_find(library KPACK_${name}_LIBRARY "lib${name}" NAMES lib${name}.a ${name})
  list(APPEND archive_libraries "${KPACK_${name}_LIBRARY}")
endforeach()
kpack_import(kpack::archive "${KPACK_ARCHIVE_INCLUDE_DIR};${KPACK_NETTLE_INCLUDE_DIR}")
target_compile_definitions(kpack::archive INTERFACE $<$<PLATFORM_ID:Windows>:LIBARCHIVE_STATIC>)

include(CheckCXXSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES "${KPACK_ARCHIVE_INCLUDE_DIR}")
# Collecting unused sections leaves out the formats that need libxml2.
set(CMAKE_REQUIRED_LIBRARIES ${archive_libraries} "${KPACK_ZSTD_LIBRARY}" -Wl,--gc-sections)
set(CMAKE_REQUIRED_DEFINITIONS -DLIBARCHIVE_STATIC)
check_cxx_source_compiles("#include <archive.h>
  int main() { return archive_read_support_format_zip(0) + archive_read_support_format_tar(0) + archive_read_support_format_7zip(0); }"
  KPACK_ARCHIVE_IS_STATIC)
if(KPACK_ARCHIVE_IS_STATIC)
  target_link_libraries(kpack::archive INTERFACE ${CMAKE_REQUIRED_LIBRARIES})
else()
  target_link_libraries(kpack::archive INTERFACE archive nettle z)
endif()
unset(CMAKE_REQUIRED_DEFINITIONS)
unset(CMAKE_REQUIRED_INCLUDES)
unset(CMAKE_REQUIRED_LIBRARIES)

# Finds what kpack is built from. `tools/dev` installs whatever is missing, NVIDIA's parts into .deps.

set(deps "${PROJECT_SOURCE_DIR}/.deps")
set(remedy "Run tools/dev build, which installs it.")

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
kpack_find(program KPACK_NVCC "nvcc" nvcc
  HINTS "${wheels}" "${CUDAToolkit_ROOT}" ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
file(REAL_PATH "${KPACK_NVCC}" toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
cmake_path(GET toolkit PARENT_PATH toolkit)
set(in_toolkit HINTS "${toolkit}" "${toolkit}/targets/${CMAKE_SYSTEM_PROCESSOR}-linux" "${wheels}"
  PATH_SUFFIXES include lib64 lib)

kpack_find(path KPACK_CUDA_INCLUDE_DIR "cuda.h" cuda.h ${in_toolkit})
kpack_import(kpack::cuda_headers "${KPACK_CUDA_INCLUDE_DIR}")

if(KPACK_BUILD_TESTS OR KPACK_BUILD_EXAMPLES)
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

# The C++ runtime's demangler, in the form that can be stopped. Only its static library has that.
execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libsupc++.a
  OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(KPACK_DEMANGLER "${PROJECT_BINARY_DIR}/libdemangler.a")
if(NOT EXISTS "${KPACK_DEMANGLER}")
  execute_process(COMMAND "${CMAKE_AR}" x "${runtime}" cp-demangle.o WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "${CMAKE_AR}" rcs "${KPACK_DEMANGLER}" cp-demangle.o WORKING_DIRECTORY "${PROJECT_BINARY_DIR}" COMMAND_ERROR_IS_FATAL ANY)
endif()

find_package(nlohmann_json 3.10 REQUIRED)
find_package(CLI11 2.1 REQUIRED)

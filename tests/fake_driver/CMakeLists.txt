# Neither driver links or includes anything of kpack.
add_library(fake_driver SHARED compiler.cpp cubins.cpp devices.cpp images.cpp launches.cpp libraries.cpp ${KPACK_SYSTEM}.cpp)
target_include_directories(fake_driver PRIVATE ..)
target_link_libraries(fake_driver PRIVATE kpack::cuda_headers kpack::zstd kpack::lz4)

if(WIN32)
  set(tools "Z:${KPACK_CUDA_INCLUDE_DIR}/../bin")
  target_compile_definitions(fake_driver PRIVATE FAKE_PTXAS="${tools}/ptxas.exe"
    FAKE_NVJITLINK="${tools}/x86_64/nvJitLink_130_0.dll")
  target_link_options(fake_driver PRIVATE "LINKER:--export-all-symbols")
  set_target_properties(fake_driver PROPERTIES OUTPUT_NAME nvcuda PREFIX "" RUNTIME_OUTPUT_DIRECTORY fake)
  return()
endif()

kpack_find(library KPACK_NVJITLINK "nvJitLink" NAMES libnvJitLink.so.13 libnvJitLink.so.12 ${in_toolkit})
target_compile_definitions(fake_driver PRIVATE FAKE_NVJITLINK="${KPACK_NVJITLINK}")
target_link_libraries(fake_driver PRIVATE kpack::nvptx ${CMAKE_DL_LIBS})

# Like the toolkit's stub, which not every toolkit has: each function of cuda.h fails with 34 and writes nothing.
file(STRINGS "${KPACK_CUDA_INCLUDE_DIR}/cuda.h" lines REGEX "CUDAAPI +cu|#define +cu|^cu")
string(REGEX MATCHALL "cu[A-Z][A-Za-z0-9_]*" functions "${lines}")
list(REMOVE_DUPLICATES functions)
list(TRANSFORM functions REPLACE ".+" "int \\0(void) { return 34@semicolon@ }")
list(JOIN functions "\n" text)
set(semicolon ";")
file(CONFIGURE OUTPUT stub_driver.c CONTENT "${text}\n" @ONLY)
add_library(stub_driver SHARED "${CMAKE_CURRENT_BINARY_DIR}/stub_driver.c")
set_target_properties(stub_driver PROPERTIES EXPORT_COMPILE_COMMANDS OFF C_VISIBILITY_PRESET default)

foreach(kind fake stub)
  # As in the real driver, its calls to itself do not come out through the adapter.
  target_link_options(${kind}_driver PRIVATE "LINKER:-Bsymbolic,--exclude-libs,ALL")
  set_target_properties(${kind}_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/${kind}")
endforeach()

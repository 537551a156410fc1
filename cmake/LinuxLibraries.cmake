# For src/CMakeLists.txt: how libkpack is linked on Linux, and the libraries that only Linux has.

set_target_properties(kpack PROPERTIES SOVERSION 1 LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# nodelete: dlclose must not unmap the compiler under a running compile.
target_link_options(kpack PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete" "LINKER:--exclude-libs,ALL"
  "LINKER:--wrap=getenv" "LINKER:--gc-sections" $<$<CONFIG:Release>:-s>)
if(NOT KPACK_SANITIZE)
  # The adapter loads this library into other people's programs, whose choice of libstdc++ it must not make.
  target_link_options(kpack PRIVATE -static-libstdc++)
endif()

# What stands in front of the driver. It is tiny, and opens libkpack only in a process that uses CUDA.
add_library(kpack_preload SHARED adapter/preload/preload.cpp adapter/preload/nvrtc.cpp)
target_include_directories(kpack_preload PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
# The sanitizers call dlsym before they can run instrumented code.
target_compile_options(kpack_preload PRIVATE -O2 -fno-exceptions -fno-sanitize=all -fno-lto -U_GLIBCXX_ASSERTIONS)
target_link_options(kpack_preload PRIVATE -fno-sanitize=all "LINKER:--as-needed,-z,nodelete,-z,defs")
target_link_libraries(kpack_preload PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(kpack_preload PROPERTIES OUTPUT_NAME kpack_adapter EXPORT_NAME preload
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
add_dependencies(kpack_preload kpack)
add_library(kpack::preload ALIAS kpack_preload)

# A program calls nothing in it by name, so the linker must be told to keep it.
add_library(kpack_adapter INTERFACE)
add_library(kpack::adapter ALIAS kpack_adapter)
set_target_properties(kpack_adapter PROPERTIES EXPORT_NAME adapter)
target_link_libraries(kpack_adapter INTERFACE -Wl,--push-state,--no-as-needed kpack_preload -Wl,--pop-state kpack)

# One prelinked object in which only the C ABI is global, so that a program may have its own zstd or spdlog.
set(KPACK_STATIC_LIBRARY "${PROJECT_BINARY_DIR}/lib/libkpack.a" CACHE INTERNAL "")
set(parts "${KPACK_DEMANGLER}" "${KPACK_ZSTD_LIBRARY}" "${KPACK_LZ4_LIBRARY}")
if(KPACK_WITH_NVPTXCOMPILER)
  list(APPEND parts "${KPACK_NVPTX_LIBRARY}")
endif()
set(KPACK_CXX_RUNTIME -lstdc++ CACHE INTERNAL "")
if(KPACK_SELF_CONTAINED)
  set(KPACK_CXX_RUNTIME "" CACHE INTERNAL "")
  foreach(name libstdc++.a libgcc.a)
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=${name}
      OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND parts "${runtime}")
  endforeach()
endif()
set(static_links ${KPACK_CXX_RUNTIME} m pthread ${CMAKE_DL_LIBS} ${parts})
list(FILTER parts INCLUDE REGEX "\\.a$")
list(FILTER static_links EXCLUDE REGEX "\\.a$")
add_custom_command(OUTPUT "${KPACK_STATIC_LIBRARY}"
  COMMAND "${CMAKE_LINKER}" -r -d --wrap=getenv --force-group-allocation -o kpack.o $<TARGET_OBJECTS:kpack_objects> ${parts}
  # The C++ runtime has unique symbols, which can be made local only by way of being weak.
  COMMAND "${CMAKE_OBJCOPY}" --wildcard --weaken-symbol=_Z* kpack.o
  COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=kpk_* --strip-unneeded kpack.o
  COMMAND "${CMAKE_COMMAND}" -E rm -f "${KPACK_STATIC_LIBRARY}"
  COMMAND "${CMAKE_AR}" rcs "${KPACK_STATIC_LIBRARY}" kpack.o
  DEPENDS kpack_objects $<TARGET_OBJECTS:kpack_objects> VERBATIM COMMAND_EXPAND_LISTS)
add_custom_target(kpack_prelink DEPENDS "${KPACK_STATIC_LIBRARY}")
if(KPACK_INSTALL)
  set_target_properties(kpack_prelink PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()
add_library(kpack_static INTERFACE)
add_library(kpack::static ALIAS kpack_static)
add_dependencies(kpack_static kpack_prelink)
set_target_properties(kpack_static PROPERTIES EXPORT_NAME static)
target_include_directories(kpack_static INTERFACE ${headers})
target_link_libraries(kpack_static INTERFACE
  "$<BUILD_INTERFACE:${KPACK_STATIC_LIBRARY}>" "$<INSTALL_INTERFACE:$<INSTALL_PREFIX>/lib/libkpack.a>" ${static_links})

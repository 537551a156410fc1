# A folder may use only the folders listed before it. A test checks that.
set(layers support arch ptx binary package cache driver compile loader adapter api)

set(sources "")
foreach(layer IN LISTS layers)
  file(GLOB found CONFIGURE_DEPENDS "${layer}/*.cpp")
  list(APPEND sources ${found})
  set_property(SOURCE ${found} PROPERTY UNITY_GROUP ${layer})
endforeach()

add_library(kpack_objects OBJECT ${sources})
set_target_properties(kpack_objects PROPERTIES UNITY_BUILD_MODE GROUP)
target_include_directories(kpack_objects PUBLIC "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kpack_objects
  PUBLIC kpack::cuda_headers Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE "${KPACK_DEMANGLER}" kpack::nvptx kpack::zstd kpack::lz4 kpack::xxhash kpack::spdlog nlohmann_json::nlohmann_json)
set_property(SOURCE api/boundary.cpp PROPERTY COMPILE_DEFINITIONS KPK_VERSION="${PROJECT_VERSION}")
set_property(SOURCE compile/nvptx_compiler.cpp PROPERTY COMPILE_DEFINITIONS KPK_NVPTX_VERSION="${KPACK_NVPTX_VERSION}"
  KPK_WITH_NVPTX=$<BOOL:${KPACK_WITH_NVPTXCOMPILER}> KPK_NVPTX_CANCELS=${KPACK_NVPTX_CANCELS})

if(KPACK_FUZZ)
  target_compile_options(kpack_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()

# Everything, internals included, for the tool, the tests and the benchmarks.
add_library(kpack_core STATIC)
target_link_libraries(kpack_core PUBLIC kpack_objects)

add_library(kpack SHARED)
add_library(kpack::kpack ALIAS kpack)
target_link_libraries(kpack PRIVATE kpack_objects)
target_include_directories(kpack INTERFACE "${PROJECT_SOURCE_DIR}/include")
set_target_properties(kpack PROPERTIES SOVERSION 1 LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
# nodelete: dlclose must not unmap the compiler under a running compile.
target_link_options(kpack PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete" "LINKER:--exclude-libs,ALL"
  "LINKER:--gc-sections" $<$<CONFIG:Release>:-s>)
if(NOT KPACK_SANITIZE)
  # The adapter loads this library into other people's programs, whose choice of libstdc++ it must not make.
  target_link_options(kpack PRIVATE -static-libstdc++)
endif()

# What stands in front of the driver. It is tiny, and opens libkpack only in a process that uses CUDA.
add_library(kpack_preload SHARED adapter/preload/preload.cpp)
target_include_directories(kpack_preload PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
# The sanitizers call dlsym before they can run instrumented code.
target_compile_options(kpack_preload PRIVATE -fno-exceptions -fno-sanitize=all -fno-lto -U_GLIBCXX_ASSERTIONS)
target_link_options(kpack_preload PRIVATE -fno-sanitize=all "LINKER:--as-needed,-z,nodelete,-z,defs")
target_link_libraries(kpack_preload PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(kpack_preload PROPERTIES OUTPUT_NAME kpack_adapter BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
add_dependencies(kpack_preload kpack)

# A program calls nothing in it by name, so the linker must be told to keep it.
add_library(kpack_adapter INTERFACE)
add_library(kpack::adapter ALIAS kpack_adapter)
target_link_libraries(kpack_adapter INTERFACE -Wl,--push-state,--no-as-needed kpack_preload -Wl,--pop-state kpack)

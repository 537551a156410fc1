# A folder may use only the folders listed before it. A test checks that.
set(layers support arch ptx binary package cache driver compile loader api)

set(sources "")
foreach(layer IN LISTS layers)
  file(GLOB found CONFIGURE_DEPENDS "${layer}/*.cpp")
  list(APPEND sources ${found})
endforeach()

add_library(kpack_objects OBJECT ${sources})
target_include_directories(kpack_objects PUBLIC "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(kpack_objects
  PUBLIC kpack::cuda_headers Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE kpack::nvptx kpack::zstd kpack::lz4 kpack::xxhash kpack::spdlog nlohmann_json::nlohmann_json)
set_property(SOURCE api/boundary.cpp PROPERTY COMPILE_DEFINITIONS KPK_VERSION="${PROJECT_VERSION}")
set_property(SOURCE compile/compiler.cpp PROPERTY COMPILE_DEFINITIONS KPK_COMPILER_VERSION="${KPACK_NVPTX_VERSION}")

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
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map" "LINKER:-z,nodelete" "LINKER:--exclude-libs,ALL")

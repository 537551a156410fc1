# The library's folders. Each may use only those before it, and remote/ and ops/ come last. A test checks that.
set(layers base os arch ptx binary package rewrite store driver compiler select progress engine recipes nvrtc prefetch loader
  adapter api)

if(WIN32)
  list(REMOVE_ITEM layers adapter)
endif()

set(sources "")
foreach(layer IN LISTS layers)
  file(GLOB found CONFIGURE_DEPENDS "${layer}/*.cpp" "${layer}/${KPACK_SYSTEM}/*.cpp")
  if(layer STREQUAL adapter)
    file(GLOB_RECURSE found CONFIGURE_DEPENDS adapter/*.cpp)
    list(FILTER found EXCLUDE REGEX /preload/[^/]*$)  # It is a library of its own.
  endif()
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
set_property(SOURCE compiler/nvptx_compiler.cpp PROPERTY COMPILE_DEFINITIONS KPK_NVPTX_VERSION="${KPACK_NVPTX_VERSION}"
  KPK_WITH_NVPTX=$<BOOL:${KPACK_WITH_NVPTXCOMPILER}> KPK_NVPTX_CANCELS=${KPACK_NVPTX_CANCELS})
set(keeper_options -O2 -fno-sanitize=all -fno-stack-protector)  # The file says why.
set_property(SOURCE os/linux/keeper.cpp PROPERTY COMPILE_OPTIONS ${keeper_options})

# Such symbols could not be made local in the static library.
target_compile_options(kpack_objects PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  target_compile_options(kpack_objects PRIVATE -O2)
endif()
if(KPACK_FUZZ)
  target_compile_options(kpack_objects PRIVATE -fsanitize=fuzzer-no-link)
endif()

# Everything, internals included, for the tool, the tests and the benchmarks.
add_library(kpack_core STATIC)
target_link_libraries(kpack_core PUBLIC kpack_objects)

add_library(kpack SHARED)
add_library(kpack::kpack ALIAS kpack)
target_link_libraries(kpack PRIVATE $<BUILD_INTERFACE:kpack_objects>)
set(headers "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>" $<INSTALL_INTERFACE:include>)
target_include_directories(kpack INTERFACE ${headers})
include(../cmake/${CMAKE_SYSTEM_NAME}Libraries.cmake)

if(NOT KPACK_LIBRARY_ONLY)
  add_subdirectory(ops)
endif()
if(KPACK_WITH_REMOTE)
  add_subdirectory(remote)
endif()

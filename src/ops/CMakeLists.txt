# What the tool's commands do. Only the tool and its tests link it.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ${KPACK_SYSTEM}/*.cpp)
add_library(kpack_ops STATIC ${sources})
# Its own code is never where the time goes, and this halves the time that it takes to compile.
target_compile_options(kpack_ops PRIVATE $<$<CONFIG:Release>:-O1>)
target_link_libraries(kpack_ops PUBLIC kpack_core nlohmann_json::nlohmann_json PRIVATE kpack::archive)
set_target_properties(kpack_ops PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
if(KPACK_FUZZ)
  target_compile_options(kpack_ops PRIVATE -fsanitize=fuzzer-no-link)
endif()

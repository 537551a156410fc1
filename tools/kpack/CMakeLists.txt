file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kpack_tool ${sources})
set_target_properties(kpack_tool PROPERTIES OUTPUT_NAME kpack)
# Its own code is never where the time goes, and this halves the time that it takes to compile.
target_compile_options(kpack_tool PRIVATE $<$<CONFIG:Release>:-O1>)
add_dependencies(kpack_tool kpack_preload)
target_link_libraries(kpack_tool PRIVATE kpack_core CLI11::CLI11 nlohmann_json::nlohmann_json)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(kpack_tool ${sources})
set_target_properties(kpack_tool PROPERTIES OUTPUT_NAME kpack)
target_link_libraries(kpack_tool PRIVATE kpack_core CLI11::CLI11 nlohmann_json::nlohmann_json)

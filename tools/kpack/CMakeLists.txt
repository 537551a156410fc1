file(GLOB sources CONFIGURE_DEPENDS *.cpp ${KPACK_SYSTEM}/*.cpp)
set(commands ${sources})
list(FILTER commands EXCLUDE REGEX "/(hints|main|reference|start_up|usage).cpp$")
add_executable(kpack_tool ${sources})
set_target_properties(kpack_tool PROPERTIES OUTPUT_NAME kpack)
# Its own code is never where the time goes, and this halves the time that it takes to compile.
target_compile_options(kpack_tool PRIVATE $<$<CONFIG:Release>:-O1>)
target_include_directories(kpack_tool PRIVATE .)
if(TARGET kpack_preload)
  add_dependencies(kpack_tool kpack_preload)
endif()
target_link_libraries(kpack_tool PRIVATE kpack_ops CLI11::CLI11)
set_property(SOURCE hints.cpp main.cpp reference.cpp usage.cpp ${KPACK_SYSTEM}/start_up.cpp PROPERTY UNITY_GROUP parser)
set_property(SOURCE ${commands} PROPERTY UNITY_GROUP commands)
set_target_properties(kpack_tool PROPERTIES UNITY_BUILD_MODE GROUP EXPORT_NAME tool)
add_executable(kpack::tool ALIAS kpack_tool)
target_link_options(kpack_tool PRIVATE "LINKER:--gc-sections" $<$<CONFIG:Release>:-s>)

if(KPACK_INSTALL AND NOT WIN32 AND (CMAKE_CROSSCOMPILING_EMULATOR OR NOT CMAKE_CROSSCOMPILING))
  add_custom_command(OUTPUT kpack.1 kpack.bash _kpack
    COMMAND kpack_tool help --man >kpack.1
    COMMAND kpack_tool completion bash >kpack.bash
    COMMAND kpack_tool completion zsh >_kpack
    DEPENDS kpack_tool COMMENT "Writing the manual page and the completions")
  add_custom_target(kpack_reference ALL DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/kpack.1")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kpack.1" DESTINATION share/man/man1 COMPONENT development)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kpack.bash" DESTINATION share/bash-completion/completions RENAME kpack
    COMPONENT development)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/_kpack" DESTINATION share/zsh/site-functions COMPONENT development)
endif()

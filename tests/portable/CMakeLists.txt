# Tests that need no NVIDIA library, and so run under emulation too.
find_package(GTest REQUIRED)
include(GoogleTest)
add_compile_options(-O0)

add_library(echo_driver SHARED echo_driver.c)
set_target_properties(echo_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY echo)
add_executable(forwarding forwarding.c)
target_link_libraries(forwarding PRIVATE kpack::adapter echo_driver ${CMAKE_DL_LIBS})
target_link_options(forwarding PRIVATE "LINKER:--disable-new-dtags")
add_test(NAME AdapterForwardsEveryArgument COMMAND forwarding)

set(sources released_test.cpp)
if(NOT KPACK_WITH_NVPTXCOMPILER)
  # Otherwise these are in unit_tests. The filter leaves out the few that compile PTX or start other programs.
  list(APPEND sources ../helpers/helpers.cpp ../helpers/linux.cpp ../arch/arch_test.cpp ../binary/binary_test.cpp ../cache/cache_test.cpp
    ../cache/lease_test.cpp ../cache/modes_test.cpp ../progress/tracker_test.cpp ../loader/settings_test.cpp ../package/names_test.cpp
    ../ptx/cursor_test.cpp ../os/linux_test.cpp ../os/os_test.cpp)
endif()
add_executable(portable_tests ${sources})
set_target_properties(portable_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 5)
target_include_directories(portable_tests PRIVATE ..)
target_link_libraries(portable_tests PRIVATE kpack_core GTest::gmock GTest::gtest_main)
target_compile_definitions(portable_tests PRIVATE KPK_TEST_PTXAS="" KPK_TEST_BUILD_DIR="${KPACK_FIXTURES_FROM}/tests"
  KPK_TEST_RELEASED="${CMAKE_CURRENT_SOURCE_DIR}/../released")
gtest_discover_tests(portable_tests DISCOVERY_TIMEOUT 60 TEST_FILTER "-*AgreesWithTheCompiler*:Cubin.*:Process.*")

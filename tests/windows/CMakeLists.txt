# The tests that run under Wine. KPACK_FIXTURES_FROM is the build for Linux, whose tool and files they compare with.
include(../PythonTests.cmake)
add_compile_options(-O0)
include_directories(..)

# Debian has GoogleTest for Windows as source only.
set(googletest /usr/src/googletest)
add_library(gmock STATIC ${googletest}/googletest/src/gtest-all.cc ${googletest}/googlemock/src/gmock-all.cc)
target_include_directories(gmock SYSTEM PUBLIC ${googletest}/googletest/include ${googletest}/googlemock/include
  PRIVATE ${googletest}/googletest ${googletest}/googlemock)
target_compile_options(gmock PRIVATE -w)
set_target_properties(gmock PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

set(toolkit "Z:${KPACK_CUDA_INCLUDE_DIR}/..")
add_library(test_compiler OBJECT compiler.cpp)
target_link_libraries(test_compiler PUBLIC kpack_core)
target_compile_definitions(test_compiler PUBLIC KPK_TEST_PTXAS="${toolkit}/bin/ptxas.exe")

add_subdirectory(../fake_driver fake_driver)

add_executable(portable_tests helpers.cpp platform_test.cpp ../helpers/helpers.cpp ../portable/released_test.cpp
  ../cache/cache_test.cpp ../cache/lease_test.cpp ../os/os_test.cpp ../api/load_test.cpp ../api/warmup_test.cpp)
target_link_libraries(portable_tests PRIVATE test_compiler gmock fake_driver)
target_compile_definitions(portable_tests PRIVATE KPK_TEST_BUILD_DIR="Z:${KPACK_FIXTURES_FROM}/tests"
  KPK_TEST_RELEASED="Z:${CMAKE_CURRENT_SOURCE_DIR}/../released")
set_target_properties(portable_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 5)

add_executable(c_api_test ../api/c_api_test.c)
add_executable(host host_main.cpp)
add_library(plugin MODULE plugin.cpp)
set_target_properties(plugin PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
foreach(user c_api_test host plugin)
  target_link_libraries(${user} PRIVATE kpack::kpack)
endforeach()

# It is never built. It gives the linter, in one piece, all that only Windows has.
file(GLOB own_sources CONFIGURE_DEPENDS *.cpp ../../src/*/windows/*.cpp ../../tools/kpack/windows/*.cpp
  ../fake_driver/windows.cpp)
add_library(linted OBJECT EXCLUDE_FROM_ALL ${own_sources})
target_include_directories(linted PRIVATE ../../tools/kpack)
target_compile_definitions(linted PRIVATE FAKE_PTXAS="" FAKE_NVJITLINK="")
target_link_libraries(linted PRIVATE test_compiler gmock nlohmann_json::nlohmann_json)
set_target_properties(linted PROPERTIES UNITY_BUILD_BATCH_SIZE 0)

set(environment "WINEPREFIX=${PROJECT_BINARY_DIR}/wine" WINEDEBUG=-all LC_ALL=C.UTF-8 "CUDA_PATH=${toolkit}")
add_test(NAME StartWine COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/start_wine.sh" "$<TARGET_FILE:fake_driver>")
add_test(NAME StopWine COMMAND wineserver --kill)
add_test(NAME Portable COMMAND portable_tests --gtest_filter=-WarmUp.*:Load.*:*ALargeCache*:*AReaderNever*)
# Windows does not let a mapped file be overwritten.
add_test(NAME PortableApi COMMAND portable_tests --gtest_filter=WarmUp.*:Load.*-*IsOverwritten*)
add_test(NAME PortableLargeCache COMMAND portable_tests --gtest_filter=*ALargeCache*:*AReaderNever*)
add_test(NAME CApi COMMAND c_api_test "${KPACK_FIXTURES_FROM}/examples/saxpy.kpk")
set_tests_properties(StartWine StopWine Portable PortableApi PortableLargeCache CApi PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 900)
if(KPACK_LIBRARY_ONLY)
  list(APPEND environment TEST_WITHOUT_TOOL=1)
endif()
file(GLOB scripts CONFIGURE_DEPENDS *_test.py)
add_python_tests(SCRIPTS ${scripts} ENVIRONMENT ${environment} "TEST_BUILD_DIR=${KPACK_FIXTURES_FROM}"
  "TEST_WINDOWS_PROGRAMS=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")

get_property(tests DIRECTORY PROPERTY TESTS)
list(REMOVE_ITEM tests StartWine StopWine)
set_tests_properties(${tests} PROPERTIES FIXTURES_REQUIRED wine)
set_tests_properties(StartWine PROPERTIES FIXTURES_SETUP wine)
set_tests_properties(StopWine PROPERTIES FIXTURES_CLEANUP wine)

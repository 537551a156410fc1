find_package(GTest REQUIRED)
include(GoogleTest)
include(Fixtures.cmake)
include(PythonTests.cmake)

include_directories(.)
# The tests' own code need not be fast, and this halves the time that it takes to compile.
add_compile_options(-O0)

add_subdirectory(fake_driver)

add_library(old_runtime STATIC fake_driver/old_runtime.cpp)
add_library(shared_old_runtime SHARED fake_driver/old_runtime.cpp)
foreach(target old_runtime shared_old_runtime)
  target_link_libraries(${target} PRIVATE kpack::cuda_headers ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -fno-sanitize=all $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME cudart SOVERSION 11.0 POSITION_INDEPENDENT_CODE ON
    LIBRARY_OUTPUT_DIRECTORY old ARCHIVE_OUTPUT_DIRECTORY old)
endforeach()

list(JOIN cases "," case_list)
add_library(test_helpers STATIC helpers/helpers.cpp helpers/linux.cpp)
target_link_libraries(test_helpers PUBLIC kpack_core GTest::gmock)
target_compile_definitions(test_helpers PUBLIC KPK_TEST_BUILD_DIR="${CMAKE_CURRENT_BINARY_DIR}"
  KPK_TEST_PTXAS="${nvcc_folder}/ptxas" KPK_TEST_CASES="${case_list}")
if(KPACK_SANITIZE)
  target_compile_definitions(test_helpers PUBLIC KPK_TEST_SANITIZED)
endif()

add_library(conformance OBJECT driver/conformance_test.cpp)
target_link_libraries(conformance PUBLIC test_helpers)

# Linking the fake driver is what makes kpack's dlopen of libcuda.so.1 find it.
file(GLOB unit_sources CONFIGURE_DEPENDS */*_test.cpp)
list(FILTER unit_sources EXCLUDE REGEX "/(gpu|driver|portable|windows)/[^/]*$")
add_executable(unit_tests ${unit_sources} ../src/remote/linux/network.cpp)
target_link_libraries(unit_tests PRIVATE conformance fake_driver kpack_ops kpack::nvptx)
target_compile_definitions(unit_tests PRIVATE KPK_TEST_ARCHITECTURE_PAGE="${PROJECT_SOURCE_DIR}/docs/dev/architecture.md")
target_link_options(unit_tests PRIVATE "LINKER:--disable-new-dtags")  # It must win over LD_LIBRARY_PATH.
gtest_discover_tests(unit_tests DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)

add_executable(faults faults/injection.cpp faults/file_faults.cpp faults/seeded_faults.cpp)
target_link_libraries(faults PRIVATE test_helpers GTest::gtest_main fake_driver)
add_dependencies(faults kpack_tool)
# The compiler is slow under a sanitizer, so there the tests make a seventh of their faults.
set(stride 1)
if(KPACK_SANITIZE)
  set(stride 7)
endif()
target_compile_definitions(faults PRIVATE KPK_TEST_STRIDE=${stride})
set(faulty_calls open read pread write pwrite ftruncate fcntl stat fstat mkdir rename unlink fchmod chmod futimens utimensat
  opendir readdir close pthread_create recv send poll)
list(TRANSFORM faulty_calls PREPEND "LINKER:--wrap=")
target_link_options(faults PRIVATE ${faulty_calls} "LINKER:--disable-new-dtags")
gtest_discover_tests(faults DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES TIMEOUT 300)

file(GLOB gpu_sources CONFIGURE_DEPENDS gpu/*_test.cpp)
add_executable(gpu_tests ${gpu_sources})
target_link_libraries(gpu_tests PRIVATE conformance kpack::cudart)
gtest_discover_tests(gpu_tests TEST_PREFIX gpu. DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES LABELS gpu TIMEOUT 300)

add_executable(c_api_test api/c_api_test.c)
set_target_properties(c_api_test PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(c_api_test PRIVATE kpack::kpack)
add_test(NAME CApi COMMAND c_api_test "${PROJECT_BINARY_DIR}/examples/saxpy.kpk")
set_tests_properties(CApi PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:fake_driver>")

# The same program as a user built it against the first release.
add_executable(released_c_api_test api/c_api_test.c)
target_include_directories(released_c_api_test BEFORE PRIVATE released/include)
target_link_libraries(released_c_api_test PRIVATE kpack::kpack)
add_test(NAME ReleasedCApi COMMAND released_c_api_test "${PROJECT_BINARY_DIR}/examples/saxpy.kpk")
set_tests_properties(ReleasedCApi PROPERTIES ENVIRONMENT "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:fake_driver>")

add_executable(lifecycle api/lifecycle_main.cpp)
target_link_libraries(lifecycle PRIVATE kpack::kpack Threads::Threads)

add_executable(unloader api/unloader_main.cpp)
target_include_directories(unloader PRIVATE ../include)
target_link_libraries(unloader PRIVATE ${CMAKE_DL_LIBS})

# Programs for the adapter to stand in front of. LD_LIBRARY_PATH decides which driver they get.
add_executable(driver_program adapter/driver_program_main.cpp adapter/driver_program_handles.cpp)
target_link_libraries(driver_program PRIVATE GTest::gtest_main kpack::cuda_headers fake_driver)
add_library(eager_library MODULE adapter/eager_library.cpp)
target_link_libraries(eager_library PRIVATE kpack::cuda_headers fake_driver)
set_target_properties(driver_program eager_library PROPERTIES SKIP_BUILD_RPATH ON)
add_executable(scripted adapter/scripted_main.cpp)
target_link_libraries(scripted PRIVATE kpack::cuda_headers ${CMAKE_DL_LIBS})
add_executable(module_user adapter/module_user_main.cpp)
target_link_libraries(module_user PRIVATE kpack::cuda_headers ${CMAKE_DL_LIBS})
add_executable(linked_module_user adapter/module_user_main.cpp)
target_compile_definitions(linked_module_user PRIVATE LINKED)
target_link_libraries(linked_module_user PRIVATE kpack::cuda_headers fake_driver ${CMAKE_DL_LIBS})
set_target_properties(linked_module_user PROPERTIES SKIP_BUILD_RPATH ON)
set(export_macros BY_EXPORT)
set(handle_macros BY_EXPORT BY_HANDLE)
set(dlsym_macros BY_DLSYM)
set(tracer_macros TRACES)
set(limiter_macros TRACES LIMITS)
foreach(way export handle dlsym)
  foreach(role init tracer limiter)
    add_library(${way}_${role} MODULE adapter/interposer.cpp)
    target_compile_definitions(${way}_${role} PRIVATE ${${way}_macros} ${${role}_macros})
    set_target_properties(${way}_${role} PROPERTIES LIBRARY_OUTPUT_DIRECTORY interposers UNITY_BUILD OFF)
  endforeach()
endforeach()
add_executable(attached adapter/attached_main.cpp)
target_link_libraries(attached PRIVATE kpack::adapter kpack::cuda_headers ${CMAKE_DL_LIBS})

# What KPACK_WITH_NVPTXCOMPILER=OFF builds, without compiling everything again.
add_library(kpack_driver_only SHARED ../src/compiler/nvptx_compiler.cpp
  "$<FILTER:$<TARGET_OBJECTS:kpack_objects>,EXCLUDE,nvptx_compiler>")
target_include_directories(kpack_driver_only PRIVATE ../src)
target_compile_definitions(kpack_driver_only PRIVATE KPK_WITH_NVPTX=0 KPK_NVPTX_VERSION="")
target_link_libraries(kpack_driver_only PRIVATE "${KPACK_DEMANGLER}" kpack::zstd kpack::lz4 Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(kpack_driver_only PRIVATE "$<TARGET_PROPERTY:kpack,LINK_OPTIONS>")
set_target_properties(kpack_driver_only PROPERTIES OUTPUT_NAME kpack SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY driver_only
  EXPORT_COMPILE_COMMANDS OFF)

if(KPACK_FUZZ)
  add_executable(fuzz fuzz/fuzz_main.cpp)
  target_link_libraries(fuzz PRIVATE kpack_ops -fsanitize=fuzzer)
else()
  add_library(fuzz OBJECT fuzz/fuzz_main.cpp)  # So that it is linted.
  target_link_libraries(fuzz PRIVATE kpack_core)
endif()

add_executable(generated_runner generated/runner_main.cpp)
target_link_libraries(generated_runner PRIVATE kpack::cuda_headers "${KPACK_SHARED_CUDART}" fake_driver ${CMAKE_DL_LIBS})
# It must find the runtime, and not the double that it is linked with.
set_target_properties(generated_runner PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../tests/cudart")

add_executable(cut_units oracle/cut_units_main.cpp)
target_link_libraries(cut_units PRIVATE kpack_core)

# A check to run by hand on real libraries; docs/dev/testing.md says how.
add_executable(load_all gpu/load_all_main.cpp)
target_link_libraries(load_all PRIVATE kpack::kpack kpack::cudart)

file(GLOB scripts CONFIGURE_DEPENDS */*_test.py)
list(FILTER scripts EXCLUDE REGEX "/(helpers|windows)/[^/]*$")
add_python_tests(SCRIPTS ${scripts} ENVIRONMENT "TEST_BUILD_DIR=${PROJECT_BINARY_DIR}" "TEST_SANITIZE=${KPACK_SANITIZE}")
set_property(TEST install.OnGpu.test_the_installed_consumer_gives_the_right_results
  install.OnGpu.test_the_example_gives_its_result_and_shows_its_screen APPEND PROPERTY LABELS gpu)
# Some of these programs take all of the GPU's memory.
set_tests_properties(generated.OnGpu.test_generated_programs_do_the_same_under_kpack PROPERTIES LABELS gpu RUN_SERIAL ON)
# Each of these fills every CPU with replicas. Two at once starve a lease's holder until it passes for dead.
set_tests_properties(remote.Redis.test_eight_cold_replicas_compile_each_unit_once_between_them_and_outlive_one
  remote.Redis.test_32_replicas_of_which_8_are_killed_compile_no_unit_more_than_twice
  remote.Redis.test_replicas_that_guess_compile_no_unit_more_than_twice PROPERTIES RUN_SERIAL ON)
# Each of these builds the whole project again.
set_property(TEST install.FromGit.test_fetch_content install.FromGit.test_a_wheel_in_a_clean_environment APPEND PROPERTY LABELS from_git)

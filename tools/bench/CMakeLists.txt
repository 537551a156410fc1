find_package(benchmark REQUIRED)
add_executable(kpack_bench bench.cpp gpu.cpp host.cpp scale.cpp tenth.cpp)
target_link_libraries(kpack_bench PRIVATE kpack_core benchmark::benchmark)
target_compile_definitions(kpack_bench PRIVATE KPK_BENCH_NVCC="${KPACK_NVCC}")

# A CUDA project whose kernels have moved into a package. install_test.py builds it outside the checkout.
cmake_minimum_required(VERSION 3.22)
project(port LANGUAGES CXX CUDA)
find_package(kpack 0.1 REQUIRED)

set(CMAKE_CUDA_ARCHITECTURES 80-virtual)
set(CMAKE_CUDA_STANDARD 20)
add_compile_definitions(FROM_FOLDER=1 "TEXT=\"a b\"")
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-DFROM_OPTIONS=1> $<$<COMPILE_LANGUAGE:CXX>:-DFOR_HOST_ONLY>)
kpack_add_package(kernels SOURCES kernels.cu EMBED)
string(APPEND CMAKE_CUDA_FLAGS " -DFROM_FLAGS=1")

add_executable(app app.cu)
target_link_libraries(app PRIVATE kernels)
if(OWN_COPY)
  target_compile_definitions(app PRIVATE OWN_COPY)
endif()

# A whole project, which needs an installed kpack on CMAKE_PREFIX_PATH.
cmake_minimum_required(VERSION 3.22)
set(CMAKE_CUDA_ARCHITECTURES 75-virtual CACHE STRING "PTX alone")
project(serve LANGUAGES CUDA)
find_package(kpack REQUIRED)

add_executable(serve serve.cu)
target_compile_features(serve PRIVATE cuda_std_17)
kpack_serve(serve PROFILE serve.profile DEVICES A100 L4)
install(TARGETS serve)

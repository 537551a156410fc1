set(saxpy_package "${CMAKE_CURRENT_BINARY_DIR}/saxpy.kpk")
kpack_build_package("${saxpy_package}" ARCH sm_80,sm_90,compute_75,compute_90 SOURCES first/saxpy.cu)
add_executable(first first/first.cpp "${saxpy_package}")
target_compile_definitions(first PRIVATE SAXPY_PACKAGE="${saxpy_package}")
target_link_libraries(first PRIVATE kpack::kpack kpack::cudart)

# PTX only, so that every GPU is one that the program was not built for.
set(transformer_package "${CMAKE_CURRENT_BINARY_DIR}/transformer.kpk")
kpack_build_package("${transformer_package}" ARCH compute_75 PROFILE transformer/default.profile
  SOURCES transformer/kernels/linear.cu transformer/kernels/attention.cu transformer/kernels/vectors.cu
  DEPENDS transformer/kernels/common.cuh)
add_executable(transformer transformer/main.cpp transformer/model.cpp transformer/gpu_model.cpp "${transformer_package}")
target_compile_definitions(transformer PRIVATE TRANSFORMER_PACKAGE="${transformer_package}")
target_link_libraries(transformer PRIVATE kpack::kpack kpack::cudart CLI11::CLI11)

add_custom_command(OUTPUT backend.o
  COMMAND "${KPACK_NVCC}" -std=c++17 -gencode=arch=compute_75,code=compute_75 -Xcompiler=-fPIC
    -c -o backend.o "${CMAKE_CURRENT_SOURCE_DIR}/backend/backend.cu"
  DEPENDS backend/backend.cu VERBATIM)
add_library(backend MODULE backend.o)
set_target_properties(backend PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(backend PRIVATE kpack::cudart)
add_executable(backend_host backend/host.cpp)
add_dependencies(backend_host backend)
target_compile_definitions(backend_host PRIVATE BACKEND_LIBRARY="$<TARGET_FILE:backend>")
target_link_libraries(backend_host PRIVATE kpack::adapter ${CMAKE_DL_LIBS})

set(generic_package "${CMAKE_CURRENT_BINARY_DIR}/generic.kpk")
set(special_package "${CMAKE_CURRENT_BINARY_DIR}/special.kpk")
kpack_build_package("${generic_package}" ARCH sm_75,sm_80,sm_90,compute_75,compute_90 SOURCES specialise/generic.cu)
kpack_build_package("${special_package}" ARCH compute_75 SOURCES specialise/special.cu)
add_executable(specialise specialise/main.cpp "${generic_package}" "${special_package}")
target_compile_definitions(specialise PRIVATE GENERIC_PACKAGE="${generic_package}" SPECIAL_PACKAGE="${special_package}")
target_link_libraries(specialise PRIVATE kpack::kpack kpack::cudart)

if(TARGET kpack::nvrtc)
  add_executable(nvrtc_example nvrtc/nvrtc.cpp)
  set_target_properties(nvrtc_example PROPERTIES OUTPUT_NAME nvrtc)
  target_link_libraries(nvrtc_example PRIVATE kpack::kpack kpack::cudart kpack::nvrtc)
endif()

# The files that the tests read. All are generated, by nvcc itself and not by kpack.

set(KPACK_FIXTURES_FROM "" CACHE PATH "Another build, from which to copy what nvcc has made already")
set(fixtures "")
get_filename_component(nvcc_folder "${KPACK_NVCC}" DIRECTORY)

function(nvcc_fixture output source)
  cmake_path(ABSOLUTE_PATH source)
  if(KPACK_FIXTURES_FROM AND EXISTS "${KPACK_FIXTURES_FROM}/tests/${output}")
    add_custom_command(OUTPUT "${output}" COMMAND "${CMAKE_COMMAND}" -E copy "${KPACK_FIXTURES_FROM}/tests/${output}" "${output}"
      DEPENDS "${KPACK_FIXTURES_FROM}/tests/${output}")
  else()
    add_custom_command(OUTPUT "${output}"
      COMMAND "${KPACK_NVCC}" -std=c++17 ${ARGN} -MD -MF "${output}.d" -o "${CMAKE_CURRENT_BINARY_DIR}/${output}" "${source}"
      DEPENDS "${source}" DEPFILE "${CMAKE_CURRENT_BINARY_DIR}/${output}.d" VERBATIM)
  endif()
  set(fixtures ${fixtures} "${output}" PARENT_SCOPE)
endfunction()

set(ptx80 -gencode=arch=compute_80,code=compute_80)
nvcc_fixture(sample.fatbin kernels/sample.cu --fatbin -gencode=arch=compute_75,code=sm_86 -gencode=arch=compute_75,code=compute_75)
nvcc_fixture(tables.fatbin kernels/tables.cu --fatbin ${ptx80})
nvcc_fixture(waiting.fatbin kernels/waiting.cu --fatbin ${ptx80})
nvcc_fixture(aligned_shared.fatbin kernels/aligned_shared.cu --fatbin ${ptx80})
nvcc_fixture(hopper.fatbin kernels/hopper.cu --fatbin -gencode=arch=compute_90,code=compute_90)
nvcc_fixture(attention.fatbin ../examples/transformer/kernels/attention.cu --fatbin ${ptx80} -lineinfo)
foreach(mode none speed size)
  nvcc_fixture(saxpy-${mode}.fatbin ../examples/first/saxpy.cu --fatbin ${ptx80} -gencode=arch=compute_90a,code=sm_90a
    -gencode=arch=compute_100f,code=sm_100f --compress-mode=${mode} -Xfatbin=-compress-all)
endforeach()

# Whole programs that check their own results. A line "// nvcc-flags: ..." gives a program more flags.
file(GLOB case_sources CONFIGURE_DEPENDS cases/*.cu)
file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/cases")
set(cases "")
foreach(source IN LISTS case_sources)
  cmake_path(GET source STEM name)
  file(STRINGS "${source}" flags REGEX "^// nvcc-flags:")
  string(REPLACE "// nvcc-flags:" "" flags "${flags}")
  separate_arguments(flags UNIX_COMMAND "${flags}")
  nvcc_fixture(cases/${name}.o "${source}" -c ${ptx80} -Xcompiler=-fPIC ${flags})
  list(POP_BACK fixtures)
  add_executable(case_${name} cases/${name}.o)
  set_target_properties(case_${name} PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY cases)
  target_link_libraries(case_${name} PRIVATE kpack::cudart)
  add_executable(shared_case_${name} cases/${name}.o)
  add_dependencies(shared_case_${name} case_${name})  # Make would otherwise build the object twice at once.
  set_target_properties(shared_case_${name} PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY cases/shared)
  target_link_libraries(shared_case_${name} PRIVATE "${KPACK_SHARED_CUDART}" Threads::Threads)
  list(APPEND cases ${name})
endforeach()

nvcc_fixture(constructor.o kernels/constructor.cu -c ${ptx80} -Xcompiler=-fPIC)
list(POP_BACK fixtures)
add_library(constructor MODULE constructor.o)
set_target_properties(constructor PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(constructor PRIVATE kpack::cudart)

# A locale with a decimal comma, which few machines have installed.
add_custom_command(OUTPUT locales/de_DE/LC_NUMERIC
  COMMAND "${CMAKE_COMMAND}" -E make_directory locales
  COMMAND localedef --inputfile=de_DE --charmap=ISO-8859-15 locales/de_DE)

# nvcc looks for its libraries in lib64, which a toolkit made of wheels lacks.
cmake_path(GET KPACK_CUDART PARENT_PATH cudart_folder)
file(CREATE_LINK "${cudart_folder}" "${CMAKE_CURRENT_BINARY_DIR}/cudart" SYMBOLIC)

file(CREATE_LINK "${nvcc_folder}/ptxas" "${CMAKE_CURRENT_BINARY_DIR}/ptxas" SYMBOLIC)

add_custom_target(fixtures ALL DEPENDS ${fixtures} locales/de_DE/LC_NUMERIC)

# kpack_build_package(OUTPUT ARCH list [PROFILE file] SOURCES file... [DEPENDS file...] [FLAGS nvcc-flag...])
#
# Makes the package OUTPUT with this build's own tool. For the examples and tests.
function(kpack_build_package output)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ARCH;PROFILE" "SOURCES;DEPENDS;FLAGS")
  set(profile "")
  if(arg_PROFILE)
    set(profile --profile "${arg_PROFILE}")
  endif()
  add_custom_command(OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" -E env "CUDACXX=${KPACK_NVCC}"
      "$<TARGET_FILE:kpack_tool>" build -o "${output}" --arch "${arg_ARCH}" ${profile} ${arg_SOURCES}
      -- -std=c++17 ${arg_FLAGS}
    DEPENDS kpack_tool ${arg_SOURCES} ${arg_DEPENDS} ${arg_PROFILE}
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    VERBATIM)
endfunction()

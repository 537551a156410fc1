# kpack_serve(TARGET [PROFILE file] [DEVICES gpu...] [LIBRARIES target...] [NO_INSTALL])
#
# Links the adapter into TARGET, and after each link embeds the profile and its kernels' code for the GPUs.
# docs/library.md describes the arguments. Run as a script, this file is that last step.
cmake_policy(VERSION 3.22)

if(CMAKE_SCRIPT_MODE_FILE STREQUAL CMAKE_CURRENT_LIST_FILE)
  if(DEVICES)
    set(device "--device=${DEVICES}")
  endif()
  execute_process(COMMAND "${TOOL}" embed "--cache-dir=${CACHE}" "--profile=${PROFILE}" ${device} "${FILE}" ${LIBRARIES}
    RESULT_VARIABLE status ERROR_VARIABLE errors)
  if(NOT status EQUAL 0)
    # Make removes a target whose recipe has failed, and the profile has to be recorded with this one.
    file(RENAME "${FILE}" "${FILE}.unserved")
    string(REGEX REPLACE "&& kpack( run [^\n]* -- )" "&& '${TOOL}'\\1" errors "${errors}")
    string(REGEX REPLACE "( run [^\n]* -- ['\"]?/[^\n]*)" "\\1.unserved" errors "${errors}")
    message(NOTICE "${errors}")
    message(FATAL_ERROR "kpack_serve cannot embed ${PROFILE}")
  endif()
  file(REMOVE "${FILE}.unserved")
  if(errors)
    message(NOTICE "${errors}")
  endif()
  return()
endif()

function(kpack_serve target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NO_INSTALL" "PROFILE" "DEVICES;LIBRARIES")
  if(WIN32 OR NOT TARGET kpack::tool)
    message(FATAL_ERROR "kpack_serve needs Linux and the kpack tool. On Windows, use kpack_add_package or 'kpack retarget'.")
  endif()
  get_target_property(type ${target} TYPE)
  if(arg_UNPARSED_ARGUMENTS OR NOT type MATCHES "^(EXECUTABLE|SHARED_LIBRARY)$")
    message(FATAL_ERROR "kpack_serve(${target} ${arg_UNPARSED_ARGUMENTS}): it takes a program or a shared library, and then "
      "PROFILE, DEVICES and LIBRARIES.")
  endif()
  if(arg_DEVICES AND NOT arg_PROFILE)
    message(FATAL_ERROR "kpack_serve(${target}): DEVICES needs a PROFILE. Build without both, and record one with "
      "'kpack run --record'.")
  endif()

  # By properties, since target_link_libraries may be used with keywords or without, and the project has chosen. The
  # adapter works only in front of the driver, so it goes first, also in the programs that use a library.
  foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
    get_property(libraries TARGET ${target} PROPERTY ${property})
    set_property(TARGET ${target} PROPERTY ${property} kpack::adapter ${libraries})
  endforeach()

  if(NOT arg_NO_INSTALL)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/../lib")
    install(PROGRAMS "$<TARGET_FILE:kpack::tool>" DESTINATION bin)  # It is the worker too.
    install(PROGRAMS "$<TARGET_FILE:kpack::preload>" DESTINATION lib)
    install(PROGRAMS "$<TARGET_FILE:kpack::kpack>" DESTINATION lib RENAME libkpack.so.1)
  endif()
  if(NOT arg_PROFILE)
    return()
  endif()

  cmake_path(ABSOLUTE_PATH arg_PROFILE NORMALIZE)
  list(JOIN arg_DEVICES "," devices)
  list(TRANSFORM arg_LIBRARIES REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE files)
  # A change to any of these has the target linked again. A file that is not there yet would stop the build too early.
  file(GLOB inputs CONFIGURE_DEPENDS "${arg_PROFILE}" "${arg_PROFILE}.sources")
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${inputs} ${files} "$<TARGET_FILE:kpack::tool>")
  add_dependencies(${target} kpack::tool ${arg_LIBRARIES})
  list(JOIN files "$<SEMICOLON>" files)
  add_custom_command(TARGET ${target} POST_BUILD
    COMMAND "${CMAKE_COMMAND}" "-DTOOL=$<TARGET_FILE:kpack::tool>" "-DFILE=$<TARGET_FILE:${target}>" "-DPROFILE=${arg_PROFILE}"
      "-DDEVICES=${devices}" "-DLIBRARIES=${files}" "-DCACHE=${CMAKE_BINARY_DIR}/kpack-cache" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    VERBATIM)
endfunction()

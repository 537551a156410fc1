# The compilers that ship beside the built-in one, for PTX that is too new for both it and the driver.
#
# This is the newest nvPTXCompiler of each major version of CUDA. A new toolkit needs no other change than here.
set(bundled_versions 13.5.79)

set(KPACK_BUNDLED_COMPILERS_FROM "${deps}/compilers" CACHE PATH
  "Has NVIDIA's wheel of each bundled compiler unpacked in a folder named VERSION-PROCESSOR, or gets it")

foreach(version IN LISTS bundled_versions)
  set(root "${KPACK_BUNDLED_COMPILERS_FROM}/${version}-${CMAKE_SYSTEM_PROCESSOR}")
  if(NOT EXISTS "${root}" AND NOT FETCHCONTENT_FULLY_DISCONNECTED)
    message(STATUS "Fetching NVIDIA's wheel of nvPTXCompiler ${version}")
    # A wheel is built in an environment that hides the system's own packages, and so pip.
    execute_process(COMMAND "${CMAKE_COMMAND}" -E env --unset=PYTHONPATH --unset=PYTHONNOUSERSITE
      python3 -m pip install --quiet --disable-pip-version-check --no-deps --only-binary=:all: --upgrade --target "${root}.new"
      --platform manylinux2014_${CMAKE_SYSTEM_PROCESSOR} --platform manylinux2010_${CMAKE_SYSTEM_PROCESSOR}
      "nvidia-nvptxcompiler==${version}" RESULT_VARIABLE failed)
    if(NOT failed)
      file(RENAME "${root}.new" "${root}")
    endif()
  endif()
  file(GLOB wheel "${root}/nvidia/cu*")
  if(NOT wheel)
    message(WARNING "nvPTXCompiler ${version} could not be fetched, so this build cannot compile the newest PTX by itself. "
      "Unpack the wheel nvidia-nvptxcompiler==${version} into ${root}, or set KPACK_WITH_BUNDLED_COMPILERS=OFF.")
    continue()
  endif()

  set(target kpack_compiler_${version})
  add_executable(${target} tools/compiler/main.cpp)
  target_include_directories(${target} SYSTEM PRIVATE "${wheel}/include")
  target_compile_definitions(${target} PRIVATE KPK_COMPILER_VERSION="${version}")
  target_compile_options(${target} PRIVATE -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all -s)
  target_link_libraries(${target} PRIVATE "${wheel}/lib/libnvptxcompiler_static.a" Threads::Threads ${CMAKE_DL_LIBS} m)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME compiler-${version} UNITY_BUILD OFF
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/libexec/kpack")
  add_dependencies(kpack ${target})
  if(KPACK_INSTALL)
    install(TARGETS ${target} RUNTIME DESTINATION libexec/kpack COMPONENT runtime)
    file(GLOB_RECURSE licence "${root}/*.dist-info/[Ll][Ii][Cc][Ee][Nn]*")
    install(FILES ${licence} DESTINATION share/doc/kpack/notices RENAME nvptxcompiler-${version}.txt COMPONENT runtime)
  endif()
endforeach()

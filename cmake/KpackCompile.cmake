# Compiles one source of a package with the flags that a CUDA target in the same folder would get, so that the kernels
# and the host code agree. A script that kpack_add_package has written sets the variables below, and includes this one.
#
#   TOOL, SOURCE, OUTPUT, ARCHS     from the command line, where the package's own flags follow "--"
#   language                        CUDA, or CXX in a project that has not enabled CUDA
#   flag_text                       CMAKE_<language>_FLAGS and those of the configuration
#   definitions, folders, options   the properties that the package's library has from its folder and dependencies
cmake_policy(VERSION 3.22)

separate_arguments(inherited NATIVE_COMMAND "${flag_text}")
list(REMOVE_DUPLICATES options)
foreach(option IN LISTS options)
  if(option MATCHES "^SHELL:(.*)")
    separate_arguments(option UNIX_COMMAND "${CMAKE_MATCH_1}")
  endif()
  list(APPEND inherited ${option})
endforeach()

if(language STREQUAL "CUDA")
  list(PREPEND inherited -forward-unknown-to-host-compiler)
else()
  # Of the C++ compiler's flags, nvcc can use only those for the preprocessor.
  string(REGEX REPLACE "(^|;)([-/][DUI]);" "\\1\\2" inherited "${inherited}")
  list(FILTER inherited INCLUDE REGEX "^[-/][DUI].")
  list(TRANSFORM inherited REPLACE "^/(.*)" "-\\1")
endif()
list(FILTER definitions EXCLUDE REGEX "^$")
list(FILTER folders EXCLUDE REGEX "^$")
list(TRANSFORM definitions PREPEND -D)
list(TRANSFORM folders PREPEND -I)

set(own "")
set(is_own OFF)
math(EXPR last "${CMAKE_ARGC} - 1")
foreach(index RANGE ${last})
  if(is_own)
    list(APPEND own "${CMAKE_ARGV${index}}")
  elseif(CMAKE_ARGV${index} STREQUAL "--")
    set(is_own ON)
  endif()
endforeach()

# The package's own flags come last, so that they win. But the first folder wins, so its own folders come first.
set(own_folders ${own})
list(FILTER own_folders INCLUDE REGEX "^-I.")
execute_process(COMMAND "${TOOL}" build --fatbin -o "${OUTPUT}" --arch "${ARCHS}" "${SOURCE}" --
  ${own_folders} ${definitions} ${folders} ${inherited} ${own} COMMAND_ERROR_IS_FATAL ANY)

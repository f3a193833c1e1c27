# cmake -DSOURCE=<file> -DCOMPILE=<command> -DCOMPILER=<GNU or Clang>-<version> -P expect_error.cmake
#
# The source must fail to compile, in under 25 lines of output. Its first lines say what else must hold:
#   // expect: TEXT      the first error holds TEXT
#   // clang: TEXT       or this, under clang
#   // note: TEXT        the output holds TEXT somewhere
#   // clang lines: N    another limit under clang, which spends three lines on each level of templates
#   // new g++ lines: N  and under g++ 14 and later, which do too

file(READ "${SOURCE}" text)
if(NOT text MATCHES "^// expect: ([^\n]+)")
  message(FATAL_ERROR "The first line of ${SOURCE} must be `// expect: <text of the first error>`.")
endif()
set(expected "${CMAKE_MATCH_1}")
set(limit 25)
if(COMPILER MATCHES "Clang")
  if(text MATCHES "\n// clang: ([^\n]+)")
    set(expected "${CMAKE_MATCH_1}")
  endif()
  if(text MATCHES "\n// clang lines: ([0-9]+)")
    set(limit "${CMAKE_MATCH_1}")
  endif()
elseif(COMPILER MATCHES "^GNU-([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 14)
  if(text MATCHES "\n// new g\\+\\+ lines: ([0-9]+)")
    set(limit "${CMAKE_MATCH_1}")
  endif()
endif()

set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILE} -fsyntax-only "${SOURCE}" RESULT_VARIABLE status ERROR_VARIABLE errors)
if(status EQUAL 0)
  message(FATAL_ERROR "It compiled, but should have failed with: ${expected}")
endif()

function(fail_because reason)
  message("${errors}")
  message(FATAL_ERROR "${reason}")
endfunction()

string(REGEX MATCH "error: [^\n]*" first "${errors}")
string(FIND "${first}" "${expected}" position)
if(position EQUAL -1)
  fail_because("The first error should have said: ${expected}")
endif()

if(text MATCHES "\n// note: ([^\n]+)")
  string(FIND "${errors}" "${CMAKE_MATCH_1}" position)
  if(position EQUAL -1)
    fail_because("The output should have said: ${CMAKE_MATCH_1}")
  endif()
endif()

string(REGEX REPLACE "[^\n]+" "" line_ends "${errors}")
string(LENGTH "${line_ends}" lines)
if(NOT lines LESS limit)
  fail_because("The output has ${lines} lines, expected under ${limit}.")
endif()

# cmake -DSOURCE=<file> -DCOMPILE=<command> -P expect_error.cmake

file(READ "${SOURCE}" text)
if(NOT text MATCHES "^// expect: ([^\n]+)")
  message(FATAL_ERROR "The first line of ${SOURCE} must be `// expect: <text of the first error>`.")
endif()
set(expected "${CMAKE_MATCH_1}")

set(ENV{LC_ALL} C)
execute_process(COMMAND ${COMPILE} -fsyntax-only "${SOURCE}" RESULT_VARIABLE status ERROR_VARIABLE errors)
if(status EQUAL 0)
  message(FATAL_ERROR "It compiled, but should have failed with: ${expected}")
endif()

string(REGEX MATCH "error: [^\n]*" first "${errors}")
string(FIND "${first}" "${expected}" position)
if(position EQUAL -1)
  message("${errors}")
  message(FATAL_ERROR "The first error should have said: ${expected}")
endif()

# How the project's own programs (tests, examples and benchmarks) are compiled. None of it reaches weft's users.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(WEFT_ARCH "native" CACHE STRING "The -march of the tests, examples and benchmarks, or portable")
set(WEFT_SANITIZE "" CACHE STRING "Their sanitizers: address, which brings undefined with it, or thread")

find_program(WEFT_CCACHE ccache)
if(WEFT_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these, ccache passes over sources that use a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros "${WEFT_CCACHE}")
endif()

add_library(weft_program INTERFACE)
target_link_libraries(weft_program INTERFACE weft::weft)
target_compile_options(weft_program INTERFACE -Wall -Wextra "$<$<BOOL:${WEFT_BUILD_TESTS}>:-Werror>")
if(WEFT_ARCH STREQUAL "portable")
  target_link_libraries(weft_program INTERFACE weft::portable)
else()
  target_compile_options(weft_program INTERFACE "-march=${WEFT_ARCH}")
endif()
if(WEFT_SANITIZE)
  string(REPLACE "address" "address,undefined" sanitizers "-fsanitize=${WEFT_SANITIZE}")
  target_compile_options(weft_program INTERFACE ${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  target_link_options(weft_program INTERFACE ${sanitizers})
endif()

# Sets `result` to the folders here that hold C++ sources, at any depth.
function(weft_source_folders result)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
  list(FILTER sources INCLUDE REGEX "/")
  list(TRANSFORM sources REPLACE "/.*" "")
  list(REMOVE_DUPLICATES sources)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

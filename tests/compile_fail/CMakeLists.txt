# Each source here must not compile, and must get a short error that says what to do: see expect_error.cmake.

# g++ 12 forgets a precompiled header's diagnostic pragmas, so the one in WEFT_FIELDS is repeated here.
set(compile "${CMAKE_CXX_COMPILER}" -std=c++20 -pthread -Wno-invalid-offsetof "-I${PROJECT_SOURCE_DIR}/include"
            "-I$<JOIN:$<TARGET_PROPERTY:Boost::headers,INTERFACE_INCLUDE_DIRECTORIES>,$<SEMICOLON>-I>")
set(prefix "${CMAKE_CURRENT_BINARY_DIR}/prefix.hpp")
file(CONFIGURE OUTPUT "${prefix}" CONTENT "#include <weft/weft.hpp>\n")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/include/*.hpp")
add_custom_command(OUTPUT "${prefix}.gch" COMMAND ${compile} -x c++-header "${prefix}" -o "${prefix}.gch"
                   DEPENDS ${headers} COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(test_compile_fail ALL DEPENDS "${prefix}.gch")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_test(NAME compile_fail/${name}
           COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${source}" "-DCOMPILE=${compile};-include;${prefix}"
                   "-DCOMPILER=${CMAKE_CXX_COMPILER_ID}-${CMAKE_CXX_COMPILER_VERSION}"
                   -P "${CMAKE_CURRENT_SOURCE_DIR}/expect_error.cmake")
  set_tests_properties(compile_fail/${name} PROPERTIES TIMEOUT 120 LABELS compile_fail)
endforeach()

# The program behind tools/soak. ctest does not run it: its cases are timed, or take too long.

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(soak EXCLUDE_FROM_ALL ${sources} ../compile/random_programs_test.cpp)
weft_compile_as_tests(soak)
target_link_libraries(soak PRIVATE catch_main)

# Each folder is one program and one ctest test. Its sources are joined into a few translation units, which share their
# template instantiations, so each file keeps its contents in a namespace of its own.

set(WEFT_TEST_BATCH 8 CACHE STRING "How many test sources make one translation unit")
set(WEFT_CATCH2_DIR "" CACHE PATH "A folder that holds catch2/catch.hpp, in place of an installed Catch2")
if(NOT WEFT_CATCH2_DIR)
  find_package(Catch2 REQUIRED)
elseif(NOT EXISTS "${WEFT_CATCH2_DIR}/catch2/catch.hpp")
  message(FATAL_ERROR "WEFT_CATCH2_DIR is '${WEFT_CATCH2_DIR}', expected a folder that holds catch2/catch.hpp.")
else()
  add_library(Catch2::Catch2 INTERFACE IMPORTED)
  target_include_directories(Catch2::Catch2 INTERFACE "${WEFT_CATCH2_DIR}")
endif()

if(Catch2_VERSION VERSION_GREATER_EQUAL 3)
  add_library(catch_main ALIAS Catch2::Catch2WithMain)
else()
  file(CONFIGURE OUTPUT catch_main.cpp CONTENT "#define CATCH_CONFIG_MAIN\n#include <catch2/catch.hpp>\n")
  add_library(catch_main STATIC "${CMAKE_CURRENT_BINARY_DIR}/catch_main.cpp")
  target_compile_features(catch_main PRIVATE cxx_std_20)
  target_link_libraries(catch_main PUBLIC Catch2::Catch2)
endif()

add_library(test_settings INTERFACE)
target_link_libraries(test_settings INTERFACE weft_program Catch2::Catch2 $<TARGET_NAME_IF_EXISTS:weft_dlpack>)
target_include_directories(test_settings INTERFACE . "${PROJECT_SOURCE_DIR}/examples")
target_compile_definitions(test_settings INTERFACE "WEFT_TEST_DATA=\"${CMAKE_CURRENT_SOURCE_DIR}/data\""
                                                   "WEFT_TEST_EXAMPLES=\"${PROJECT_BINARY_DIR}/examples\"")
target_compile_options(test_settings INTERFACE -O1)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # ccache needs the first. g++ 12 forgets a precompiled header's diagnostic pragmas, so the one in WEFT_FIELDS is
  # repeated here; the examples, which have no precompiled header, still check it.
  target_compile_options(test_settings INTERFACE -fpch-preprocess -Wno-invalid-offsetof)
endif()

# By default CMake marks a precompiled header as a system header, which would hide every warning in weft.
set(CMAKE_PCH_PROLOGUE "")
file(CONFIGURE OUTPUT precompiled.cpp CONTENT "")
add_library(test_headers OBJECT "${CMAKE_CURRENT_BINARY_DIR}/precompiled.cpp")
target_link_libraries(test_headers PRIVATE test_settings)
target_precompile_headers(test_headers PRIVATE support/catch.hpp <weft/weft.hpp>)
# Sources with or without line numbers can use a header that has them, but not the other way round.
target_compile_options(test_headers PRIVATE -g1)

function(weft_compile_as_tests target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${WEFT_TEST_BATCH})
  target_link_libraries(${target} PRIVATE test_settings)
  target_precompile_headers(${target} REUSE_FROM test_headers)
endfunction()

# For sources that go into several programs.
function(weft_test_objects target)
  add_library(${target} OBJECT ${ARGN})
  weft_compile_as_tests(${target})
endfunction()

file(GLOB rows CONFIGURE_DEPENDS ops/table/*_rows.cpp)
weft_test_objects(table_rows ${rows})
add_subdirectory(gpu)
add_subdirectory(distributed)
if(NOT WEFT_BUILD_TESTS)
  return()
endif()

weft_source_folders(folders)
list(REMOVE_ITEM folders compile_fail distributed fuzz gpu soak support)
foreach(folder IN LISTS folders)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(REMOVE_ITEM sources ${rows})
  add_executable(test_${folder} ${sources})
  weft_compile_as_tests(test_${folder})
  target_link_libraries(test_${folder} PRIVATE catch_main)
  add_test(NAME ${folder} COMMAND test_${folder})
  set_tests_properties(${folder} PROPERTIES TIMEOUT 600 LABELS ${folder})
endforeach()

target_link_libraries(test_ops PRIVATE table_rows)
target_link_libraries(test_compile PRIVATE table_rows)
target_compile_options(test_compile PRIVATE -g1) # graph breaks report line numbers
if(TARGET test_tensor)
  target_compile_options(test_tensor PRIVATE -g1) # anomaly detection reports line numbers
endif()
if(TARGET test_examples)
  set_target_properties(test_examples PROPERTIES EXCLUDE_FROM_ALL ON)
  target_link_libraries(test_examples PRIVATE example_common)
  add_dependencies(test_examples examples)
  file(GLOB extras CONFIGURE_DEPENDS examples/*.cmake)
  foreach(extra IN LISTS extras)
    include("${extra}")
  endforeach()
  if(TARGET unet_ranks)
    target_compile_definitions(test_examples PRIVATE "WEFT_TEST_LAUNCH=\"${PROJECT_SOURCE_DIR}/tools/launch\"")
  endif()
endif()

add_subdirectory(compile_fail)
add_subdirectory(soak)

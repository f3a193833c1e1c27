# The tests here, and the rows of the op table, are compiled once and linked twice: with the CUDA unit in its host form
# (tests "gpu" and "gpu_table"), and with weft::cuda ("cuda" and "cuda_table"), which are skipped without a GPU.

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
weft_test_objects(gpu_tests ${sources})
weft_test_objects(gpu_table_runner table/runner.cpp)

add_executable(with_gpu with_gpu.cpp)
target_link_libraries(with_gpu PRIVATE weft_program $<TARGET_NAME_IF_EXISTS:weft_cuda>)
add_custom_target(test_gpu_programs DEPENDS with_gpu)

function(weft_gpu_program name)
  add_executable(test_${name})
  target_link_libraries(test_${name} PRIVATE ${ARGN} catch_main)
  add_dependencies(test_gpu_programs test_${name})
endfunction()

if(TARGET weft_cuda)
  weft_gpu_program(cuda weft_cuda gpu_tests)
  weft_gpu_program(cuda_table weft_cuda table_rows gpu_table_runner)
endif()
foreach(name cuda cuda_table)
  add_test(NAME ${name} COMMAND with_gpu "${CMAKE_CURRENT_BINARY_DIR}/test_${name}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS "gpu;cuda" SKIP_RETURN_CODE 77)
endforeach()

if(NOT WEFT_BUILD_TESTS)
  return()
endif()

find_path(WEFT_THRUST_DIR thrust/version.h HINTS ${CUDAToolkit_INCLUDE_DIRS} /usr/local/cuda/include PATH_SUFFIXES cccl)
if(NOT WEFT_THRUST_DIR)
  message(FATAL_ERROR "The tests need Thrust's headers: Debian's libthrust-dev, or a CUDA toolkit. Or set WEFT_THRUST_DIR.")
endif()
add_library(host_platform INTERFACE)
target_include_directories(host_platform INTERFACE host "${PROJECT_SOURCE_DIR}/cuda")
target_include_directories(host_platform SYSTEM INTERFACE "${WEFT_THRUST_DIR}")

# The kernels are all in the unit, so it is compiled with the sanitizer even if nothing else is.
add_library(host_unit OBJECT host/unit.cpp)
target_link_libraries(host_unit PUBLIC weft_program host_platform)
target_compile_options(host_unit PRIVATE -O1 -g1)
if(NOT WEFT_SANITIZE)
  target_compile_options(host_unit PRIVATE -fsanitize=address)
  target_link_options(host_platform INTERFACE -fsanitize=address)
elseif(WEFT_SANITIZE STREQUAL "address")
  # Thrust binds references to null pointers, to pick a back end by their types. Using one would still be reported.
  target_compile_options(host_platform INTERFACE -fno-sanitize=null,object-size)
endif()

file(GLOB sources CONFIGURE_DEPENDS host/*_test.cpp)
weft_test_objects(host_tests ${sources})
target_link_libraries(host_tests PRIVATE host_platform)

weft_gpu_program(gpu host_unit gpu_tests host_tests)
weft_gpu_program(gpu_table host_unit table_rows gpu_table_runner)
foreach(name gpu gpu_table)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS gpu)
endforeach()
if(WEFT_SANITIZE)
  set_tests_properties(gpu_table PROPERTIES TIMEOUT 1800) # it can take ten minutes under ThreadSanitizer
endif()

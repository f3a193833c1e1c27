# The suite of groups is compiled once, and linked with each back end: threads ("distributed", with all the other tests
# here), MPI, NCCL on pretend GPUs, and NCCL itself, which is skipped without a GPU.

set(suite collectives_test.cpp faults_test.cpp group_test.cpp)
weft_test_objects(group_suite ${suite})
add_executable(test_nccl)
target_link_libraries(test_nccl PRIVATE group_suite catch_main $<TARGET_NAME_IF_EXISTS:weft_cuda>)
add_dependencies(test_nccl with_gpu)
add_dependencies(test_gpu_programs test_nccl)
add_test(NAME nccl COMMAND with_gpu $<TARGET_FILE:test_nccl>)
set_tests_properties(nccl PROPERTIES TIMEOUT 600 LABELS "distributed;cuda" SKIP_RETURN_CODE 77)
if(NOT WEFT_BUILD_TESTS)
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cpp)
list(FILTER sources EXCLUDE REGEX "^(host|mpirun)/")
list(REMOVE_ITEM sources ${suite})
add_executable(test_distributed ${sources})
weft_compile_as_tests(test_distributed)
target_link_libraries(test_distributed PRIVATE group_suite catch_main)
add_test(NAME distributed COMMAND test_distributed)

add_executable(test_nccl_host host/nccl_test.cpp)
weft_compile_as_tests(test_nccl_host)
target_link_libraries(test_nccl_host PRIVATE group_suite host_unit catch_main)
add_test(NAME nccl_host COMMAND test_nccl_host)
add_dependencies(test_distributed test_nccl test_nccl_host)

if(TARGET weft::mpi AND MPIEXEC_EXECUTABLE)
  execute_process(COMMAND "${MPIEXEC_EXECUTABLE}" --version OUTPUT_VARIABLE launcher ERROR_QUIET)
endif()
if(launcher MATCHES "Open MPI|OpenRTE")
  set(mpirun "${MPIEXEC_EXECUTABLE}" --allow-run-as-root --oversubscribe)
  file(CONFIGURE OUTPUT with_mpi.cpp CONTENT "#include <weft/distributed/group/mpi_transport.hpp>\n")
  add_executable(test_mpi "${CMAKE_CURRENT_BINARY_DIR}/with_mpi.cpp")
  target_link_libraries(test_mpi PRIVATE group_suite catch_main weft_program weft::mpi)
  # Catch2 3 would shuffle the tests, differently on each rank.
  add_test(NAME mpi COMMAND ${mpirun} -n 4 $<TARGET_FILE:test_mpi> --order decl)

  add_executable(mpirun_job mpirun/job.cpp)
  target_link_libraries(mpirun_job PRIVATE weft_program weft::mpi)
  add_test(NAME mpirun COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/mpirun/scenarios.sh" $<TARGET_FILE:mpirun_job> ${mpirun})
  add_dependencies(test_distributed test_mpi mpirun_job)
  # Open MPI leaks from plug-ins that it has unloaded by then, so no suppression can name them.
  set(sanitizer_options LSAN_OPTIONS=detect_leaks=0
                        "TSAN_OPTIONS=suppressions='${CMAKE_CURRENT_SOURCE_DIR}/mpirun/tsan.supp'")
  set_tests_properties(mpi mpirun PROPERTIES ENVIRONMENT "${sanitizer_options}")
else()
  foreach(name mpi mpirun)
    add_test(NAME ${name} COMMAND sh -c "echo 'This test needs Open MPI.' && exit 77")
  endforeach()
endif()
set_tests_properties(distributed nccl_host mpi mpirun PROPERTIES TIMEOUT 600 LABELS distributed SKIP_RETURN_CODE 77)

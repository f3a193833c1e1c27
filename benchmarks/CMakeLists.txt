# suites/<name>.cpp is weft's side of suites/<name>.py, which builds and runs it as bench_<name>.

file(GLOB sources CONFIGURE_DEPENDS suites/*.cpp)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(bench_${name} "${source}")
  target_compile_options(bench_${name} PRIVATE -O2)
  target_include_directories(bench_${name} PRIVATE "${PROJECT_SOURCE_DIR}/examples")
  target_link_libraries(bench_${name} PRIVATE weft_program $<TARGET_NAME_IF_EXISTS:weft_cuda>)
endforeach()

add_executable(limits limits.cpp)
target_compile_options(limits PRIVATE -O2)
target_link_libraries(limits PRIVATE weft_program)

# Without MPI these build, and say what they lack when they run.
target_link_libraries(bench_fsdp PRIVATE $<TARGET_NAME_IF_EXISTS:weft_mpi>)
target_link_libraries(bench_ddp PRIVATE $<TARGET_NAME_IF_EXISTS:weft_mpi>)

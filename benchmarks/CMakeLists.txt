# suites/<name>.cpp is weft's side of suites/<name>.py, which builds and runs it as bench_<name>.

file(GLOB sources CONFIGURE_DEPENDS suites/*.cpp)
list(FILTER sources EXCLUDE REGEX "_libtorch\\.cpp$") # the peer's side, which its suite compiles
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

# The op sweep times the rows that the tests check.
file(GLOB rows CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/ops/table/*_rows.cpp")
target_sources(bench_ops PRIVATE ${rows})
target_include_directories(bench_ops PRIVATE without_catch "${PROJECT_SOURCE_DIR}/tests")
target_compile_definitions(bench_ops PRIVATE WEFT_TABLE_DENSE_FLOATS_ONLY)
set_target_properties(bench_ops PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 7)

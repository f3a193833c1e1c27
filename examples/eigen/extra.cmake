target_link_libraries(eigen_parts PUBLIC Eigen3::Eigen)
# g++ 12 warns about its own AVX-512 intrinsics where Eigen inlines them.
target_compile_options(eigen_parts PUBLIC "$<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>")

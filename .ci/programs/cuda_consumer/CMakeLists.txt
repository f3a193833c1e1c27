# A user's project that knows nothing of nvcc. One program gets the installed CUDA unit, by way of a library of its own.
cmake_minimum_required(VERSION 3.21)
project(cuda_consumer LANGUAGES CXX)
find_package(weft 0.1 REQUIRED COMPONENTS cuda)

add_library(program OBJECT main.cpp)
target_link_libraries(program PUBLIC weft::weft)
add_library(middle INTERFACE)
target_link_libraries(middle INTERFACE weft::cuda)

add_executable(with_unit)
target_link_libraries(with_unit PRIVATE program middle)
add_executable(without_unit)
target_link_libraries(without_unit PRIVATE program)

# A project that ships one binary for every CPU, and keeps its model in a source of its own.
cmake_minimum_required(VERSION 3.21)
project(shipping LANGUAGES CXX)

find_package(weft REQUIRED COMPONENTS portable)

add_executable(shipped main.cpp classifier.cpp)
target_link_libraries(shipped PRIVATE weft::portable)

# One gradient from the prebuilt kernels, and one from kernels that are compiled in the usual way.
add_library(plain_gradient OBJECT ../link_part.cpp)
target_compile_definitions(plain_gradient PRIVATE GRADIENT=baseline_gradient)
target_link_libraries(plain_gradient PRIVATE weft::weft)
add_library(portable_gradient OBJECT ../link_part.cpp)
target_compile_definitions(portable_gradient PRIVATE GRADIENT=native_gradient)
target_link_libraries(portable_gradient PRIVATE weft::portable)
add_executable(agreement ../link_main.cpp)
target_link_libraries(agreement PRIVATE portable_gradient plain_gradient)

# A project that ships one binary for every CPU, and keeps its model in a source of its own.
cmake_minimum_required(VERSION 3.21)
project(shipping LANGUAGES CXX)

find_package(weft REQUIRED COMPONENTS portable)

add_library(classifier STATIC classifier.cpp)
target_link_libraries(classifier PUBLIC "$<BUILD_INTERFACE:weft::portable>" "$<INSTALL_INTERFACE:$<1:weft::portable>>")
install(TARGETS classifier EXPORT classifier)
install(EXPORT classifier DESTINATION share/classifier)

add_executable(shipped main.cpp)
target_link_libraries(shipped PRIVATE classifier)

# Two programs, since within one the linker would keep one copy of each op.
add_executable(portable_gradient gradient.cpp)
target_link_libraries(portable_gradient PRIVATE weft::portable)
add_executable(plain_gradient gradient.cpp)
target_link_libraries(plain_gradient PRIVATE weft::weft)

cmake_minimum_required(VERSION 3.21...3.31)
project(weft VERSION 0.1.0 DESCRIPTION "Tensors and autograd with the memory layout in the type" LANGUAGES CXX)

find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
include(GNUInstallDirs)

add_library(weft INTERFACE)
add_library(weft::weft ALIAS weft)
target_compile_features(weft INTERFACE cxx_std_20)
target_include_directories(weft INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                          "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(weft INTERFACE Threads::Threads Boost::headers)
include(tools/cmake/weft-mpi.cmake)

option(WEFT_INSTALL "Install the headers and the CMake package" ${PROJECT_IS_TOP_LEVEL})
if(WEFT_INSTALL)
  include(CMakePackageConfigHelpers)
  set(package_dir "${CMAKE_INSTALL_DATADIR}/cmake/weft")
  write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
  install(DIRECTORY include/weft TYPE INCLUDE)
  install(FILES tools/cmake/weft-mpi.cmake DESTINATION "${package_dir}")
  install(TARGETS weft EXPORT weft-targets)
  install(EXPORT weft-targets NAMESPACE weft:: DESTINATION "${package_dir}")
  install(FILES tools/cmake/weft-config.cmake "${PROJECT_BINARY_DIR}/weft-config-version.cmake"
          DESTINATION "${package_dir}")
  install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATADIR}/doc/weft")
endif()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# Each needs libraries that weft itself does not. tools/test, tools/run and tools/compare turn them on.
option(WEFT_BUILD_TESTS "Build the tests, and the examples that they run" OFF)
option(WEFT_BUILD_EXAMPLES "Build the examples" OFF)
option(WEFT_BUILD_BENCHMARKS "Build weft's side of the benchmarks" OFF)

include(tools/cmake/programs.cmake)
if(WEFT_BUILD_EXAMPLES OR WEFT_BUILD_TESTS)
  add_subdirectory(examples)
endif()
if(WEFT_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(WEFT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

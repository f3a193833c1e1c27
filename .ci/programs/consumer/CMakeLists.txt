# A user's project, which takes weft from WEFT_SOURCE if that is set, and else from where it is installed.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(WEFT_SOURCE)
  add_subdirectory("${WEFT_SOURCE}" weft)
  get_directory_property(targets DIRECTORY "${WEFT_SOURCE}" BUILDSYSTEM_TARGETS)
  get_directory_property(folders DIRECTORY "${WEFT_SOURCE}" SUBDIRECTORIES)
  if(folders OR NOT targets MATCHES "^weft(;weft_mpi)?$")
    message(FATAL_ERROR "As a subproject weft should add only its libraries, but added: ${targets} ${folders}")
  endif()
else()
  find_package(weft 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE weft::weft)

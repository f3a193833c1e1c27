# A user's project, which takes weft from the folder WEFT_SOURCE, from the repository WEFT_URL, or else from where it is
# installed. It has no version of its own and strict warnings.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)
enable_testing()

# Sets `result` to NAME=VALUE for each of CMake's own settings.
function(list_settings result)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(CMAKE_|CPACK_|BUILD_)")
  list(FILTER names EXCLUDE REGEX "_DEPRECATED$") # CMake 4 warns when these are read
  list(REMOVE_DUPLICATES names)
  foreach(name IN LISTS names)
    list(APPEND settings "${name}=${${name}}")
  endforeach()
  set(${result} "${settings}" PARENT_SCOPE)
endfunction()

include(FetchContent)
find_package(Threads REQUIRED) # leaves its findings in CMAKE_ variables, whoever calls it
list_settings(before)
if(WEFT_SOURCE)
  add_subdirectory("${WEFT_SOURCE}" weft)
elseif(WEFT_URL)
  FetchContent_Declare(weft GIT_REPOSITORY "${WEFT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(weft)
else()
  find_package(weft 0.1 REQUIRED)
endif()

if(WEFT_SOURCE OR WEFT_URL)
  list_settings(changed)
  list(REMOVE_ITEM changed ${before})
  list(FILTER changed EXCLUDE REGEX "^CMAKE_MATCH_")
  if(changed)
    message(FATAL_ERROR "As a subproject weft should leave its parent's settings alone, but set: ${changed}")
  endif()

  get_directory_property(folders DIRECTORY "${weft_SOURCE_DIR}" SUBDIRECTORIES)
  get_directory_property(tests DIRECTORY "${weft_SOURCE_DIR}" TESTS)
  get_directory_property(targets DIRECTORY "${weft_SOURCE_DIR}" BUILDSYSTEM_TARGETS)
  list(FILTER targets EXCLUDE REGEX "^weft(_mpi|_dlpack)?$")
  list(REMOVE_ITEM folders "${weft_SOURCE_DIR}/portable")
  if(folders OR tests OR targets)
    message(FATAL_ERROR "As a subproject weft should add only its libraries, but added: ${targets} ${folders} ${tests}")
  endif()
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE weft::weft)
target_compile_options(consumer PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror)

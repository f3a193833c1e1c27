# Each folder with a main.cpp is a program of that name. common/ is the library that they share. Where MPI is
# installed, a ranks/main.cpp makes <name>_ranks of the same sources. An extra.cmake adds what only that example needs.

find_package(CLI11 REQUIRED)
find_package(ZLIB REQUIRED)
find_path(WEFT_STB_DIR stb_image_write.h PATH_SUFFIXES stb REQUIRED)
add_compile_options(-O2 -g1) # the profiler reports line numbers

file(GLOB sources CONFIGURE_DEPENDS common/*.cpp)
add_library(example_common STATIC ${sources})
set_target_properties(example_common PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(example_common PUBLIC .)
target_include_directories(example_common SYSTEM PRIVATE "${WEFT_STB_DIR}")
target_link_libraries(example_common PUBLIC weft_program CLI11::CLI11 ZLIB::ZLIB)

file(GLOB mains CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */main.cpp)

# hub/ fetches published models. Without the libraries that it and its users need, the other examples still build.
find_package(CURL QUIET)
find_package(nlohmann_json QUIET)
find_path(WEFT_UTF8PROC_DIR utf8proc.h)
find_library(WEFT_UTF8PROC utf8proc)
if(CURL_FOUND AND nlohmann_json_FOUND AND WEFT_UTF8PROC_DIR AND WEFT_UTF8PROC)
  file(GLOB sources CONFIGURE_DEPENDS hub/*.cpp)
  add_library(example_hub STATIC ${sources})
  set_target_properties(example_hub PROPERTIES UNITY_BUILD ON)
  target_include_directories(example_hub SYSTEM PUBLIC "${WEFT_UTF8PROC_DIR}")
  target_link_libraries(example_hub PUBLIC example_common nlohmann_json::nlohmann_json "${WEFT_UTF8PROC}"
                                    PRIVATE CURL::libcurl)
else()
  foreach(name bert moco)
    list(REMOVE_ITEM mains ${name}/main.cpp)
    add_custom_target(${name} COMMAND "${CMAKE_COMMAND}" -E echo "${name} needs libcurl, nlohmann-json and utf8proc."
                              COMMAND "${CMAKE_COMMAND}" -E false)
    add_custom_target(${name}_ranks DEPENDS ${name})
  endforeach()
endif()

find_package(Eigen3 QUIET NO_MODULE)
if(NOT TARGET Eigen3::Eigen)
  list(REMOVE_ITEM mains eigen/main.cpp)
  add_custom_target(eigen COMMAND "${CMAKE_COMMAND}" -E echo "eigen needs Eigen 3." COMMAND "${CMAKE_COMMAND}" -E false)
endif()

add_custom_target(examples)
foreach(main IN LISTS mains)
  cmake_path(GET main PARENT_PATH name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name}_parts OBJECT ${sources})
  target_link_libraries(${name}_parts PUBLIC example_common $<TARGET_NAME_IF_EXISTS:weft_cuda>)
  add_executable(${name} ${main})
  target_link_libraries(${name} PRIVATE ${name}_parts)
  add_dependencies(examples ${name})
  if(TARGET weft::mpi AND EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/${name}/ranks/main.cpp")
    file(GLOB sources CONFIGURE_DEPENDS ${name}/ranks/*.cpp)
    add_executable(${name}_ranks ${sources})
    target_link_libraries(${name}_ranks PRIVATE ${name}_parts weft::mpi)
    add_dependencies(examples ${name}_ranks)
  endif()
  # CLI11 is slow to optimise, and runs only once.
  set_source_files_properties(${name}/options.cpp PROPERTIES COMPILE_OPTIONS -O0)
  include("${CMAKE_CURRENT_SOURCE_DIR}/${name}/extra.cmake" OPTIONAL)
endforeach()

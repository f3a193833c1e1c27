# What weft needs of the project that uses it. Its own build and its installed package both ask here.

# Makes Boost::headers, unless the project has it already. Sets `problem` to what went wrong, or to nothing.
function(weft_find_hana problem)
  set(${problem} "" PARENT_SCOPE)
  if(WEFT_HANA_DIR AND NOT EXISTS "${WEFT_HANA_DIR}/boost/hana.hpp")
    set(${problem} "WEFT_HANA_DIR is '${WEFT_HANA_DIR}', expected a folder that holds boost/hana.hpp." PARENT_SCOPE)
    return()
  endif()

  # FindBoost is gone from CMake 3.30 on, so its variables are read here.
  set(roots ${Boost_ROOT} $ENV{Boost_ROOT} ${BOOST_ROOT} $ENV{BOOST_ROOT} ${BOOSTROOT} $ENV{BOOSTROOT})
  if(NOT TARGET Boost::headers AND NOT WEFT_HANA_DIR AND NOT Boost_NO_BOOST_CMAKE)
    find_package(Boost 1.74 CONFIG QUIET HINTS ${roots})
  endif()
  if(TARGET Boost::headers)
    return()
  endif()

  # A Boost that was only unpacked has headers and no CMake package.
  find_path(weft_boost_folder boost/hana.hpp NO_CACHE PATH_SUFFIXES include
            HINTS ${Boost_INCLUDE_DIR} ${BOOST_INCLUDEDIR} $ENV{BOOST_INCLUDEDIR} ${roots})
  if(WEFT_HANA_DIR)
    set(weft_boost_folder "${WEFT_HANA_DIR}")
  elseif(NOT weft_boost_folder)
    string(CONCAT text "weft needs the headers of Boost 1.74 or later, and found none. Install them (Debian calls them "
                       "libboost-dev), or set WEFT_HANA_DIR to a folder that holds boost/hana.hpp.")
    set(${problem} "${text}" PARENT_SCOPE)
    return()
  endif()
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE "${weft_boost_folder}")
endfunction()

# The kernels are compiled with the project's flags, which are not weft's to set.
function(weft_mention_missing_optimisation)
  get_property(has_configurations GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  get_directory_property(options COMPILE_OPTIONS)
  if(NOT has_configurations AND NOT CMAKE_BUILD_TYPE AND NOT "${CMAKE_CXX_FLAGS};${options}" MATCHES "(^|[ ;:])-O")
    message(STATUS "weft: no build type is set, and unoptimised kernels are slow. Give -DCMAKE_BUILD_TYPE=Release.")
  endif()
endfunction()

# weft::mpi, wherever MPI is installed. There is nothing to build, so weft's own build and its installed package both
# make the target here. CMAKE_DISABLE_FIND_PACKAGE_MPI turns the search off.

if(TARGET weft::mpi)
  return()
endif()
find_package(MPI 3.0 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  return()
endif()

if(TARGET weft)
  # An imported target would be hidden from a project that adds weft as a subdirectory.
  add_library(weft_mpi INTERFACE)
  add_library(weft::mpi ALIAS weft_mpi)
  set(weft_mpi_target weft_mpi)
else()
  add_library(weft::mpi INTERFACE IMPORTED)
  set(weft_mpi_target weft::mpi)
endif()
target_link_libraries(${weft_mpi_target} INTERFACE weft::weft MPI::MPI_CXX)
target_compile_definitions(${weft_mpi_target} INTERFACE WEFT_MPI)

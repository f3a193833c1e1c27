# weft::dlpack, wherever DLPack's one header is installed. As with weft::mpi, weft's own build and its installed package
# both make the target here.

if(TARGET weft::dlpack)
  return()
endif()
if(NOT TARGET dlpack::dlpack) # a project that has its own copy keeps to that
  find_path(WEFT_DLPACK_DIR dlpack/dlpack.h DOC "A folder that holds dlpack/dlpack.h")
  if(NOT WEFT_DLPACK_DIR)
    return()
  endif()
endif()

if(TARGET weft)
  # An imported target would be hidden from a project that adds weft as a subdirectory.
  add_library(weft_dlpack INTERFACE)
  add_library(weft::dlpack ALIAS weft_dlpack)
  set(weft_dlpack_target weft_dlpack)
else()
  add_library(weft::dlpack INTERFACE IMPORTED)
  set(weft_dlpack_target weft::dlpack)
endif()
target_link_libraries(${weft_dlpack_target} INTERFACE weft::weft)
target_compile_definitions(${weft_dlpack_target} INTERFACE WEFT_DLPACK)
if(TARGET dlpack::dlpack)
  target_link_libraries(${weft_dlpack_target} INTERFACE dlpack::dlpack)
else()
  target_include_directories(${weft_dlpack_target} SYSTEM INTERFACE "${WEFT_DLPACK_DIR}")
endif()

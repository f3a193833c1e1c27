# weft::cuda_libraries: what the CUDA unit calls. Its build and its installed package both find them here.
# cuDNN and NCCL may be in the toolkit, in the system's folders, or under CMAKE_PREFIX_PATH.

if(TARGET weft::cuda_libraries)
  return()
endif()
find_package(CUDAToolkit 12 REQUIRED)
add_library(weft::cuda_libraries INTERFACE IMPORTED)
target_link_libraries(weft::cuda_libraries INTERFACE CUDA::cudart_static CUDA::cublas)

# NVIDIA's Python packages have only the names with a version.
function(weft_find_cuda_library name version)
  string(TOUPPER "WEFT_${name}" variable)
  find_path(${variable}_INCLUDE_DIR ${name}.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
  find_library(${variable}_LIBRARY NAMES ${name} lib${name}.so.${version} HINTS "${CUDAToolkit_LIBRARY_DIR}" REQUIRED)
  target_include_directories(weft::cuda_libraries INTERFACE "${${variable}_INCLUDE_DIR}")
  target_link_libraries(weft::cuda_libraries INTERFACE "${${variable}_LIBRARY}")
endfunction()
weft_find_cuda_library(cudnn 9)
weft_find_cuda_library(nccl 2)

# weft::cuda: the one CUDA translation unit, as a static library that programs from any C++ compiler link.

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90) # and PTX for 90, which later GPUs compile as they load it
endif()
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "WEFT_CUDA needs the CUDA toolkit. Put nvcc on the PATH, or set CUDACXX to it.")
endif()
enable_language(CUDA)
include("${PROJECT_SOURCE_DIR}/tools/cmake/weft-cuda-libraries.cmake")

add_library(weft_cuda STATIC weft_cuda.cu)
add_library(weft::cuda ALIAS weft_cuda)
set_target_properties(weft_cuda PROPERTIES EXPORT_NAME cuda POSITION_INDEPENDENT_CODE ON CUDA_RUNTIME_LIBRARY None)
target_include_directories(weft_cuda PRIVATE . device)
# CMake before 3.25.2 does not know that nvcc has C++20.
target_compile_options(weft_cuda PRIVATE -std=c++20 -O2 --expt-relaxed-constexpr --extended-lambda --threads=0)
target_link_libraries(weft_cuda PUBLIC weft::weft PRIVATE weft::cuda_libraries)
# The unit installs itself before main. Without this, the linker would see no reason to take it from the archive.
target_link_options(weft_cuda INTERFACE "LINKER:--undefined=weft_cuda_unit")

if(WEFT_INSTALL)
  install(TARGETS weft_cuda EXPORT weft-cuda-targets)
  install(EXPORT weft-cuda-targets NAMESPACE weft:: DESTINATION "${package_dir}")
  install(FILES "${PROJECT_SOURCE_DIR}/tools/cmake/weft-cuda-libraries.cmake" DESTINATION "${package_dir}")
endif()

# weft::portable. It is compiled in the project that links it, and only then, so the installed package has this folder.

set(WEFT_PORTABLE_SETS "avx2;avx512;avx512_bf16" CACHE STRING "The x86-64 kernels of weft::portable, beside the baseline")
set(WEFT_PORTABLE_OPTIONS -O2 CACHE STRING "How the kernels of weft::portable are optimised, whatever the build type")

# The objects' symbols are rewritten, so they must hold machine code.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD OFF)
# -w, because the warnings that a project asks for are meant for its own sources.
set(kernel_options ${WEFT_PORTABLE_OPTIONS} -w -fno-lto -ffunction-sections -fdata-sections)

add_library(weft_portable STATIC choose.cpp)
add_library(weft::portable ALIAS weft_portable)
target_link_libraries(weft_portable PUBLIC weft::weft)
target_compile_options(weft_portable PRIVATE ${kernel_options})
target_compile_definitions(weft_portable INTERFACE WEFT_PORTABLE PRIVATE WEFT_NO_CPU_CHECK)
if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  target_link_options(weft_portable INTERFACE LINKER:--gc-sections)
endif()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$" OR NOT CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
  # There is one set, so nothing to choose.
  target_sources(weft_portable PRIVATE kernels.cpp)
  return()
endif()

set(flags_of_baseline -march=x86-64)
set(flags_of_avx2 -march=x86-64-v3)
set(flags_of_avx512 -march=x86-64-v4 -mprefer-vector-width=512)
set(flags_of_avx512_bf16 ${flags_of_avx512} -mavx512bf16 -DWEFT_BUILDS_ONLY_BF16)

set(sets baseline ${WEFT_PORTABLE_SETS})
list(REMOVE_DUPLICATES sets)
if("avx512_bf16" IN_LIST sets AND NOT "avx512" IN_LIST sets)
  message(FATAL_ERROR "WEFT_PORTABLE_SETS has avx512_bf16, which needs avx512 beside it.")
endif()
set(objects "")
foreach(set IN LISTS sets)
  if(NOT DEFINED flags_of_${set})
    message(FATAL_ERROR "WEFT_PORTABLE_SETS has '${set}', expected avx2, avx512 or avx512_bf16.")
  endif()
  add_library(weft_portable_${set} OBJECT kernels.cpp)
  target_link_libraries(weft_portable_${set} PRIVATE weft::weft)
  target_compile_options(weft_portable_${set} PRIVATE ${kernel_options} ${flags_of_${set}})
  add_custom_command(OUTPUT ${set}.o
                     COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJCOPY=${CMAKE_OBJCOPY}" -DSET=${set}
                             "-DINPUT=$<TARGET_OBJECTS:weft_portable_${set}>" -DOUTPUT=${set}.o
                             -P "${CMAKE_CURRENT_SOURCE_DIR}/separate.cmake"
                     DEPENDS weft_portable_${set} "$<TARGET_OBJECTS:weft_portable_${set}>" separate.cmake VERBATIM)
  list(APPEND objects "${CMAKE_CURRENT_BINARY_DIR}/${set}.o")
endforeach()

add_library(weft_portable_names OBJECT names.cpp)
target_link_libraries(weft_portable_names PRIVATE weft::weft)
target_compile_options(weft_portable_names PRIVATE -O0 -w -fno-lto)
list(JOIN sets "," set_list)
add_custom_command(OUTPUT jumps.cpp
                   COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" -DSETS=${set_list} -DFOLDER=.
                           "-DNAMES=$<TARGET_OBJECTS:weft_portable_names>" -DOUTPUT=jumps.cpp
                           -P "${CMAKE_CURRENT_SOURCE_DIR}/dispatch.cmake"
                   DEPENDS weft_portable_names "$<TARGET_OBJECTS:weft_portable_names>" ${objects} dispatch.cmake VERBATIM)
target_sources(weft_portable PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/jumps.cpp" ${objects})

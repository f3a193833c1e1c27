# cmake -DNM=... -DSETS=<oldest,...> -DFOLDER=<of their objects> -DNAMES=<names.cpp's object> -DOUTPUT=<source> -P dispatch.cmake
#
# Defines each prebuilt kernel as a jump, through a table, to its copy in the chosen set. It is assembly because a jump
# need not know the arguments. Each kernel has its own sections, so that the linker drops those that are not used.
cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND "${NM}" --undefined-only "${NAMES}" OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "_ZN4weft[^\n]+" kernels "${table}")
string(REPLACE "," ";" sets "${SETS}")
foreach(set IN LISTS sets)
  file(STRINGS "${FOLDER}/${set}.o.names" renames)
  foreach(rename IN LISTS renames)
    string(REGEX REPLACE ".* " "" copy "${rename}")
    set(has_${copy} TRUE)
  endforeach()
endforeach()

set(jumps "")
foreach(kernel IN LISTS kernels)
  string(APPEND jumps "weft_jump ${kernel}")
  # A set that lacks a kernel, or that was left out, takes the last one's.
  foreach(set baseline avx2 avx512 avx512_bf16)
    if(set STREQUAL "baseline" OR has_${kernel}.${set})
      set(copy ${kernel}.${set})
    endif()
    string(APPEND jumps ", ${copy}")
  endforeach()
  string(APPEND jumps "\n")
endforeach()

file(CONFIGURE OUTPUT "${OUTPUT}" @ONLY CONTENT [[
asm(R"(
.macro weft_jump kernel, copies:vararg
.pushsection .text.\kernel, "ax"
.globl \kernel
.type \kernel, %function
\kernel:
  endbr64
  movl weft_chosen_kernels(%rip), %r10d
  leaq 1f(%rip), %r11
  jmp *(%r11, %r10, 8)
.size \kernel, . - \kernel
.section .data.rel.ro.\kernel, "aw"
.balign 8
1: .quad \copies
.popsection
.endm
@jumps@)");
]])
file(TOUCH "${OUTPUT}")

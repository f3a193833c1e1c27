# cmake -DNM=... -DOBJCOPY=... -DSET=<name> -DINPUT=<object> -DOUTPUT=<object> -P separate.cmake
#
# Gives one set of kernels its own names, by adding ".<SET>". That goes for every inline function in it, std::min
# included: the linker keeps one copy of each name, and a copy with newer instructions must not serve older code.
# Variables keep their names, so that all sets and the program share one allocator and one thread pool.
cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND "${NM}" --defined-only --format=sysv "${INPUT}" OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
if(table MATCHES "\n_GLOBAL__sub_I")
  message(FATAL_ERROR "The ${SET} kernels have an initialiser, which would run on CPUs that are too old for it.")
endif()

# A row is name|value|class|type|size|line|section. Class n, or with LLVM r, names a group of constructors.
string(REGEX MATCHALL "\n_Z[^ |]+ *\\|[^|]*\\| *[TWVunr] *\\|[^\n]*" rows "${table}")
list(FILTER rows EXCLUDE REGEX "^\n_ZT[IS]|\\|\\.t?bss[^|]*$|\\|\\.t?data(\\.rel|\\.rel\\.local)?\\._Z[^|]*$")
list(TRANSFORM rows REPLACE "\n([^ |]+).*" "\\1 \\1.${SET}\n")
list(REMOVE_DUPLICATES rows)
list(JOIN rows "" renames)
file(WRITE "${OUTPUT}.names" "${renames}")
execute_process(COMMAND "${OBJCOPY}" "--redefine-syms=${OUTPUT}.names" "${INPUT}" "${OUTPUT}" COMMAND_ERROR_IS_FATAL ANY)

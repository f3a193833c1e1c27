find_package(nlohmann_json REQUIRED)
find_path(WEFT_UTF8PROC_DIR utf8proc.h REQUIRED)
find_library(WEFT_UTF8PROC utf8proc REQUIRED)
target_include_directories(bert_parts SYSTEM PRIVATE "${WEFT_UTF8PROC_DIR}")
target_link_libraries(bert_parts PUBLIC example_hub nlohmann_json::nlohmann_json "${WEFT_UTF8PROC}")
# The JSON library is slow to optimise, and reads only a few settings.
set_source_files_properties(bert/pretrained.cpp PROPERTIES COMPILE_OPTIONS -O0)

target_link_libraries(bert_parts PUBLIC example_hub)
# The JSON library is slow to optimise, and reads only a few settings.
set_source_files_properties(bert/pretrained.cpp PROPERTIES COMPILE_OPTIONS -O0)

# The text reader is BERT's. As one translation unit, training and classifying share one compiled ResNet.
target_sources(moco_parts PRIVATE bert/text_file.cpp)
set_target_properties(moco_parts PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(moco/published.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(moco_parts PUBLIC example_hub)

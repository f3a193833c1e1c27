# The data is the U-Net's. As one translation unit, training and classifying share one compiled ResNet.
find_package(nlohmann_json REQUIRED)
target_sources(moco_parts PRIVATE unet/data.cpp unet/shapes.cpp)
set_target_properties(moco_parts PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
set_source_files_properties(moco/published.cpp PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(moco_parts PUBLIC example_hub nlohmann_json::nlohmann_json)

target_sources(test_examples PRIVATE ../examples/unet/image_folder.cpp)

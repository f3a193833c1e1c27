target_sources(test_examples PRIVATE ../examples/models/agreement.cpp ../examples/models/breaks.cpp)

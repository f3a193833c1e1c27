# Most of the time goes on the library's kernels, which the sources of a group share.
set_target_properties(models_parts PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
set_source_files_properties(models/unet.cpp models/moco.cpp PROPERTIES UNITY_GROUP images)
set_source_files_properties(models/bert.cpp models/lstm.cpp models/transformer.cpp models/trial.cpp models/table.cpp
                            PROPERTIES UNITY_GROUP sequences)
if(WEFT_BUILD_TESTS) # they read neither its times nor its line numbers
  target_compile_options(models_parts PRIVATE -O1 -g0)
endif()

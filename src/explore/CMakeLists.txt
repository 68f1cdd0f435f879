heddle_stage(explore heddle_decode heddle_engine)
# Its files are small beside the headers that they share.
set_target_properties(heddle_explore PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 6)

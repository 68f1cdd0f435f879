heddle_stage(device heddle_check heddle_decode heddle_engine heddle_explore heddle_ptx heddle_session Threads::Threads)
target_include_directories(heddle_device SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})

heddle_stage(ptx heddle_support zstd lz4)

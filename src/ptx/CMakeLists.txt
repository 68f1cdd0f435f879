heddle_stage(ptx heddle_support elf lz4 zstd)

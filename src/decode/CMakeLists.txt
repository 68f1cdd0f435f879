heddle_stage(decode heddle_isa)

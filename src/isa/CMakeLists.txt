heddle_stage(isa heddle_engine)

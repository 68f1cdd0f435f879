heddle_stage(advice heddle_engine)

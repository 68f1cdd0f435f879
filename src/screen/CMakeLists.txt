heddle_stage(screen heddle_engine)

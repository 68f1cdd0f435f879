heddle_stage(check heddle_screen heddle_engine)

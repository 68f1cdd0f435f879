heddle_stage(support fmt::fmt)

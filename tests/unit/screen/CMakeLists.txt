heddle_unit_tests(screen heddle_testing)
target_compile_options(screen_tests PRIVATE -O1)

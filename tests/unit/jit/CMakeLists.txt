heddle_unit_tests(jit heddle_testing)

# The other suites' kernels are too small to be compiled unless that is forced.
foreach(suite engine check)
  add_test(NAME unit.${suite}.compiled COMMAND ${suite}_tests)
  set_tests_properties(unit.${suite}.compiled PROPERTIES ENVIRONMENT HEDDLE_TEST_JIT=always)
endforeach()

# The readers are compiled a second time, with sanitizers, and only when these tests run.
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
get_target_property(reader_sources heddle_ptx SOURCES)
get_target_property(reader_libraries heddle_ptx LINK_LIBRARIES)
add_library(fuzzed_readers STATIC EXCLUDE_FROM_ALL ${reader_sources})
heddle_batch(fuzzed_readers)
target_link_libraries(fuzzed_readers PUBLIC ${reader_libraries})
target_compile_options(fuzzed_readers PUBLIC -O0 -gline-tables-only ${sanitizers})
target_link_options(fuzzed_readers PUBLIC ${sanitizers})

add_test(NAME fuzz.build COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target ptx_fuzzer image_fuzzer
                                 witness_fuzzer)
set_tests_properties(fuzz.build PROPERTIES FIXTURES_SETUP fuzzers RUN_SERIAL ON)

# heddle_fuzzer(NAME SEEDS): NAME_fuzzer.cpp, and a short run that starts from the folder SEEDS.
function(heddle_fuzzer name seeds)
  add_executable(${name}_fuzzer EXCLUDE_FROM_ALL ${name}_fuzzer.cpp)
  target_link_libraries(${name}_fuzzer PRIVATE fuzzed_readers)
  set_target_properties(${name}_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  set(corpus ${CMAKE_CURRENT_BINARY_DIR}/${name}_corpus)
  file(MAKE_DIRECTORY ${corpus})
  add_test(NAME fuzz.${name} COMMAND ${name}_fuzzer -seed=1 -max_total_time=4 -rss_limit_mb=4096 ${corpus} ${seeds})
  set_tests_properties(fuzz.${name} PROPERTIES FIXTURES_REQUIRED fuzzers)
endfunction()

heddle_fuzzer(ptx ${CMAKE_CURRENT_SOURCE_DIR}/seeds)
heddle_fuzzer(image ${PROJECT_BINARY_DIR}/tests/unit/ptx/images)
add_dependencies(image_fuzzer ptx_tests)

heddle_fuzzer(witness ${CMAKE_CURRENT_SOURCE_DIR}/witnesses)
set(witness_readers cli/witness.cpp report/document.cpp session/json.cpp)
list(TRANSFORM witness_readers PREPEND ${PROJECT_SOURCE_DIR}/src/)
target_sources(witness_fuzzer PRIVATE ${witness_readers})
target_link_libraries(witness_fuzzer PRIVATE heddle_cli)
# The libraries hold these three again, without sanitizers. The linker takes the first definition.
target_link_options(witness_fuzzer PRIVATE LINKER:--allow-multiple-definition)

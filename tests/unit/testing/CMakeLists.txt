add_library(heddle_testing STATIC test_device.cpp)
target_include_directories(heddle_testing PUBLIC ${PROJECT_SOURCE_DIR}/tests/unit)
target_link_libraries(heddle_testing PUBLIC heddle_check heddle_decode)
# Tests load it at run time, and it holds a copy of every instruction.
add_dependencies(heddle_testing heddle_compiler)

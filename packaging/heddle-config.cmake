# find_package(heddle) provides:
#
#   heddle::heddle     the command line
#   heddle::headers    <heddle/sync.cuh>
#   heddle_instrument(TARGET...)
#       Builds the targets with PTX, line info and the shared runtime. Their device code is otherwise unchanged.
#   heddle_add_test(NAME name COMMAND program [argument...]
#                   [MODE check|run|explore] [OPTIONS option...] [WORKING_DIRECTORY folder])
#       A test that runs the program under heddle. If the program is a target, it is instrumented.
cmake_policy(VERSION 3.20...3.25)

if(NOT TARGET heddle::heddle)
  get_filename_component(_heddle_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_executable(heddle::heddle IMPORTED)
  set_target_properties(heddle::heddle PROPERTIES IMPORTED_LOCATION "${_heddle_prefix}/bin/heddle")
  add_library(heddle::headers INTERFACE IMPORTED)
  set_target_properties(heddle::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${_heddle_prefix}/include")
  unset(_heddle_prefix)
endif()

function(heddle_instrument)
  foreach(target IN LISTS ARGN)
    set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
    target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CUDA,NVIDIA>:-lineinfo>"
                                             "$<$<COMPILE_LANGUAGE:CUDA,CXX>:-g>")
    get_target_property(architectures ${target} CUDA_ARCHITECTURES)
    if(architectures)
      # "90-real" means machine code alone; "90" adds the PTX that it was made from.
      list(TRANSFORM architectures REPLACE "-real$" "")
      set_target_properties(${target} PROPERTIES CUDA_ARCHITECTURES "${architectures}")
    endif()
  endforeach()
endfunction()

function(heddle_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 test "" "NAME;MODE;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  if(NOT DEFINED test_NAME OR NOT DEFINED test_COMMAND OR DEFINED test_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: heddle_add_test(NAME name COMMAND program [argument...] "
                        "[MODE check|run|explore] [OPTIONS option...] [WORKING_DIRECTORY folder])")
  endif()
  if(NOT DEFINED test_MODE)
    set(test_MODE check)
  endif()
  if(NOT DEFINED test_WORKING_DIRECTORY)
    set(test_WORKING_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
  endif()
  # The build folder may lie outside the project, where heddle would not find this.
  if(EXISTS "${PROJECT_SOURCE_DIR}/heddle.toml" AND NOT test_MODE STREQUAL "explore")
    list(PREPEND test_OPTIONS --config "${PROJECT_SOURCE_DIR}/heddle.toml")
  endif()
  list(POP_FRONT test_COMMAND program)
  if(TARGET "${program}")
    get_target_property(imported ${program} IMPORTED)
    if(NOT imported)
      heddle_instrument(${program})
    endif()
    set(program "$<TARGET_FILE:${program}>")
  endif()
  add_test(NAME "${test_NAME}" COMMAND heddle::heddle ${test_MODE} ${test_OPTIONS} "${program}" ${test_COMMAND}
           WORKING_DIRECTORY "${test_WORKING_DIRECTORY}")
  set_tests_properties("${test_NAME}" PROPERTIES LABELS heddle)
endfunction()

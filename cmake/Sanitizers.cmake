# The presets `asan` and `tsan`. A target with the property UNSANITIZED is built as in any other build.
set(HEDDLE_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
if(NOT HEDDLE_SANITIZE)
  return()
endif()

# heddle's library is loaded into programs that were built without the sanitizer, so its runtime must be shared too.
string(SUBSTRING ${HEDDLE_SANITIZE} 0 1 initial)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.${initial}san-${CMAKE_SYSTEM_PROCESSOR}.so
                OUTPUT_VARIABLE HEDDLE_SANITIZER_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET HEDDLE_SANITIZER_RUNTIME PARENT_PATH runtime_folder)

# `function` reads the bytes before a function, and a compiled kernel starts its page.
set(flags -fsanitize=${HEDDLE_SANITIZE} -fno-sanitize-recover=all -fno-sanitize=vptr,function -O1 -gline-tables-only)
if(HEDDLE_SANITIZE STREQUAL "thread")
  list(APPEND flags -DHEDDLE_TSAN)
endif()
set(sanitized $<NOT:$<BOOL:$<TARGET_PROPERTY:UNSANITIZED>>>)
add_compile_options("$<${sanitized}:${flags}>")
add_link_options("$<${sanitized}:-fsanitize=${HEDDLE_SANITIZE};-shared-libsan>" LINKER:-rpath,${runtime_folder})

# The presets `asan` and `tsan`.
set(HEDDLE_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
if(NOT HEDDLE_SANITIZE)
  return()
endif()

# heddle's library is loaded into programs that were built without the sanitizer, so its runtime must be shared too.
string(SUBSTRING ${HEDDLE_SANITIZE} 0 1 initial)
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libclang_rt.${initial}san-${CMAKE_SYSTEM_PROCESSOR}.so
                OUTPUT_VARIABLE HEDDLE_SANITIZER_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
cmake_path(GET HEDDLE_SANITIZER_RUNTIME PARENT_PATH runtime_folder)

# The preloaded library first runs before the runtime has started. For heddle_lanes, see src/jit.
set(left_out heddle_preload heddle_lanes)
# `function` reads the bytes before a function, and a compiled kernel starts its page. `enum` objects to the invalid
# values that programs pass to CUDA's C interface; without -fstrict-enums, the compiler assumes nothing about them.
set(flags -fsanitize=${HEDDLE_SANITIZE} -fno-sanitize-recover=all -fno-sanitize=vptr,function,enum
          -gline-tables-only)
set(target $<TARGET_PROPERTY:NAME>)
set(single_threaded heddle_cli heddle_report heddle_compiler)
if(HEDDLE_SANITIZE STREQUAL "thread")
  list(APPEND flags -DHEDDLE_TSAN)
  list(APPEND left_out ${single_threaded})
endif()
# Optimising instrumented code is slow, and repays itself only where kernels spend their time.
list(APPEND flags "$<IF:$<IN_LIST:${target},${single_threaded};heddle_cuda>,-O0,-O1>")
add_compile_options("$<$<NOT:$<IN_LIST:${target},${left_out}>>:${flags}>")
add_link_options(-fsanitize=${HEDDLE_SANITIZE} -shared-libsan LINKER:-rpath,${runtime_folder})

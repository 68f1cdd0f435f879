# The part that runs compiled code is linked like any stage. The compiler is a library of its own, loaded on demand.
file(GLOB runtime CONFIGURE_DEPENDS *.cpp)
heddle_stage(jit heddle_screen)
set_target_properties(heddle_jit PROPERTIES SOURCES "${runtime}")
target_compile_definitions(heddle_jit PRIVATE HEDDLE_COMPILER_LIBRARY="$<TARGET_FILE_NAME:heddle_compiler>")

# Its own CMake package would look for every library that any part of LLVM uses.
find_program(LLVM_CONFIG llvm-config-22 REQUIRED)
execute_process(COMMAND ${LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
find_library(LLVM_LIBRARY LLVM HINTS ${llvm}/lib REQUIRED)

# The objects of the instruction set also carry their bitcode, so the interpreter and the compiler cannot disagree.
target_compile_options(heddle_isa PRIVATE -flto -ffat-lto-objects)
if(HEDDLE_SANITIZE)
  # Instrumented lane functions could not be inlined into compiled kernels.
  target_compile_options(heddle_isa PRIVATE -fno-sanitize=all -O2)
  # That check reads the bytes before a function, and compiled code starts its page.
  target_compile_options(heddle_jit PRIVATE -fno-sanitize=function)
endif()
add_custom_command(
  OUTPUT lane_bitcode.cpp
  COMMAND ${CMAKE_COMMAND} -DTOOLS=${llvm}/bin "-DOBJECTS=$<JOIN:$<TARGET_OBJECTS:heddle_isa>,$<SEMICOLON>>" -P
          ${CMAKE_CURRENT_SOURCE_DIR}/lane_bitcode.cmake
  DEPENDS $<TARGET_OBJECTS:heddle_isa> lane_bitcode.cmake
  VERBATIM)

file(GLOB compiler CONFIGURE_DEPENDS compiler/*.cpp)
add_library(heddle_compiler MODULE ${compiler} lane_bitcode.cpp)
set_target_properties(heddle_compiler PROPERTIES OUTPUT_NAME heddle-compiler)
set_source_files_properties(lane_bitcode.cpp PROPERTIES COMPILE_OPTIONS -Wno-c23-extensions)
# Nearly all of its time is spent inside LLVM, so optimising it would only slow the build.
target_compile_options(heddle_compiler PRIVATE -O1)
target_include_directories(heddle_compiler SYSTEM PRIVATE ${llvm}/include)
target_link_libraries(heddle_compiler PRIVATE heddle_engine ${LLVM_LIBRARY})
target_link_options(heddle_compiler PRIVATE LINKER:--no-undefined)
add_dependencies(heddle_compiler heddle_isa)

# The runtime looks for the compiler beside its own binary, which for a unit test is the test.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libheddle-compiler.so
     ${PROJECT_BINARY_DIR}/tests/libheddle-compiler.so SYMBOLIC)

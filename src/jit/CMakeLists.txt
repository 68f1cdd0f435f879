# The part that runs compiled code is linked like any stage. The compiler is a library of its own, loaded on demand.
file(GLOB runtime CONFIGURE_DEPENDS *.cpp)
heddle_stage(jit heddle_screen heddle_advice)
set_target_properties(heddle_jit PROPERTIES SOURCES "${runtime}")
target_compile_definitions(heddle_jit PRIVATE HEDDLE_COMPILER_LIBRARY="$<TARGET_FILE_NAME:heddle_compiler>")

# Its own CMake package would look for every library that any part of LLVM uses.
string(REGEX MATCH "^[0-9]+" llvm_version ${CMAKE_CXX_COMPILER_VERSION})
find_program(HEDDLE_LLVM_CONFIG NAMES llvm-config-${llvm_version} llvm-config REQUIRED)
execute_process(COMMAND ${HEDDLE_LLVM_CONFIG} --version OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
if(NOT found MATCHES "^${llvm_version}[.]")
  message(FATAL_ERROR "LLVM must be of clang's release, ${llvm_version}; name its llvm-config in HEDDLE_LLVM_CONFIG")
endif()
execute_process(COMMAND ${HEDDLE_LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm OUTPUT_STRIP_TRAILING_WHITESPACE
                COMMAND_ERROR_IS_FATAL ANY)
string(REPLACE x86_64 x86 back_end ${CMAKE_SYSTEM_PROCESSOR}codegen)
# The shared LLVM holds every target and takes longer to load than a kernel takes to compile.
execute_process(COMMAND ${HEDDLE_LLVM_CONFIG} --link-static --libfiles ${back_end} runtimedyld bitreader scalaropts
                OUTPUT_VARIABLE llvm_archives OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(llvm_archives)
list(TRANSFORM llvm_archives PREPEND "${CMAKE_SYSROOT}")

# The objects of the instruction set also carry their bitcode, so the interpreter and the compiler cannot disagree.
set(lanes heddle_isa)
if(HEDDLE_SANITIZE)
  # Instrumented lane functions could not be inlined into compiled kernels, so those come from a second build.
  set(lanes heddle_lanes)
  get_target_property(isa_sources heddle_isa SOURCES)
  add_library(heddle_lanes OBJECT ${isa_sources})
  target_link_libraries(heddle_lanes PRIVATE heddle_engine)
endif()
target_compile_options(${lanes} PRIVATE -flto -ffat-lto-objects)
add_custom_command(
  OUTPUT lane_bitcode.cpp
  COMMAND ${CMAKE_COMMAND} -DTOOLS=${llvm}/bin "-DOBJECTS=$<JOIN:$<TARGET_OBJECTS:${lanes}>,$<SEMICOLON>>" -P
          ${CMAKE_CURRENT_SOURCE_DIR}/lane_bitcode.cmake
  DEPENDS $<TARGET_OBJECTS:${lanes}> lane_bitcode.cmake
  VERBATIM)

file(GLOB compiler CONFIGURE_DEPENDS compiler/*.cpp)
add_library(heddle_compiler MODULE ${compiler} lane_bitcode.cpp)
set_target_properties(heddle_compiler PROPERTIES OUTPUT_NAME heddle-compiler)
heddle_batch(heddle_compiler)
set_source_files_properties(lane_bitcode.cpp PROPERTIES COMPILE_OPTIONS -Wno-c23-extensions)
# Nearly all of its time is spent inside LLVM, so optimising it would only slow the build.
if(NOT HEDDLE_SANITIZE MATCHES address)
  target_compile_options(heddle_compiler PRIVATE -O1)
endif()
target_include_directories(heddle_compiler SYSTEM PRIVATE ${CMAKE_SYSROOT}${llvm}/include)
target_link_libraries(heddle_compiler PRIVATE heddle_engine ${llvm_archives} z zstd)
# Another LLVM may be in the process, and must not meet even the inline functions of this one.
file(CONFIGURE OUTPUT compiler.map CONTENT "{ global: heddle_*; local: *; };")
target_link_options(heddle_compiler PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/compiler.map
                    LINKER:--no-undefined,--gc-sections,--as-needed
                    LINKER:--wrap=__cxa_atexit,--wrap=arc4random)
add_dependencies(heddle_compiler ${lanes})

# The runtime looks for the compiler beside its own binary, which for a unit test is the test.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
file(CREATE_LINK ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libheddle-compiler.so
     ${PROJECT_BINARY_DIR}/tests/libheddle-compiler.so SYMBOLIC)

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux" OR NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "heddle runs on Linux, on x86-64 and aarch64. Elsewhere, use a container: see docs/install.md")
endif()
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR CMAKE_CXX_COMPILER_VERSION VERSION_LESS 19)
  message(FATAL_ERROR "heddle is built with clang 19 to 22, since its JIT reads the bitcode that clang writes")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/heddle)

# PTX says which operations are fused and which signal nothing, so the compiler may not decide.
add_compile_options(-ffp-contract=off -fno-math-errno -fno-strict-aliasing)
# Warnings are errors where CI runs. Other releases of the compiler or of the libraries may find new ones.
cmake_host_system_information(RESULT distribution QUERY DISTRIB_VERSION_CODENAME)
if(distribution STREQUAL "bookworm" AND CMAKE_CXX_COMPILER_VERSION MATCHES "^22[.]")
  set(strictness -Werror)
endif()
add_compile_options(-Wall -Wextra ${strictness} -Wno-missing-field-initializers -Wno-psabi)
add_link_options(-fuse-ld=lld)
# The shared libgcc has its conversions of half precision only since GCC 12, which is newer than the wheel asks for.
link_libraries(gcc)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_compile_options(-march=x86-64-v3)
else()
  add_compile_options(-fsigned-char)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Sanitizers.cmake)

# heddle_batch(TARGET): compiles up to ten C++ files of one folder as one. Most of a file's time goes to the headers that
# its neighbours include too, so this makes the build and clang-tidy about three times as fast. The files of a folder
# must therefore not use one name for two things. -DHEDDLE_BATCHES=OFF gives an editor one command for each file.
option(HEDDLE_BATCHES "Compile the files of a folder together" ON)
function(heddle_batch target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${HEDDLE_BATCHES} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "[.]cpp$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    list(LENGTH earlier_in_${folder} position)
    list(APPEND earlier_in_${folder} ${source})
    math(EXPR batch "${position} / 10")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${batch})
  endforeach()
endfunction()

# heddle_stage(NAME DEPENDENCY...): the sources of this folder as the static library heddle_NAME.
function(heddle_stage name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(heddle_${name} STATIC ${sources})
  target_include_directories(heddle_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(heddle_${name} PUBLIC ${ARGN})
  heddle_batch(heddle_${name})
endfunction()

# heddle_unit_tests(NAME DEPENDENCY...): the sources of this folder as the GoogleTest program NAME_tests.
function(heddle_unit_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_tests ${sources})
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/tests/unit)
  target_link_libraries(${name}_tests PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  heddle_batch(${name}_tests)
  # Optimising test bodies costs more time than it saves.
  target_compile_options(${name}_tests PRIVATE -O0)
  set_target_properties(${name}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_test(NAME unit.${name} COMMAND ${name}_tests)
endfunction()

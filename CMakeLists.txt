cmake_minimum_required(VERSION 3.25)
include(cmake/Clang.cmake)
project(heddle VERSION 0.1.0 DESCRIPTION "A CUDA device on the CPU that finds races and hangs" LANGUAGES C CXX)

include(cmake/Conventions.cmake)
include(cmake/Causes.cmake)
include(CTest)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
# For a project that asks for 3.25, Debian 12's CMake marks nvToolsExt as deprecated, and fails since CUDA 13 has none.
set(CMAKE_MINIMUM_REQUIRED_VERSION 3.24)
find_package(CUDAToolkit REQUIRED)

# Every folder under src/ is one stage of the pipeline in docs/internals/architecture.md.
file(GLOB stages CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(stage IN LISTS stages)
  cmake_path(GET stage PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# What users need, without the tests: the command line and every library that it loads.
add_custom_target(product)
foreach(stage IN LISTS stages)
  cmake_path(GET stage PARENT_PATH folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  add_dependencies(product ${targets})
endforeach()

add_subdirectory(packaging)

if(BUILD_TESTING)
  add_subdirectory(bench EXCLUDE_FROM_ALL)
  add_subdirectory(tests)
endif()

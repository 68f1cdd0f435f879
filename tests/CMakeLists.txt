find_package(GTest REQUIRED)

file(GLOB suites CONFIGURE_DEPENDS unit/*/CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(differential)
# The fuzzers bring their own sanitizers.
if(NOT HEDDLE_SANITIZE)
  add_subdirectory(fuzz)
endif()

# libheddle_device.so  the device and every entry point, once per process
# libcudart.so.N       jumps to those entry points, under CUDA's names and versions
# libheddle.so         preloaded; sends programs that carry their own CUDA runtime to libcudart.so.N

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(lists ${generated}/implemented.inc ${generated}/exported.inc ${generated}/errors.inc)
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.cpp)
find_file(driver_types driver_types.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
add_custom_command(
  OUTPUT ${generated}/stamp BYPRODUCTS ${lists} ${generated}/runtime.md
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DCUDART=$<TARGET_FILE:CUDA::cudart> -DTYPES=${driver_types}
          -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR}/runtime -DOUT=${generated} -P ${CMAKE_CURRENT_SOURCE_DIR}/lists.cmake
  DEPENDS lists.cmake ${runtime_sources}
  COMMENT "Listing CUDA's entry points")
add_custom_target(heddle_cuda_lists DEPENDS ${generated}/stamp)

# heddle_cuda_library(TARGET VERSION_SCRIPT SOURCE...)
function(heddle_cuda_library target exports)
  add_library(${target} SHARED ${ARGN})
  add_dependencies(${target} heddle_cuda_lists)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${generated})
  file(CONFIGURE OUTPUT ${target}.map CONTENT "${exports}")
  # Signal handlers, threads and patched code point into these libraries, so they are never unloaded.
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map
                      LINKER:-z,defs,-z,nodelete,--gc-sections)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
endfunction()

heddle_cuda_library(heddle_cuda "{ global: heddle_*; local: *; };" ${runtime_sources} bridge.cpp)
set_target_properties(heddle_cuda PROPERTIES OUTPUT_NAME heddle_device)
target_link_libraries(heddle_cuda PRIVATE heddle_device)
target_compile_options(heddle_cuda PRIVATE -Wno-deprecated-declarations)

foreach(major 12 13)
  heddle_cuda_library(cudart${major} "libcudart.so.${major} { global: cuda*; __cuda*; local: *; };" exports/cudart.c)
  set_target_properties(cudart${major} PROPERTIES OUTPUT_NAME cudart SUFFIX .so.${major})
  target_compile_definitions(cudart${major} PRIVATE CUDA_MAJOR=${major})
  target_link_libraries(cudart${major} PRIVATE heddle_cuda)
endforeach()

# It is loaded into every shell and compiler that the program starts, so it is C and needs only the C library.
heddle_cuda_library(heddle_preload "{ global: *; };" preload/inspect.c preload/redirect.c preload/system_calls.c)
set_target_properties(heddle_preload PROPERTIES OUTPUT_NAME heddle)
target_compile_definitions(heddle_preload PRIVATE _GNU_SOURCE)
target_link_libraries(heddle_preload PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(heddle_preload cudart12 cudart13)

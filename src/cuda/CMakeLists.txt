# libheddle_device.so  the device and every entry point, once per process
# libcudart.so.N       jumps to those entry points, under CUDA's names and versions; so do libcuda.so.1 and libcublas*.so.N
# libheddle.so         preloaded; sends programs that carry their own CUDA runtime to libcudart.so.N, and
#                      calls of NVIDIA's closed libraries to stand_ins/

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(lists implemented exported errors driver_implemented driver_exported driver_errors driver_signatures
          blas_exported blas_lt_exported)
list(TRANSFORM lists REPLACE ".+" "${generated}/\\0.inc")
file(GLOB device_sources CONFIGURE_DEPENDS runtime/*.cpp driver/*.cpp)
find_path(toolkit_headers driver_types.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
add_custom_command(
  OUTPUT ${generated}/stamp BYPRODUCTS ${lists} ${generated}/runtime.md ${generated}/driver.md
  COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DINCLUDE=${toolkit_headers} -DCUDART=$<TARGET_FILE:CUDA::cudart>
          -DCUBLAS=$<TARGET_FILE:CUDA::cublas> -DCUBLAS_LT=$<TARGET_FILE:CUDA::cublasLt>
          -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR} -DOUT=${generated} -P ${CMAKE_CURRENT_SOURCE_DIR}/lists.cmake
  DEPENDS lists.cmake driver/same.inc ${device_sources}
  COMMENT "Listing CUDA's entry points")
add_custom_target(heddle_cuda_lists DEPENDS ${generated}/stamp)

# heddle_cuda_library(TARGET VERSION_SCRIPT SOURCE...)
function(heddle_cuda_library target exports)
  add_library(${target} SHARED ${ARGN})
  add_dependencies(${target} heddle_cuda_lists)
  heddle_batch(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${generated})
  file(CONFIGURE OUTPUT ${target}.map CONTENT "${exports}")
  # Signal handlers, threads and patched code point into these libraries, so they are never unloaded.
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/${target}.map
                      LINKER:-z,defs,-z,nodelete,--gc-sections)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
endfunction()

heddle_cuda_library(heddle_cuda "{ global: heddle_*; local: *; };" ${device_sources} bridge.cpp nvtx_memory.cpp routine.cpp)
set_target_properties(heddle_cuda PROPERTIES OUTPUT_NAME heddle_device)
target_link_libraries(heddle_cuda PRIVATE heddle_device)
target_compile_options(heddle_cuda PRIVATE -Wno-deprecated-declarations)

# heddle_cuda_exports(NAME MAJOR LIST LOOK_UP LIBRARY): libNAME.so.MAJOR, whose names in LIST jump into LIBRARY.
function(heddle_cuda_exports name major names look_up library)
  if(NOT name STREQUAL "cuda")
    set(version lib${name}.so.${major})
  endif()
  heddle_cuda_library(${name}${major} "${version} { global: cu*; __cuda*; local: *; };" exports/jumps.c)
  set_target_properties(${name}${major} PROPERTIES OUTPUT_NAME ${name} SUFFIX .so.${major})
  target_compile_definitions(${name}${major} PRIVATE CUDA_MAJOR=${major} NAMES="${names}" LOOK_UP=${look_up})
  target_link_libraries(${name}${major} PRIVATE heddle_cuda ${library})
endfunction()

foreach(major 12 13)
  heddle_cuda_exports(cublas ${major} blas_exported.inc heddle_blas_entry heddle_blas)
  heddle_cuda_exports(cublasLt ${major} blas_lt_exported.inc heddle_blas_entry heddle_blas)
  heddle_cuda_exports(cudart ${major} cuda/exports/names.inc heddle_runtime_entry "")
endforeach()
heddle_cuda_exports(cuda 1 driver_exported.inc heddle_driver_entry "")
file(MAKE_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
file(CREATE_LINK libcuda.so.1 ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libcuda.so SYMBOLIC)

# It is loaded into every shell and compiler that the program starts, so it is C and needs only the C library.
heddle_cuda_library(heddle_preload "{ global: *; };" preload/closed_libraries.c preload/exit.c preload/inspect.c preload/nvrtc.c preload/nvtx.c
                    preload/redirect.c preload/signals.c preload/system_calls.c)
set_target_properties(heddle_preload PROPERTIES OUTPUT_NAME heddle)
target_compile_definitions(heddle_preload PRIVATE _GNU_SOURCE)
target_link_libraries(heddle_preload PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(heddle_preload cudart12 cudart13)

add_subdirectory(stand_ins)

# The Python package lies beside the libraries, where `heddle` tells Python to look. Its metadata has the older
# form, .egg-info, because a wheel cannot carry a second .dist-info.
set(python ${PROJECT_SOURCE_DIR}/python)
file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${python} ${python}/*.py ${python}/*.egg-info/*)
add_custom_target(heddle_python ALL)
foreach(file IN LISTS python_files)
  set(copy ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/python/${file})
  add_custom_command(OUTPUT ${copy} COMMAND ${CMAKE_COMMAND} -E copy ${python}/${file} ${copy} DEPENDS ${python}/${file})
  target_sources(heddle_python PRIVATE ${copy})
endforeach()

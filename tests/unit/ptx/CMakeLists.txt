heddle_unit_tests(ptx heddle_ptx)

# Real output of the toolkit, so that a change in its formats shows here first.
set(images ${CMAKE_CURRENT_BINARY_DIR}/images)
add_custom_command(
  OUTPUT ${images}/done
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make_images.sh ${CUDAToolkit_BIN_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/sample.cu ${images}
  DEPENDS make_images.sh sample.cu)
target_sources(ptx_tests PRIVATE ${images}/done)
target_compile_definitions(ptx_tests PRIVATE IMAGES="${images}")

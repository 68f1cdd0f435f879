# Gathers the lane functions from the bitcode in OBJECTS, and writes lane_bitcode.cpp, which embeds them.
function(tool name)
  execute_process(COMMAND ${TOOLS}/${name} ${ARGN} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

foreach(object IN LISTS OBJECTS)
  list(LENGTH parts count)
  tool(llvm-objcopy --dump-section .llvm.lto=part${count}.bc ${object} /dev/null)
  # Only the lane functions are marked as used.
  tool(opt -passes=internalize,globaldce part${count}.bc -o part${count}.bc)
  list(APPEND parts part${count}.bc)
endforeach()
tool(llvm-link ${parts} -o lanes.bc)

file(WRITE lane_bitcode.cpp [[
#include "jit/compiler/lane_bitcode.h"

std::string_view heddle::jit::lane_bitcode() {
  alignas(8) static const unsigned char bytes[] = {
#embed "lanes.bc"
  };
  return {reinterpret_cast<const char*>(bytes), sizeof bytes};
}
]])
# ccache does not follow #embed, and would otherwise hand back an object with older bitcode.
file(SHA256 lanes.bc digest)
file(APPEND lane_bitcode.cpp "// ${digest}\n")

// Two blocks each run N stores to one word, and every pair of stores is a race of its own.
#include <cuda.h>

#include <string>

int main(int, char** arguments) {
  std::string ptx =
      ".version 8.0\n.target sm_90\n.address_size 64\n.global .u32 word;\n"
      ".visible .entry stores() {\n.reg .b32 %r;\nmov.u32 %r, %ctaid.x;\n";
  for (int left = std::stoi(arguments[1]); left > 0; --left) ptx += "add.u32 %r, %r, 2; st.global.u32 [word], %r;\n";
  ptx += "ret;\n}\n";
  CUmodule module;
  CUfunction function;
  cudaFree(nullptr);
  cuModuleLoadData(&module, ptx.c_str());
  cuModuleGetFunction(&function, module, "stores");
  cuLaunchKernel(function, 2, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr);
  return cuCtxSynchronize();
}

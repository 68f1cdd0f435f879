// matrix_on_gpu PTX INPUT: runs kernels k0, k1, ... and writes their outputs to stdout.
// INPUT has, for each kernel, a Header and then its input bytes.
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

struct Header {
  unsigned threads, input_bytes, output_bytes;
};

void require(cudaError_t status) {
  if (status == cudaSuccess) return;
  fprintf(stderr, "%s\n", cudaGetErrorName(status));
  exit(1);
}

int main(int, char** argv) {
  std::ifstream ptx(argv[1]), inputs(argv[2], std::ios::binary);
  const std::string text(std::istreambuf_iterator<char>(ptx), {});
  cudaLibrary_t library;
  require(cudaLibraryLoadData(&library, text.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  Header header;
  for (int index = 0; inputs.read(reinterpret_cast<char*>(&header), sizeof header); ++index) {
    std::string bytes(header.input_bytes, 0);
    inputs.read(bytes.data(), bytes.size());
    void *input, *output;
    require(cudaMalloc(&input, header.input_bytes));
    require(cudaMalloc(&output, header.output_bytes));
    require(cudaMemcpy(input, bytes.data(), bytes.size(), cudaMemcpyHostToDevice));
    require(cudaMemset(output, 0, header.output_bytes));
    cudaKernel_t kernel;
    require(cudaLibraryGetKernel(&kernel, library, ("k" + std::to_string(index)).c_str()));
    void* arguments[] = {&input, &output};
    require(cudaLaunchKernel(kernel, 1, header.threads, arguments));
    bytes.resize(header.output_bytes);
    require(cudaMemcpy(bytes.data(), output, bytes.size(), cudaMemcpyDeviceToHost));
    fwrite(bytes.data(), 1, bytes.size(), stdout);
    require(cudaFree(input));
    require(cudaFree(output));
  }
}

// The everyday kernels as OpenCL, on the first device of the first platform.
#define CL_HPP_TARGET_OPENCL_VERSION 120
#define CL_HPP_MINIMUM_OPENCL_VERSION 120
#define CL_HPP_ENABLE_EXCEPTIONS
#include <CL/opencl.hpp>

#include "../harness.h"

namespace bench {

struct float4 {
  float x, y, z, w;
};

struct Extent {
  Extent(size_t x, size_t y = 1) : x(x), y(y) {}  // NOLINT(google-explicit-constructor): as CUDA's dim3
  size_t x, y;
};

template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count) : count_(count), buffer_(CL_MEM_READ_WRITE, count * sizeof(T)) {}
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) { write(values); }

  const cl::Buffer& get() const { return buffer_; }
  void clear() { write(std::vector<T>(count_)); }
  void write(const std::vector<T>& values) {
    cl::enqueueWriteBuffer(buffer_, CL_TRUE, 0, count_ * sizeof(T), values.data());
  }
  std::vector<T> read() const {
    std::vector<T> values(count_);
    cl::enqueueReadBuffer(buffer_, CL_TRUE, 0, count_ * sizeof(T), values.data());
    return values;
  }

 private:
  size_t count_;
  cl::Buffer buffer_;
};

inline void finish() { cl::finish(); }

namespace {

constexpr char kSource[] = {
#embed "prelude.cl"
    ,
#embed "kernels.inc"
    , 0};

cl::Program& program() {
  static cl::Program program(kSource);
  return program;
}

template <class... Arguments>
void launch(const char* name, Extent grid, Extent block, const Arguments&... arguments) {
  const cl::EnqueueArgs range({grid.x * block.x, grid.y * block.y}, cl::NDRange(block.x, block.y));
  cl::KernelFunctor<Arguments...>(program(), name)(range, arguments...);
}

}  // namespace
}  // namespace bench

#define LAUNCH(kernel, ...) launch(#kernel, __VA_ARGS__)
#include "workloads.h"

int main(int argc, char** argv) try {
  bench::program().build("-cl-std=CL1.2");
  const int status = bench::run_everyday(argc, argv);
  std::fflush(stdout);
  std::_Exit(status);  // Oclgrind is gone by the time that the default queue's destructor calls it
} catch (const cl::BuildError& error) {
  bench::require(false, error.getBuildLog().at(0).second.c_str());
} catch (const std::exception& error) {
  bench::require(false, error.what());
}

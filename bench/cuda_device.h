#pragma once

#include <cuda_runtime.h>

#include "harness.h"

namespace bench {

inline void check(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

inline void finish() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

template <class T>
class Buffer {
 public:
  explicit Buffer(size_t count) : count_(count) { check(cudaMalloc(&data_, count * sizeof(T))); }
  explicit Buffer(const std::vector<T>& values) : Buffer(values.size()) { write(values); }
  ~Buffer() { cudaFree(data_); }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  T* get() const { return data_; }
  void clear() { check(cudaMemset(data_, 0, count_ * sizeof(T))); }
  void write(const std::vector<T>& values) {
    check(cudaMemcpy(data_, values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
  }
  std::vector<T> read() const {
    std::vector<T> values(count_);
    check(cudaMemcpy(values.data(), data_, count_ * sizeof(T), cudaMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t count_;
};

using Extent = dim3;

}  // namespace bench

#define LAUNCH(kernel, grid, block, ...) kernels::kernel<<<grid, block>>>(__VA_ARGS__)

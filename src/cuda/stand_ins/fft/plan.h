#pragma once

#include <cufftXt.h>

#include <memory>
#include <vector>

#include "cuda/routine.h"
#include "cuda/stand_ins/stand_in.h"

namespace heddle::fft {

/// Where one side of a transform lies, in elements.
struct Layout {
  cudaDataType type = CUDA_C_32F;
  std::vector<int64_t> embedding;  // the sizes of the array that holds it; empty in the basic layout
  int64_t stride = 1, distance = 0;
};

struct Plan {
  std::vector<int64_t> sizes;  // the axis whose elements adjoin comes first; empty until the plan is made
  Layout input, output;
  int64_t batch = 1;
  cudaStream_t stream = nullptr;
  std::vector<int> devices;  // if it is for several
  HiddenState work_area;     // null once the program supplies one, which need hold no byte
};

/// Null if there is none.
std::shared_ptr<Plan> find_plan(cufftHandle handle);

cufftResult execute(const Plan& plan, void* input, void* output, int direction);

}  // namespace heddle::fft

// Making cuFFT's plans. None needs a work area.
#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>

#include "cuda/stand_ins/fft/fourier.h"
#include "cuda/stand_ins/fft/plan.h"

using namespace heddle::fft;
using namespace heddle::stand_in;

namespace {

struct Plans {
  std::mutex mutex;
  std::map<cufftHandle, std::shared_ptr<Plan>> by_handle;
  cufftHandle last = 0;
};

/// Never destroyed, because the program's destructors may destroy plans.
Plans& plans() {
  static auto& all = *new Plans;
  return all;
}

template <class Size>
std::vector<int64_t> innermost_first(const Size* sizes, int rank) {
  return {std::reverse_iterator(sizes + rank), std::reverse_iterator(sizes)};
}

template <class Size>
cufftResult describe(Plan& plan, int rank, const Size* sizes, const Size* in_embedding, int64_t in_stride,
                     int64_t in_distance, cudaDataType in_type, const Size* out_embedding, int64_t out_stride,
                     int64_t out_distance, cudaDataType out_type, int64_t batch) {
  if (rank < 1 || rank > 3 || (in_embedding == nullptr) != (out_embedding == nullptr)) return CUFFT_INVALID_VALUE;
  if (sizes == nullptr || batch < 1 || *std::min_element(sizes, sizes + rank) < 1) return CUFFT_INVALID_SIZE;
  if (!is_complex(in_type) && !is_complex(out_type)) return CUFFT_INVALID_TYPE;
  plan.input = {in_type};
  plan.output = {out_type};
  if (in_embedding != nullptr) {
    if (std::min(in_stride, out_stride) < 1 || std::min(in_distance, out_distance) < 0) return CUFFT_INVALID_VALUE;
    plan.input = {in_type, innermost_first(in_embedding, rank), in_stride, in_distance};
    plan.output = {out_type, innermost_first(out_embedding, rank), out_stride, out_distance};
  }
  plan.sizes = innermost_first(sizes, rank);
  plan.batch = batch;
  return CUFFT_SUCCESS;
}

/// A plan for several devices has a size for each.
cufftResult no_work_area(const Plan& plan, cufftResult status, size_t* sizes) {
  if (status == CUFFT_SUCCESS && sizes != nullptr) std::fill_n(sizes, std::max<size_t>(plan.devices.size(), 1), 0);
  return status;
}

cufftResult status_of(cufftHandle handle) { return find_plan(handle) ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN; }

template <class Size>
cufftResult describe_many(Plan& plan, int rank, Size* sizes, Size* in_embedding, Size in_stride, Size in_distance,
                          Size* out_embedding, Size out_stride, Size out_distance, cufftType type, Size batch) {
  const bool is_double = type == CUFFT_Z2Z || type == CUFFT_D2Z || type == CUFFT_Z2D;
  if (!is_double && type != CUFFT_C2C && type != CUFFT_R2C && type != CUFFT_C2R) return CUFFT_INVALID_TYPE;
  const cudaDataType real = is_double ? CUDA_R_64F : CUDA_R_32F, complex = is_double ? CUDA_C_64F : CUDA_C_32F;
  return describe(plan, rank, sizes, in_embedding, in_stride, in_distance,
                  type == CUFFT_R2C || type == CUFFT_D2Z ? real : complex, out_embedding, out_stride, out_distance,
                  type == CUFFT_C2R || type == CUFFT_Z2D ? real : complex, batch);
}

cufftResult describe_basic(Plan& plan, std::vector<int> sizes, cufftType type, int batch) {
  return describe_many<int>(plan, sizes.size(), sizes.data(), nullptr, 1, 0, nullptr, 1, 0, type, batch);
}

cufftResult describe_1d(Plan& plan, int x, cufftType type, int batch) { return describe_basic(plan, {x}, type, batch); }
cufftResult describe_2d(Plan& plan, int x, int y, cufftType type) { return describe_basic(plan, {x, y}, type, 1); }
cufftResult describe_3d(Plan& plan, int x, int y, int z, cufftType type) {
  return describe_basic(plan, {x, y, z}, type, 1);
}

/// cuFFT has four functions for each way to describe a transform.
template <auto kDescribe>
struct Forms;
template <class... Parameters, cufftResult (*kDescribe)(Plan&, Parameters...)>
struct Forms<kDescribe> {
  static cufftResult make(cufftHandle handle, Parameters... arguments, size_t* work) {
    const auto plan = find_plan(handle);
    return plan ? no_work_area(*plan, kDescribe(*plan, arguments...), work) : CUFFT_INVALID_PLAN;
  }
  static cufftResult create(cufftHandle* handle, Parameters... arguments) {
    const cufftResult status = cufftCreate(handle);
    return status == CUFFT_SUCCESS ? make(*handle, arguments..., nullptr) : status;
  }
  static cufftResult estimate(Parameters... arguments, size_t* work) {
    Plan plan;
    return no_work_area(plan, kDescribe(plan, arguments...), work);
  }
  static cufftResult get_size(cufftHandle handle, Parameters... arguments, size_t* work) {
    return find_plan(handle) ? estimate(arguments..., work) : CUFFT_INVALID_PLAN;
  }
};

template <bool kMakes>
cufftResult with_data_types(cufftHandle handle, int rank, long long* sizes, long long* in_embedding,
                            long long in_stride, long long in_distance, cudaDataType in_type, long long* out_embedding,
                            long long out_stride, long long out_distance, cudaDataType out_type, long long batch,
                            size_t* work, cudaDataType computes_in) {
  if (!is_complex(computes_in)) heddle_unsupported("Fourier transforms of 16-bit numbers");
  const auto plan = find_plan(handle);
  if (!plan) return CUFFT_INVALID_PLAN;
  Plan unused;
  return no_work_area(*plan,
                      describe(kMakes ? *plan : unused, rank, sizes, in_embedding, in_stride, in_distance, in_type,
                               out_embedding, out_stride, out_distance, out_type, batch),
                      work);
}

}  // namespace

std::shared_ptr<Plan> heddle::fft::find_plan(cufftHandle handle) {
  const std::scoped_lock lock(plans().mutex);
  const auto found = plans().by_handle.find(handle);
  return found != plans().by_handle.end() ? found->second : nullptr;
}

cufftResult cufftCreate(cufftHandle* handle) {
  auto plan = std::make_shared<Plan>();
  heddle_make_hidden_state("the plan's work area", plan->work_area);
  if (handle == nullptr) return CUFFT_INVALID_VALUE;
  const std::scoped_lock lock(plans().mutex);
  *handle = ++plans().last;
  plans().by_handle[*handle] = std::move(plan);
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle handle) {
  const std::scoped_lock lock(plans().mutex);
  return plans().by_handle.erase(handle) != 0 ? CUFFT_SUCCESS : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetStream(cufftHandle handle, cudaStream_t stream) {
  const auto plan = find_plan(handle);
  if (plan) plan->stream = stream;
  return status_of(handle);
}

cufftResult cufftGetSize(cufftHandle handle, size_t* size) {
  const auto plan = find_plan(handle);
  return plan ? no_work_area(*plan, CUFFT_SUCCESS, size) : CUFFT_INVALID_PLAN;
}

cufftResult cufftSetWorkArea(cufftHandle handle, void* /*area*/) {
  if (const auto plan = find_plan(handle)) plan->work_area.reset();
  return status_of(handle);
}
cufftResult cufftXtSetWorkArea(cufftHandle handle, void** /*areas*/) { return status_of(handle); }
cufftResult cufftSetAutoAllocation(cufftHandle handle, int /*allocates*/) { return status_of(handle); }

#define ALL_FORMS(suffix, describe)                          \
  STAND_IN(cufftPlan##suffix, Forms<describe>::create)       \
  STAND_IN(cufftMakePlan##suffix, Forms<describe>::make)     \
  STAND_IN(cufftEstimate##suffix, Forms<describe>::estimate) \
  STAND_IN(cufftGetSize##suffix, Forms<describe>::get_size)
ALL_FORMS(1d, describe_1d)
ALL_FORMS(2d, describe_2d)
ALL_FORMS(3d, describe_3d)
ALL_FORMS(Many, describe_many<int>)
STAND_IN(cufftMakePlanMany64, Forms<describe_many<long long>>::make)
STAND_IN(cufftGetSizeMany64, Forms<describe_many<long long>>::get_size)
STAND_IN(cufftXtMakePlanMany, with_data_types<true>)
STAND_IN(cufftXtGetSizeMany, with_data_types<false>)

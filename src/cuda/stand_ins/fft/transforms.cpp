// Running cuFFT's plans.
#include <algorithm>
#include <utility>

#include "cuda/stand_ins/fft/fourier.h"
#include "cuda/stand_ins/fft/plan.h"
#include "cuda/stand_ins/operands.h"

using namespace heddle;
using namespace heddle::fft;
using namespace heddle::stand_in;

namespace {

constexpr const char* kRoutine = "a cuFFT transform";

Array elements_of(const Plan& plan, const Layout& layout, const void* address, bool is_in_place) {
  std::vector<int64_t> sizes = plan.sizes;
  const bool has_real_side = plan.input.type != plan.output.type;
  if (has_real_side && is_complex(layout.type)) sizes[0] = half_of(sizes[0]);
  const bool is_basic = layout.embedding.empty();
  std::vector<int64_t> embedding = is_basic ? sizes : layout.embedding;
  // In place, a real row is padded to the size of the complex one.
  if (is_basic && is_in_place && !is_complex(layout.type)) embedding[0] = 2 * half_of(sizes[0]);
  std::vector<Axis> axes;
  int64_t stride = layout.stride;
  for (size_t axis = 0; axis < sizes.size(); stride *= embedding[axis++]) axes.push_back({sizes[axis], stride});
  axes.push_back({plan.batch, is_basic ? stride : layout.distance});
  return array_at(address, layout.type, axes);
}

void run(const Plan& plan, const void* input, const void* output, bool is_inverse, RoutineMemory& memory) {
  const bool is_in_place = input == output, gives_real = !is_complex(plan.output.type);
  if (plan.work_area) memory.write(*plan.work_area);
  const Array from = elements_of(plan, plan.input, input, is_in_place);
  Operands<Complex>::run(memory, [&](Operands<Complex>& io) {
    std::vector<Complex> values = io.read(from, is_in_place || gives_real ? Sharing::replaced : Sharing::none);
    if (gives_real) {
      values = transform_to_real(std::move(values), plan.sizes);
    } else if (!is_complex(plan.input.type)) {
      values = transform_from_real(std::move(values), plan.sizes);
    } else {
      values = transform_complex(std::move(values), plan.sizes, is_inverse);
    }
    io.write(elements_of(plan, plan.output, output, is_in_place), values);
  });
  // cuFFT's manual says that this kind of transform overwrites its input.
  if (!gives_real || is_in_place) return;
  for (const Strided& piece : from.pieces) memory.clobber(piece);
}

cufftResult refuse(cufftResult status, const char* name, Cause cause, const void* output) {
  heddle_routine_refused(cause, kRoutine, name, output);
  return status;
}

cufftResult execute_typed(cufftHandle handle, auto* input, auto* output, int direction) {
  const auto plan = find_plan(handle);
  if (plan && !plan->sizes.empty() && (plan->input.type != type_of(input) || plan->output.type != type_of(output)))
    return refuse(CUFFT_INVALID_TYPE, "CUFFT_INVALID_TYPE", "transform-type", output);
  return cufftXtExec(handle, input, output, direction);
}

cufftResult execute_real(cufftHandle handle, auto* input, auto* output) {
  return execute_typed(handle, input, output, CUFFT_FORWARD);
}

}  // namespace

cufftResult heddle::fft::execute(const Plan& plan, void* input, void* output, int direction) {
  const bool goes_forward = direction == CUFFT_FORWARD;
  const bool fits_direction =
      goes_forward || !is_complex(plan.output.type) || (is_complex(plan.input.type) && direction == CUFFT_INVERSE);
  const uint64_t alignment = std::max(size_of(plan.input.type), size_of(plan.output.type));
  if (!fits_direction || (reinterpret_cast<uint64_t>(input) | reinterpret_cast<uint64_t>(output)) % alignment != 0) {
    return refuse(CUFFT_INVALID_VALUE, "CUFFT_INVALID_VALUE", "transform-arguments", output);
  }
  heddle_routine_accepted(kRoutine, output);
  const Routine routine = std::bind_front(run, plan, input, output, !goes_forward);
  return heddle_enqueue_routine(plan.stream, kRoutine, routine) == cudaSuccess ? CUFFT_SUCCESS : CUFFT_EXEC_FAILED;
}

cufftResult cufftXtExec(cufftHandle handle, void* input, void* output, int direction) {
  const auto plan = find_plan(handle);
  if (!plan || plan->sizes.empty())
    return refuse(CUFFT_INVALID_PLAN, "CUFFT_INVALID_PLAN", "transform-without-plan", output);
  return execute(*plan, input, output, direction);
}

STAND_IN(cufftExecC2C, execute_typed)
STAND_IN(cufftExecZ2Z, execute_typed)
STAND_IN(cufftExecR2C, execute_real)
STAND_IN(cufftExecC2R, execute_real)
STAND_IN(cufftExecD2Z, execute_real)
STAND_IN(cufftExecZ2D, execute_real)

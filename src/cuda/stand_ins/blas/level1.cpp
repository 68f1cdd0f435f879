// Operations on vectors. Fetching an element costs more than its arithmetic, so plain loops are as fast as a BLAS.
#include <cblas.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "cuda/stand_ins/blas/blas.h"

using namespace heddle;
using namespace heddle::blas;

namespace {

Sharing sharing_of(const Vector& x, const Vector& y) { return x == y ? Sharing::replaced : Sharing::none; }

/// For a routine that gives one number. If that is wanted on the host, it is copied there, and the call waits.
template <class Compute>
cublasStatus_t reduce(cublasHandle_t handle, const char* name, cudaDataType type, Vector result, Compute compute) {
  const auto into = [&](const void* address) {
    return submit({handle, name, result.address, result.address != nullptr},
                  routine_of(type, [=](auto& io) { io.write(vector_at(address, result.type, 1), {compute(io)}); }));
  };
  if (handle == nullptr || result.address == nullptr || has_device_scalars(handle)) return into(result.address);
  const size_t size = size_of(result.type);
  void* staged = nullptr;
  if (RUNTIME(cudaMallocAsync)(&staged, size, handle->stream) != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const cublasStatus_t status = into(staged);
  RUNTIME(cudaMemcpyAsync)(const_cast<void*>(result.address), staged, size, cudaMemcpyDeviceToHost, handle->stream);
  RUNTIME(cudaFreeAsync)(staged, handle->stream);
  return RUNTIME(cudaStreamSynchronize)(handle->stream) == cudaSuccess ? status : CUBLAS_STATUS_EXECUTION_FAILED;
}

/// A routine on a single vector does nothing unless the step is positive.
Array forwards(const Vector& x, int64_t n) { return x.first(x.step > 0 ? n : 0); }

cublasStatus_t dot(cublasHandle_t handle, int64_t n, Vector x, Vector y, Vector result, bool conjugates) {
  return reduce(handle, "cuBLAS's dot", x.type, result, [=]<class Number>(Operands<Number>& io) {
    const auto left = io.read(x.first(n)), right = io.read(y.first(n));
    Number sum{};
    for (size_t i = 0; i < left.size(); ++i) sum += conjugate_if(conjugates, left[i]) * right[i];
    return sum;
  });
}

cublasStatus_t norm(cublasHandle_t handle, int64_t n, Vector x, Vector result) {
  return reduce(handle, "cuBLAS's nrm2", x.type, result, [=]<class Number>(Operands<Number>& io) {
    const auto values = io.read(forwards(x, n));
    const auto parts = static_cast<blasint>(values.size() * sizeof(Number) / sizeof(double));
    return io.chosen_by(values, cblas_dnrm2(parts, reinterpret_cast<const double*>(values.data()), 1));
  });
}

cublasStatus_t sum_magnitudes(cublasHandle_t handle, int64_t n, Vector x, Vector result) {
  return reduce(handle, "cuBLAS's asum", x.type, result, [=]<class Number>(Operands<Number>& io) {
    const auto values = io.read(forwards(x, n));
    return std::transform_reduce(values.begin(), values.end(), Number{}, std::plus(), magnitude);
  });
}

/// The first of equals wins, and positions count from 1.
cublasStatus_t find_extreme(cublasHandle_t handle, int64_t n, Vector x, Vector result, bool largest) {
  return reduce(handle, largest ? "cuBLAS's amax" : "cuBLAS's amin", x.type, result, [=](auto& io) {
    const auto values = io.read(forwards(x, n));
    const auto found =
        largest ? std::ranges::max_element(values, {}, magnitude) : std::ranges::min_element(values, {}, magnitude);
    return io.chosen_by(values, values.empty() ? 0.0 : found - values.begin() + 1.0);
  });
}

cublasStatus_t axpy(cublasHandle_t handle, int64_t n, Scalar alpha, Vector x, Vector y) {
  return submit({handle, "cuBLAS's axpy", y.address, true, n <= 0}, routine_of(y.type, [=](auto& io) {
                  const auto factor = io.read(alpha);
                  if (factor == 0.0) return;
                  const auto addends = io.read(x.first(n), sharing_of(x, y));
                  auto sums = io.read(y.first(n), Sharing::replaced);
                  for (int64_t i = 0; i < n; ++i) sums[i] += factor * addends[i];
                  io.write(y.first(n), sums);
                }));
}

cublasStatus_t scale(cublasHandle_t handle, int64_t n, Scalar alpha, Vector x) {
  return submit({handle, "cuBLAS's scal", x.address, true, n <= 0 || x.step <= 0}, routine_of(x.type, [=](auto& io) {
                  const auto factor = io.read(alpha);
                  // Unlike a beta of 0, this keeps a NaN. So it does not clear unwritten memory either.
                  auto values = io.read(x.first(n), Sharing::replaced);
                  for (auto& value : values) value *= factor;
                  io.write(x.first(n), values);
                }));
}

cublasStatus_t copy(cublasHandle_t handle, int64_t n, Vector x, Vector y) {
  return submit({handle, "cuBLAS's copy", y.address, true, n <= 0},
                [=](RoutineMemory& memory) { store(memory, y.first(n), load(memory, x.first(n), sharing_of(x, y))); });
}

cublasStatus_t exchange(cublasHandle_t handle, int64_t n, Vector x, Vector y) {
  return submit({handle, "cuBLAS's swap", y.address, true, n <= 0 || x == y}, [=](RoutineMemory& memory) {
    Elements from_x = load(memory, x.first(n), Sharing::replaced);
    store(memory, x.first(n), load(memory, y.first(n), Sharing::replaced));
    store(memory, y.first(n), std::move(from_x));
  });
}

/// Multiplies each pair (x, y) by a 2 x 2 matrix, which `find` gives by row.
template <class Find>
cublasStatus_t rotate(cublasHandle_t handle, int64_t n, Vector x, Vector y, Find find) {
  return submit({handle, "cuBLAS's rot", y.address, true, n <= 0}, routine_of(x.type, [=](auto& io) {
                  const auto h = find(io);
                  auto xs = io.read(x.first(n), Sharing::replaced), ys = io.read(y.first(n), Sharing::replaced);
                  for (int64_t i = 0; i < n; ++i)
                    std::tie(xs[i], ys[i]) =
                        std::pair((h[0] * xs[i]) + (h[1] * ys[i]), (h[2] * xs[i]) + (h[3] * ys[i]));
                  io.write(x.first(n), xs);
                  io.write(y.first(n), ys);
                }));
}

cublasStatus_t rotate_by_angle(cublasHandle_t handle, int64_t n, Vector x, Vector y, Scalar cosine, Scalar sine) {
  return rotate(handle, n, x, y, [=](auto& io) {
    const auto c = io.read(cosine), s = io.read(sine);
    return std::array{c, s, -conjugate_if(true, s), c};
  });
}

/// The first parameter says which of the matrix's elements, by column, the others give.
cublasStatus_t rotate_modified(cublasHandle_t handle, int64_t n, Vector x, Vector y, std::array<Scalar, 5> parameters) {
  return rotate(handle, n, x, y, [=]<class Number>(Operands<Number>& io) -> std::array<Number, 4> {
    const auto h = [&](int index) { return io.read(parameters[index]); };
    if (h(0) == -2.0) return {1.0, 0.0, 0.0, 1.0};
    if (h(0) == 0.0) return {1.0, h(3), h(2), 1.0};
    if (h(0) == 1.0) return {h(1), 1.0, -1.0, h(4)};
    return {h(1) * -h(0), h(3), h(2), h(4)};
  });
}

using Numbers = std::vector<Complex>;

/// For a routine on single numbers, which the host computes itself if they are on the host.
cublasStatus_t compute_numbers(cublasHandle_t handle, const char* name, const std::vector<Vector>& inputs,
                               const std::vector<Vector>& outputs, Numbers (*compute)(const Numbers&)) {
  if (handle == nullptr || has_device_scalars(handle)) {
    return submit({handle, name, outputs[0].address}, [=](RoutineMemory& memory) {
      Operands<Complex>::run(memory, [&](Operands<Complex>& io) {
        Numbers given;
        for (const Vector& input : inputs) given.push_back(io.read(input.first(1), Sharing::replaced)[0]);
        const Numbers results = compute(io.is_probe() ? Numbers(given.size(), 1) : given);
        for (size_t i = 0; i < outputs.size(); ++i) io.write(outputs[i].first(1), {io.chosen_by(given, results[i])});
      });
    });
  }
  Numbers given;
  for (const Vector& input : inputs) given.push_back(Scalar(input.address, input.type, false).value.value_or(0));
  const Numbers results = compute(given);
  for (size_t i = 0; i < outputs.size(); ++i) {
    with_type(outputs[i].type,
              [&]<class T>(T*) { *static_cast<T*>(const_cast<void*>(outputs[i].address)) = convert<T>(results[i]); });
  }
  return CUBLAS_STATUS_SUCCESS;
}

Numbers real_rotation(const Numbers& given) {
  double a = given[0].real(), b = given[1].real(), c, s;
  cblas_drotg(&a, &b, &c, &s);
  return {a, b, c, s};
}

Numbers complex_rotation(const Numbers& given) {
  const Complex a = given[0], b = given[1];
  if (a == 0.0) return {b, b, 0.0, 1.0};
  // Not std::hypot, which would ask for a newer glibc than the wheel does.
  const double length = std::abs(std::complex<double>(std::abs(a), std::abs(b)));
  const Complex phase = a / std::abs(a);
  return {phase * length, b, std::abs(a) / length, phase * std::conj(b) / length};
}

Numbers modified_rotation(const Numbers& given) {
  double d1 = given[0].real(), d2 = given[1].real(), x = given[2].real(), h[5] = {};
  cblas_drotmg(&d1, &d2, &x, given[3].real(), h);
  return {d1, d2, x, h[0], h[1], h[2], h[3], h[4]};
}

// NVIDIA's signatures, for those that several names share.

template <bool kConjugates>
cublasStatus_t typed_dot(cublasHandle_t handle, auto n, auto* x, auto x_step, auto* y, auto y_step, auto* result) {
  return dot(handle, n, {x, x_step}, {y, y_step}, {result, 1}, kConjugates);
}

template <bool kConjugates>
cublasStatus_t mixed_dot(cublasHandle_t handle, auto n, const void* x, cudaDataType x_type, auto x_step, const void* y,
                         cudaDataType y_type, auto y_step, void* result, cudaDataType result_type, cudaDataType) {
  return dot(handle, n, {x, x_type, x_step}, {y, y_type, y_step}, {result, result_type, 1}, kConjugates);
}

template <auto kReduce, auto... kOptions>
cublasStatus_t typed_reduction(cublasHandle_t handle, auto n, auto* x, auto step, auto* result) {
  return kReduce(handle, n, {x, step}, {result, 1}, kOptions...);
}

template <auto kMove>
cublasStatus_t typed_move(cublasHandle_t handle, auto n, auto* x, auto x_step, auto* y, auto y_step) {
  return kMove(handle, n, {x, x_step}, {y, y_step});
}

cublasStatus_t typed_scale(cublasHandle_t handle, auto n, auto* alpha, auto* x, auto step) {
  return scale(handle, n, scalar(handle, alpha), {x, step});
}

cublasStatus_t typed_rot(cublasHandle_t handle, auto n, auto* x, auto x_step, auto* y, auto y_step, auto* c, auto* s) {
  return rotate_by_angle(handle, n, {x, x_step}, {y, y_step}, scalar(handle, c), scalar(handle, s));
}

cublasStatus_t typed_rotg(cublasHandle_t handle, auto* a, auto* b, auto* c, auto* s) {
  return compute_numbers(handle, "cuBLAS's rotg", {{a, 1}, {b, 1}}, {{a, 1}, {b, 1}, {c, 1}, {s, 1}},
                         is_complex(type_of(a)) ? complex_rotation : real_rotation);
}

cublasStatus_t typed_rotmg(cublasHandle_t handle, auto* d1, auto* d2, auto* x, auto* y, auto* h) {
  return compute_numbers(handle, "cuBLAS's rotmg", {{d1, 1}, {d2, 1}, {x, 1}, {y, 1}},
                         {{d1, 1}, {d2, 1}, {x, 1}, {h, 1}, {h + 1, 1}, {h + 2, 1}, {h + 3, 1}, {h + 4, 1}},
                         modified_rotation);
}

}  // namespace

#define REDUCTION(name, ...)         \
  REAL_TYPES(name##_v2, __VA_ARGS__) \
  BOTH_WIDTHS(cublasSc##name##_v2, __VA_ARGS__) BOTH_WIDTHS(cublasDz##name##_v2, __VA_ARGS__)
#define EXTREMES(type)                                                     \
  BOTH_WIDTHS(cublasI##type##amax_v2, typed_reduction<find_extreme, true>) \
  BOTH_WIDTHS(cublasI##type##amin_v2, typed_reduction<find_extreme, false>)

// clang-format off
REDUCTION(nrm2, typed_reduction<norm>)
REDUCTION(asum, typed_reduction<sum_magnitudes>)
EXTREMES(s) EXTREMES(d) EXTREMES(c) EXTREMES(z)
REAL_TYPES(dot_v2, typed_dot<false>)
COMPLEX_TYPES(dotu_v2, typed_dot<false>)
COMPLEX_TYPES(dotc_v2, typed_dot<true>)
ALL_TYPES(copy_v2, typed_move<copy>)
ALL_TYPES(swap_v2, typed_move<exchange>)
ALL_TYPES(scal_v2, typed_scale)
BOTH_WIDTHS(cublasCsscal_v2, typed_scale)
BOTH_WIDTHS(cublasZdscal_v2, typed_scale)
ALL_TYPES(axpy_v2, [](auto handle, auto n, auto* alpha, auto* x, auto x_step, auto* y, auto y_step) {
  return axpy(handle, n, scalar(handle, alpha), {x, x_step}, {y, y_step});
})

ALL_TYPES(rot_v2, typed_rot)
BOTH_WIDTHS(cublasCsrot_v2, typed_rot)
BOTH_WIDTHS(cublasZdrot_v2, typed_rot)
REAL_TYPES(rotm_v2, [](auto handle, auto n, auto* x, auto x_step, auto* y, auto y_step, auto* h) {
  const auto at = [&](int index) { return scalar(handle, h + index); };
  return rotate_modified(handle, n, {x, x_step}, {y, y_step}, {at(0), at(1), at(2), at(3), at(4)});
})
STAND_IN(cublasSrotg_v2, typed_rotg)
STAND_IN(cublasDrotg_v2, typed_rotg)
STAND_IN(cublasCrotg_v2, typed_rotg)
STAND_IN(cublasZrotg_v2, typed_rotg)
STAND_IN(cublasSrotmg_v2, typed_rotmg)
STAND_IN(cublasDrotmg_v2, typed_rotmg)

BOTH_WIDTHS(cublasDotEx, mixed_dot<false>)
BOTH_WIDTHS(cublasDotcEx, mixed_dot<true>)
BOTH_WIDTHS(cublasNrm2Ex, [](auto handle, auto n, auto* x, auto type, auto step, auto* result, auto result_type, auto) {
  return norm(handle, n, {x, type, step}, {result, result_type, 1});
})
BOTH_WIDTHS(cublasScalEx, [](auto handle, auto n, auto* alpha, auto alpha_type, auto* x, auto type, auto step, auto) {
  return scale(handle, n, {alpha, alpha_type, has_device_scalars(handle)}, {x, type, step});
})
BOTH_WIDTHS(cublasAxpyEx, [](auto handle, auto n, auto* alpha, auto alpha_type, auto* x, auto x_type, auto x_step,
                             auto* y, auto y_type, auto y_step, auto) {
  return axpy(handle, n, {alpha, alpha_type, has_device_scalars(handle)}, {x, x_type, x_step}, {y, y_type, y_step});
})
    // clang-format on

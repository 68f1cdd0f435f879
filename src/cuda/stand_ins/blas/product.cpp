// A matrix product. Where cuBLAS uses the tensor cores it runs on heddle's, and so rounds as on an H100 unless cuBLAS
// splits K there. The rest runs on OpenBLAS.
#include <cblas.h>

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstring>
#include <numbers>
#include <string>
#include <vector>

#include "cuda/bridge.h"
#include "cuda/routine.h"
#include "cuda/stand_ins/blas/blas.h"

namespace heddle::blas {
namespace {

/// Calls `use` with a null pointer to the type.
template <class Use>
auto with_real_type(cudaDataType type, Use use) {
  switch (type) {
    case CUDA_R_32F: return use(static_cast<float*>(nullptr));
    case CUDA_R_64F: return use(static_cast<double*>(nullptr));
    case CUDA_R_16F: return use(static_cast<_Float16*>(nullptr));
    case CUDA_R_16BF: return use(static_cast<Bfloat16*>(nullptr));
    case CUDA_R_8I: return use(static_cast<int8_t*>(nullptr));
    case CUDA_R_32I: return use(static_cast<int32_t*>(nullptr));
    default: heddle_unsupported(("matrix products of cudaDataType " + std::to_string(type)).c_str());
  }
}

double scalar_at(const void* bytes, cudaDataType type) {
  return with_real_type(type, [&]<class T>(T*) { return static_cast<double>(*static_cast<const T*>(bytes)); });
}

struct MatrixShape {
  int64_t rows, columns;
};

MatrixShape as_stored(const Matrix& matrix, int64_t rows, int64_t columns) {
  return matrix.transposed ? MatrixShape{columns, rows} : MatrixShape{rows, columns};
}

/// What the tensor cores multiply, if the product runs on them. An H100 takes .tf32 for all three fast modes.
std::optional<ptx::Type> tensor_core_type(const Product& p) {
  if (p.compute == CUBLAS_COMPUTE_16F_PEDANTIC || p.compute == CUBLAS_COMPUTE_32F_PEDANTIC) return std::nullopt;
  if (p.a.type == CUDA_R_16F) return ptx::Type::f16;
  if (p.a.type == CUDA_R_16BF) return ptx::Type::bf16;
  const bool is_fast = p.compute == CUBLAS_COMPUTE_32F_FAST_TF32 || p.compute == CUBLAS_COMPUTE_32F_FAST_16F ||
                       p.compute == CUBLAS_COMPUTE_32F_FAST_16BF;
  return p.a.type == CUDA_R_32F && is_fast ? std::optional(ptx::Type::tf32) : std::nullopt;
}

/// The elements of a result that depend on an undefined one.
class Spoilt {
 public:
  /// What an element of an operand goes into.
  enum Reach : uint8_t { row, column, element, all };

  void add(Reach reach, uint64_t index) {
    std::vector<bool>& marks = marks_.at(reach);
    if (marks.size() <= index) marks.resize(index + 1);
    marks[index] = true;
  }
  void blame(Reach reach, std::optional<OriginId> origin) {
    if (origin) origins_.at(reach) = *origin;
  }

  bool is_empty() const { return std::ranges::all_of(marks_, &std::vector<bool>::empty); }
  std::optional<OriginId> at(uint64_t i, uint64_t j, uint64_t rows) const {
    for (const auto& [reach, index] : {std::pair{row, i}, {column, j}, {element, (j * rows) + i}, {all, 0}}) {
      if (index < marks_.at(reach).size() && marks_.at(reach)[index]) return origins_.at(reach);
    }
    return std::nullopt;
  }

 private:
  std::array<std::vector<bool>, 4> marks_;
  std::array<OriginId, 4> origins_;
};

/// One member of a batch, computed in Real.
template <class Real>
class Member {
 public:
  Member(const Product& product, int64_t index, RoutineMemory& memory, Spoilt spoilt)
      : p_(product), index_(index), memory_(memory), spoilt_(std::move(spoilt)) {}

  void compute(Real alpha, Real beta) {
    const MatrixShape shape{p_.m, p_.n};
    // As in BLAS, an operand with a factor of 0 is not read.
    std::vector<Real> sum = beta != 0 ? load(p_.c, shape, Spoilt::element) : std::vector<Real>(p_.m * p_.n);
    for (Real& value : sum) value = p_.scalar_type == CUDA_R_16F ? static_cast<_Float16>(value * beta) : value * beta;
    if (alpha != 0 && p_.k != 0) add_product(alpha, sum);
    if (p_.bias.address != nullptr) {
      const std::vector<Real> bias = load(p_.bias, {p_.m, 1}, Spoilt::row);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += bias[i % p_.m];
    }
    for (Real& value : sum) value = activate(value);
    store(p_.d, shape, sum);
  }

 private:
  Strided bytes_of(const Matrix& matrix, MatrixShape shape) const {
    const uint64_t size = size_of(matrix.type);
    auto address = reinterpret_cast<uint64_t>(matrix.address);
    if (p_.batch.indirect)
      std::memcpy(&address, memory_.read({address + (index_ * sizeof address), 8}), sizeof address);
    return {address + (index_ * matrix.stride * size), shape.rows * size, static_cast<uint64_t>(shape.columns),
            matrix.leading * size};
  }

  std::vector<Real> load(const Matrix& matrix, MatrixShape shape, Spoilt::Reach reach) {
    const Strided place = bytes_of(matrix, shape);
    const std::byte* bytes = memory_.read(place, reach == Spoilt::element);
    memory_.require_own_device(place.address);
    const bool goes_by_row = (reach == Spoilt::row) != matrix.transposed;
    spoilt_.blame(reach, memory_.find_undefined(place, size_of(matrix.type), [&](uint64_t i, uint64_t j) {
      spoilt_.add(reach, reach == Spoilt::element ? (j * shape.rows) + i : goes_by_row ? i : j);
    }));
    std::vector<Real> values(shape.rows * shape.columns);
    with_real_type(matrix.type, [&]<class T>(T*) {
      for (int64_t j = 0; j < shape.columns; ++j) {
        std::copy_n(reinterpret_cast<const T*>(bytes) + (j * matrix.leading), shape.rows, &values[j * shape.rows]);
      }
    });
    return values;
  }

  void store(const Matrix& matrix, MatrixShape shape, const std::vector<Real>& values) const {
    const Strided place = bytes_of(matrix, shape);
    std::byte* bytes = memory_.write(place);
    memory_.require_own_device(place.address);
    const uint64_t size = size_of(matrix.type);
    for (int64_t j = 0; j < (spoilt_.is_empty() ? 0 : shape.columns); ++j) {
      for (int64_t i = 0; i < shape.rows; ++i) {
        if (const auto origin = spoilt_.at(i, j, shape.rows))
          memory_.spoil(place.address + (j * place.pitch) + (i * size), size, *origin);
      }
    }
    with_real_type(matrix.type, [&]<class T>(T*) {
      for (int64_t j = 0; j < shape.columns; ++j) {
        const Real* column = &values[j * shape.rows];
        std::transform(column, column + shape.rows, reinterpret_cast<T*>(bytes) + (j * matrix.leading),
                       [](Real value) { return static_cast<T>(value); });
      }
    });
  }

  void add_product(Real alpha, std::vector<Real>& sum) {
    const MatrixShape a = as_stored(p_.a, p_.m, p_.k), b = as_stored(p_.b, p_.k, p_.n);
    const std::vector<Real> left = load(p_.a, a, Spoilt::row), right = load(p_.b, b, Spoilt::column);
    if constexpr (std::is_same_v<Real, float>) {
      if (const auto type = tensor_core_type(p_)) return add_on_tensor_cores(*type, alpha, left, right, sum);
    }
    const auto gemm = std::get<std::is_same_v<Real, double>>(std::pair{&cblas_sgemm, &cblas_dgemm});
    const auto how = [](const Matrix& matrix) { return matrix.transposed ? CblasTrans : CblasNoTrans; };
    gemm(CblasColMajor, how(p_.a), how(p_.b), p_.m, p_.n, p_.k, alpha, left.data(), a.rows, right.data(), b.rows, 1,
         sum.data(), p_.m);
  }

  void add_on_tensor_cores(ptx::Type type, float alpha, const std::vector<float>& a, const std::vector<float>& b,
                           std::vector<float>& sum) const {
    std::vector<float> products(sum.size());
    heddle_multiply_on_tensor_cores({.multiplicand = type,
                                     .accumulator = p_.scalar_type == CUDA_R_16F ? ptx::Type::f16 : ptx::Type::f32,
                                     .m = static_cast<size_t>(p_.m),
                                     .n = static_cast<size_t>(p_.n),
                                     .k = static_cast<size_t>(p_.k),
                                     .a = a.data(),
                                     .b = b.data(),
                                     .a_is_transposed = p_.a.transposed,
                                     .b_is_transposed = p_.b.transposed,
                                     .sums = products.data()});
    for (size_t i = 0; i < sum.size(); ++i) sum[i] = std::fma(alpha, products[i], sum[i]);
  }

  Real activate(Real x) const {
    if (p_.activation == Activation::none) return x;
    if (p_.activation == Activation::relu) return std::max<Real>(x, 0);
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
  }

  const Product& p_;
  int64_t index_;
  RoutineMemory& memory_;
  Spoilt spoilt_;
};

constexpr const char* kRoutine = "a cuBLAS product";

bool is_valid(const Product& p) {
  const auto fits = [](int64_t number) { return number >= 0 && number <= INT_MAX; };
  return fits(p.m) && fits(p.n) && fits(p.k) && fits(p.batch.count) && p.alpha != nullptr && p.beta != nullptr &&
         p.a.holds(p.m, p.k) && p.b.holds(p.k, p.n) && p.c.holds(p.m, p.n) && p.d.holds(p.m, p.n);
}

void run(const Product& product, double alpha, double beta, const Spoilt& spoilt, RoutineMemory& memory) {
  for (int64_t index = 0; index < product.batch.count; ++index) {
    if (product.d.type == CUDA_R_64F || product.d.type == CUDA_R_32I) {
      Member<double>(product, index, memory, spoilt).compute(alpha, beta);
    } else {
      Member<float>(product, index, memory, spoilt).compute(static_cast<float>(alpha), static_cast<float>(beta));
    }
  }
}

}  // namespace

cublasStatus_t refuse(const Product& product, cublasStatus_t status, Cause cause) {
  heddle_routine_refused(cause, kRoutine, cublasGetStatusName(status), product.d.address);
  return status;
}

cublasStatus_t enqueue(const Product& product, cudaStream_t stream) {
  if (!is_valid(product)) return refuse(product, CUBLAS_STATUS_INVALID_VALUE, "routine-refused");
  heddle_routine_accepted(kRoutine, product.d.address);
  if (product.d.type == CUDA_R_8I) heddle_unsupported("matrix products with 8-bit results");
  if (product.m == 0 || product.n == 0) return CUBLAS_STATUS_SUCCESS;
  const cudaDataType type = product.scalar_type;
  Routine routine = [=](RoutineMemory& memory) {
    Spoilt spoilt;
    const auto scalar = [&](const void* address) {
      const Strided place{reinterpret_cast<uint64_t>(address), size_of(type)};
      const double value = scalar_at(memory.read(place), type);
      spoilt.blame(Spoilt::all,
                   memory.find_undefined(place, place.width, [&](uint64_t, uint64_t) { spoilt.add(Spoilt::all, 0); }));
      return value;
    };
    const double alpha = scalar(product.alpha), beta = scalar(product.beta);
    run(product, alpha, beta, spoilt, memory);
  };
  if (is_complex(product.d.type)) {
    routine = complex_product(product);
  } else if (!product.scalars_on_device) {
    routine = std::bind_front(run, product, scalar_at(product.alpha, type), scalar_at(product.beta, type), Spoilt{});
  }
  return heddle_enqueue_routine(stream, kRoutine, routine) == 0 ? CUBLAS_STATUS_SUCCESS
                                                                : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace heddle::blas

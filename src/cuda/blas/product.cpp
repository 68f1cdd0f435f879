// A matrix product on OpenBLAS. Narrow types are widened to float and the result is rounded once, so it is at least as
// exact as cuBLAS's in any of its modes.
#include <cblas.h>

#include <algorithm>
#include <bit>
#include <climits>
#include <cmath>
#include <cstring>
#include <numbers>
#include <string>
#include <vector>

#include "cuda/blas/blas.h"
#include "cuda/bridge.h"
#include "cuda/routine.h"

namespace heddle::blas {
namespace {

struct Bfloat16 {
  explicit Bfloat16(double wide) {
    const auto word = std::bit_cast<uint32_t>(static_cast<float>(wide));
    bits = std::isnan(wide) ? 0x7fff : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
  }
  operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
  uint16_t bits;
};

/// Calls `use` with a null pointer to the type.
template <class Use>
auto with_type(cudaDataType type, Use use) {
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

uint64_t size_of(cudaDataType type) {
  return with_type(type, [](auto* element) { return sizeof *element; });
}

double scalar_at(const void* bytes, cudaDataType type) {
  return with_type(type, [&]<class T>(T*) { return static_cast<double>(*static_cast<const T*>(bytes)); });
}

struct Shape {
  int64_t rows, columns;
};

Shape as_stored(const Matrix& matrix, int64_t rows, int64_t columns) {
  return matrix.transposed ? Shape{columns, rows} : Shape{rows, columns};
}

/// One member of a batch, computed in Real.
template <class Real>
class Member {
 public:
  Member(const Product& product, int64_t index, RoutineMemory& memory) : p_(product), index_(index), memory_(memory) {}

  void compute(Real alpha, Real beta) {
    const Shape shape{p_.m, p_.n};
    // As in BLAS, an operand with a factor of 0 is not read.
    std::vector<Real> sum = beta != 0 ? load(p_.c, shape) : std::vector<Real>(p_.m * p_.n);
    for (Real& value : sum) value *= beta;
    if (alpha != 0 && p_.k != 0) add_product(alpha, sum);
    if (p_.bias.address != nullptr) {
      const std::vector<Real> bias = load(p_.bias, {p_.m, 1});
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += bias[i % p_.m];
    }
    for (Real& value : sum) value = activate(value);
    store(p_.d, shape, sum);
  }

 private:
  Strided bytes_of(const Matrix& matrix, Shape shape) const {
    const uint64_t size = size_of(matrix.type);
    auto address = reinterpret_cast<uint64_t>(matrix.address);
    if (p_.indirect) std::memcpy(&address, memory_.read({address + (index_ * sizeof address), 8}), sizeof address);
    return {address + (index_ * matrix.stride * size), shape.rows * size, static_cast<uint64_t>(shape.columns),
            matrix.leading * size};
  }

  std::vector<Real> load(const Matrix& matrix, Shape shape) const {
    const std::byte* bytes = memory_.read(bytes_of(matrix, shape));
    std::vector<Real> values(shape.rows * shape.columns);
    with_type(matrix.type, [&]<class T>(T*) {
      for (int64_t j = 0; j < shape.columns; ++j) {
        std::copy_n(reinterpret_cast<const T*>(bytes) + (j * matrix.leading), shape.rows, &values[j * shape.rows]);
      }
    });
    return values;
  }

  void store(const Matrix& matrix, Shape shape, const std::vector<Real>& values) const {
    std::byte* bytes = memory_.write(bytes_of(matrix, shape));
    with_type(matrix.type, [&]<class T>(T*) {
      for (int64_t j = 0; j < shape.columns; ++j) {
        const Real* column = &values[j * shape.rows];
        std::transform(column, column + shape.rows, reinterpret_cast<T*>(bytes) + (j * matrix.leading),
                       [](Real value) { return static_cast<T>(value); });
      }
    });
  }

  void add_product(Real alpha, std::vector<Real>& sum) const {
    const Shape a = as_stored(p_.a, p_.m, p_.k), b = as_stored(p_.b, p_.k, p_.n);
    const auto gemm = std::get<std::is_same_v<Real, double>>(std::pair{&cblas_sgemm, &cblas_dgemm});
    const auto how = [](const Matrix& matrix) { return matrix.transposed ? CblasTrans : CblasNoTrans; };
    gemm(CblasColMajor, how(p_.a), how(p_.b), p_.m, p_.n, p_.k, alpha, load(p_.a, a).data(), a.rows,
         load(p_.b, b).data(), b.rows, 1, sum.data(), p_.m);
  }

  Real activate(Real x) const {
    if (p_.activation == Activation::none) return x;
    if (p_.activation == Activation::relu) return std::max<Real>(x, 0);
    return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + (0.044715 * x * x * x))));
  }

  const Product& p_;
  int64_t index_;
  RoutineMemory& memory_;
};

bool is_valid(const Product& p) {
  const auto fits = [](int64_t number) { return number >= 0 && number <= INT_MAX; };
  const auto holds = [&](const Matrix& matrix, int64_t rows, int64_t columns) {
    return fits(matrix.leading) && matrix.leading >= std::max<int64_t>(as_stored(matrix, rows, columns).rows, 1);
  };
  return fits(p.m) && fits(p.n) && fits(p.k) && fits(p.batch) && p.alpha != nullptr && p.beta != nullptr &&
         holds(p.a, p.m, p.k) && holds(p.b, p.k, p.n) && holds(p.c, p.m, p.n) && holds(p.d, p.m, p.n);
}

void run(const Product& product, double alpha, double beta, RoutineMemory& memory) {
  for (int64_t index = 0; index < product.batch; ++index) {
    if (product.d.type == CUDA_R_64F || product.d.type == CUDA_R_32I) {
      Member<double>(product, index, memory).compute(alpha, beta);
    } else {
      Member<float>(product, index, memory).compute(static_cast<float>(alpha), static_cast<float>(beta));
    }
  }
}

}  // namespace

cublasStatus_t enqueue(const Product& product, cudaStream_t stream) {
  if (!is_valid(product)) return CUBLAS_STATUS_INVALID_VALUE;
  if (product.d.type == CUDA_R_8I) heddle_unsupported("matrix products with 8-bit results");
  if (product.m == 0 || product.n == 0) return CUBLAS_STATUS_SUCCESS;
  const cudaDataType type = product.scalar_type;
  Routine routine = [=](RoutineMemory& memory) {
    const auto scalar = [&](const void* address) {
      return scalar_at(memory.read({reinterpret_cast<uint64_t>(address), size_of(type)}), type);
    };
    run(product, scalar(product.alpha), scalar(product.beta), memory);
  };
  if (!product.scalars_on_device) {
    routine = std::bind_front(run, product, scalar_at(product.alpha, type), scalar_at(product.beta, type));
  }
  return heddle_enqueue_routine(stream, "a cuBLAS product", routine) == 0 ? CUBLAS_STATUS_SUCCESS
                                                                          : CUBLAS_STATUS_EXECUTION_FAILED;
}

}  // namespace heddle::blas

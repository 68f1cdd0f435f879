// What the stand-ins for cuBLAS and cuBLASLt share.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <cstdint>

#include "cuda/stand_ins/operands.h"
#include "cuda/stand_ins/stand_in.h"

struct cublasContext {
  cudaStream_t stream = nullptr;
  cublasPointerMode_t pointer_mode = CUBLAS_POINTER_MODE_HOST;
  cublasMath_t math_mode = CUBLAS_DEFAULT_MATH;
  cublasAtomicsMode_t atomics_mode = CUBLAS_ATOMICS_NOT_ALLOWED;
  int sm_count_target = 0;
};

// A function with its twin for 64-bit sizes, and then for several types of element.
#define BOTH_WIDTHS(name, ...) STAND_IN(name, __VA_ARGS__) STAND_IN(name##_64, __VA_ARGS__)
#define REAL_TYPES(name, ...) BOTH_WIDTHS(cublasS##name, __VA_ARGS__) BOTH_WIDTHS(cublasD##name, __VA_ARGS__)
#define COMPLEX_TYPES(name, ...) BOTH_WIDTHS(cublasC##name, __VA_ARGS__) BOTH_WIDTHS(cublasZ##name, __VA_ARGS__)
#define ALL_TYPES(name, ...) REAL_TYPES(name, __VA_ARGS__) COMPLEX_TYPES(name, __VA_ARGS__)

namespace heddle::blas {

using namespace stand_in;

struct Vector {
  Vector(const void* address, cudaDataType type, int64_t step) : address(address), type(type), step(step) {}
  Vector(const auto* address, int64_t step) : Vector(address, type_of(address), step) {}

  Array first(int64_t count) const { return vector_at(address, type, count, step); }
  bool operator==(const Vector&) const = default;

  const void* address;
  cudaDataType type;
  int64_t step;
};

/// Stored by column.
struct Matrix {
  const void* address = nullptr;
  cudaDataType type = CUDA_R_32F;
  int64_t leading = 0;
  int64_t stride = 0;  // in elements, from one member of the batch to the next
  bool transposed = false, conjugated = false;

  /// `rows` and `columns` are those after any transpose, and the elements are in the order in which they are stored.
  Array elements(int64_t rows, int64_t columns) const {
    return array_at(address, type, {{transposed ? columns : rows, 1}, {transposed ? rows : columns, leading}});
  }
  bool holds(int64_t rows, int64_t columns) const {
    return rows >= 0 && columns >= 0 && leading >= std::max<int64_t>(transposed ? columns : rows, 1);
  }
};

inline Matrix matrix_at(const void* address, cudaDataType type, int64_t leading,
                        cublasOperation_t operation = CUBLAS_OP_N, int64_t stride = 0) {
  return {address, type, leading, stride, operation != CUBLAS_OP_N, operation == CUBLAS_OP_C};
}

Matrix matrix_at(const auto* address, int64_t leading, cublasOperation_t operation = CUBLAS_OP_N, int64_t stride = 0) {
  return matrix_at(address, type_of(address), leading, operation, stride);
}

/// For a batch that is given as an array of pointers.
template <class T>
Matrix matrices_at(T* const* pointers, int64_t leading, cublasOperation_t operation = CUBLAS_OP_N) {
  return matrix_at(pointers, type_of(static_cast<T*>(nullptr)), leading, operation);
}

struct Batch {
  int64_t count = 1;
  bool indirect = false;  // each operand's address is that of an array of pointers

  Matrix member(auto& operands, Matrix all, int64_t index) const {
    all.address =
        indirect ? operands.read_pointer(all.address, index) : advance(all.address, all.type, index * all.stride);
    return all;
  }
};

inline bool has_device_scalars(cublasHandle_t handle) {
  return handle != nullptr && handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
}

Scalar scalar(cublasHandle_t handle, const auto* address) {
  return {address, type_of(address), has_device_scalars(handle)};
}

struct Call {
  cublasHandle_t handle;
  const char* name;
  const void* result;
  bool is_valid = true, is_empty = false;
};

/// Puts the routine in the handle's stream, or reports that cuBLAS refuses the call.
cublasStatus_t submit(const Call& call, const Routine& routine);

enum class Activation : uint8_t { none, relu, gelu };

/// d = activation(alpha a b + beta c + bias), where d has m rows and n columns.
struct Product {
  int64_t m = 0, n = 0, k = 0;
  const void *alpha = nullptr, *beta = nullptr;
  cudaDataType scalar_type = CUDA_R_32F;
  bool scalars_on_device = false;
  Matrix a, b, c, d;
  Batch batch;
  Matrix bias;  // one column, if it has an address
  Activation activation = Activation::none;
  cublasComputeType_t compute = CUBLAS_COMPUTE_32F;
};

/// Reports that the product is never computed, and returns the status.
cublasStatus_t refuse(const Product& product, cublasStatus_t status, Cause cause);
cublasStatus_t enqueue(const Product& product, cudaStream_t stream);
Routine complex_product(const Product& product);

/// The absolute value that BLAS's asum and amax use, and so the search for a pivot.
inline double magnitude(Complex value) { return std::abs(value.real()) + std::abs(value.imag()); }

}  // namespace heddle::blas

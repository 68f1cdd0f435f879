// Matrix products.
#include "cuda/blas/blas.h"

using namespace heddle::blas;

namespace {

Matrix operand(const void* address, cudaDataType type, int leading, int64_t stride = 0,
               cublasOperation_t operation = CUBLAS_OP_N) {
  return {address, type, leading, stride, operation != CUBLAS_OP_N};
}

cudaDataType scalar_type_of(cublasComputeType_t compute) {
  switch (static_cast<int>(compute)) {
    // C programs still pass a cudaDataType here, and cuBLAS accepts it.
    case CUDA_R_16F:
    case CUBLAS_COMPUTE_16F:
    case CUBLAS_COMPUTE_16F_PEDANTIC: return CUDA_R_16F;
    case CUDA_R_64F:
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return CUDA_R_64F;
    case CUDA_R_32I:
    case CUBLAS_COMPUTE_32I:
    case CUBLAS_COMPUTE_32I_PEDANTIC: return CUDA_R_32I;
    default: return CUDA_R_32F;
  }
}

cublasStatus_t multiply(cublasHandle_t handle, Product product) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  product.d = product.c;
  product.scalars_on_device = handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE;
  return enqueue(product, handle->stream);
}

}  // namespace

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m,
                                          int n, int k, const void* alpha, const void* a, cudaDataType type_a, int lda,
                                          long long stride_a, const void* b, cudaDataType type_b, int ldb,
                                          long long stride_b, const void* beta, void* c, cudaDataType type_c, int ldc,
                                          long long stride_c, int batch, cublasComputeType_t compute,
                                          cublasGemmAlgo_t /*algorithm*/) {
  return multiply(handle, {m,
                           n,
                           k,
                           alpha,
                           beta,
                           scalar_type_of(compute),
                           false,
                           operand(a, type_a, lda, stride_a, op_a),
                           operand(b, type_b, ldb, stride_b, op_b),
                           operand(c, type_c, ldc, stride_c),
                           {},
                           batch});
}

cublasStatus_t cublasGemmBatchedEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n,
                                   int k, const void* alpha, const void* const* a, cudaDataType type_a, int lda,
                                   const void* const* b, cudaDataType type_b, int ldb, const void* beta, void* const* c,
                                   cudaDataType type_c, int ldc, int batch, cublasComputeType_t compute,
                                   cublasGemmAlgo_t /*algorithm*/) {
  return multiply(handle, {m,
                           n,
                           k,
                           alpha,
                           beta,
                           scalar_type_of(compute),
                           false,
                           operand(a, type_a, lda, 0, op_a),
                           operand(b, type_b, ldb, 0, op_b),
                           operand(c, type_c, ldc),
                           {},
                           batch,
                           true});
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                            const void* alpha, const void* a, cudaDataType type_a, int lda, const void* b,
                            cudaDataType type_b, int ldb, const void* beta, void* c, cudaDataType type_c, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, 0, b, type_b, ldb, 0, beta, c,
                                    type_c, ldc, 0, 1, compute, algorithm);
}

cublasStatus_t cublasSgemmEx(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,
                             const float* alpha, const void* a, cudaDataType type_a, int lda, const void* b,
                             cudaDataType type_b, int ldb, const float* beta, void* c, cudaDataType type_c, int ldc) {
  return cublasGemmEx(handle, op_a, op_b, m, n, k, alpha, a, type_a, lda, b, type_b, ldb, beta, c, type_c, ldc,
                      CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}

// The forms whose operands all have one type. typed_gemm.inc lists them.
#define TYPED_GEMM(plain, strided, batched, T, type)                                                                 \
  cublasStatus_t strided(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, \
                         const T* alpha, const T* a, int lda, long long stride_a, const T* b, int ldb,               \
                         long long stride_b, const T* beta, T* c, int ldc, long long stride_c, int batch) {          \
    return multiply(handle, {m,                                                                                      \
                             n,                                                                                      \
                             k,                                                                                      \
                             alpha,                                                                                  \
                             beta,                                                                                   \
                             type,                                                                                   \
                             false,                                                                                  \
                             operand(a, type, lda, stride_a, op_a),                                                  \
                             operand(b, type, ldb, stride_b, op_b),                                                  \
                             operand(c, type, ldc, stride_c),                                                        \
                             {},                                                                                     \
                             batch});                                                                                \
  }                                                                                                                  \
  cublasStatus_t batched(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k, \
                         const T* alpha, const T* const* a, int lda, const T* const* b, int ldb, const T* beta,      \
                         T* const* c, int ldc, int batch) {                                                          \
    return multiply(handle, {m,                                                                                      \
                             n,                                                                                      \
                             k,                                                                                      \
                             alpha,                                                                                  \
                             beta,                                                                                   \
                             type,                                                                                   \
                             false,                                                                                  \
                             operand(a, type, lda, 0, op_a),                                                         \
                             operand(b, type, ldb, 0, op_b),                                                         \
                             operand(c, type, ldc),                                                                  \
                             {},                                                                                     \
                             batch,                                                                                  \
                             true});                                                                                 \
  }                                                                                                                  \
  cublasStatus_t plain(cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, int m, int n, int k,   \
                       const T* alpha, const T* a, int lda, const T* b, int ldb, const T* beta, T* c, int ldc) {     \
    return strided(handle, op_a, op_b, m, n, k, alpha, a, lda, 0, b, ldb, 0, beta, c, ldc, 0, 1);                    \
  }
#include "cuda/blas/typed_gemm.inc"

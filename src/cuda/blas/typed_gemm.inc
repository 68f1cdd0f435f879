TYPED_GEMM(cublasHgemm, cublasHgemmStridedBatched, cublasHgemmBatched, __half, CUDA_R_16F)
TYPED_GEMM(cublasSgemm_v2, cublasSgemmStridedBatched, cublasSgemmBatched, float, CUDA_R_32F)
TYPED_GEMM(cublasDgemm_v2, cublasDgemmStridedBatched, cublasDgemmBatched, double, CUDA_R_64F)

// What the stand-ins for closed libraries check. The argument picks a scenario.
// The comment on a mistake's line names the scenario and its cause.
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusparse.h>

#include <cstdio>
#include <string>
#include <vector>

/// 64 floats, of which the first are 1 and the rest unwritten.
float* floats(int written = 64) {
  float* values;
  cudaMalloc(&values, 64 * sizeof(float));
  cudaMemcpy(values, std::vector<float>(64, 1).data(), written * sizeof(float), cudaMemcpyHostToDevice);
  cudaDeviceSynchronize();
  return values;
}

int* integers(const std::vector<int>& given) {
  int* values;
  cudaMalloc(&values, given.size() * sizeof(int));
  cudaMemcpy(values, given.data(), given.size() * sizeof(int), cudaMemcpyHostToDevice);
  return values;
}

void fetch(const float* values, int count = 64) {
  float host[64];
  cudaMemcpy(host, values, count * sizeof(float), cudaMemcpyDeviceToHost);
}

__global__ void twice(float* values) { values[threadIdx.x] *= 2; }

cudaStream_t other_stream() {
  cudaStream_t stream;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

const float kOne = 1, kZero = 0;

// clang-format off
void blas(const std::string& name, float* x, float* y) {
  cublasHandle_t h;
  cublasCreate(&h);
  const auto upper = CUBLAS_FILL_MODE_UPPER;
  const auto plain = CUBLAS_OP_N;
  float sum = 0;
  if (name == "valid_unwritten_elements_stay_apart") cublasSaxpy(h, 64, &kOne, floats(10), 1, y, 1), fetch(y, 10);
  if (name == "valid_unwritten_rows_stay_apart") cublasSgemv(h, CUBLAS_OP_T, 8, 8, &kOne, floats(40), 8, x, 1, &kZero, y, 1), fetch(y, 5);
  if (name == "valid_other_triangle") cublasStrsv(h, upper, plain, CUBLAS_DIAG_UNIT, 8, floats(63), 8, y, 1), fetch(y);
  if (name == "valid_vector_beside_its_triangle") cublasStrsv(h, upper, plain, CUBLAS_DIAG_NON_UNIT, 7, x, 8, x + 1, 1);
  if (name == "valid_interleaved_streams") cublasSscal(h, 32, &kOne, x, 2), cublasSetStream(h, other_stream()), cublasSscal(h, 32, &kOne, x + 1, 2);
  if (name == "valid_dot_waits") cublasSetStream(h, other_stream()), cublasSdot(h, 64, x, 1, y, 1, &sum), twice<<<1, 64>>>(x);
  if (name == "long_vector") cublasSaxpy(h, 33, &kOne, x, 2, y, 1);  // long_vector: operand-out-of-bounds
  if (name == "huge_vector") cublasSscal_64(h, int64_t{1} << 62, &kOne, x, 1);  // huge_vector: operand-out-of-bounds
  if (name == "host_vector") cublasSscal(h, 1, &kOne, &sum, 1);  // host_vector: operand-out-of-bounds
  if (name == "shifted_copy") cublasScopy(h, 32, x, 1, x + 1, 1);  // shifted_copy: result-overlaps-operand
  if (name == "unwritten_term") cublasSdot(h, 64, floats(63), 1, y, 1, &sum);  // unwritten_term: undefined-value-reaches-host
  if (name == "unwritten_element") cublasSaxpy(h, 64, &kOne, floats(10), 1, y, 1), fetch(y, 11);  // unwritten_element: undefined-value-reaches-host
  if (name == "unwritten_maximum") cublasIsamax(h, 64, floats(63), 1, reinterpret_cast<int*>(&sum));  // unwritten_maximum: undefined-value-reaches-host
  if (name == "unwritten_triangle") cublasStrsm(h, CUBLAS_SIDE_LEFT, upper, plain, CUBLAS_DIAG_NON_UNIT, 8, 1, &kOne, floats(63), 8, y, 8), fetch(y, 1);  // unwritten_triangle: undefined-value-reaches-host
  if (name == "axpy_beside_a_kernel") twice<<<1, 64, 0, other_stream()>>>(x), cublasSaxpy(h, 64, &kOne, x, 1, y, 1);  // axpy_beside_a_kernel: unordered-streams
  if (name == "other_device") cudaSetDevice(1), cublasSscal(h, 64, &kOne, x, 1);  // other_device: foreign-memory
}

void random_numbers(const std::string& name, float* x, float* y) {
  curandGenerator_t g;
  curandCreateGenerator(&g, CURAND_RNG_PSEUDO_DEFAULT);
  if (name == "valid_random_input") x = floats(0), curandGenerateUniform(g, x, 64), twice<<<1, 64>>>(x), fetch(x);
  if (name == "bytes_for_count") curandGenerateUniform(g, x, 64 * sizeof(float));  // bytes_for_count: operand-out-of-bounds
  if (name == "odd_count") curandGenerateNormal(g, x, 63, 0, 1);  // odd_count: random-count
  if (name == "long_words") curandGenerateLongLong(g, reinterpret_cast<unsigned long long*>(x), 2);  // long_words: random-word-size
  if (name == "random_beside_a_kernel") curandGenerateUniform(g, x, 64), twice<<<1, 64, 0, other_stream()>>>(x);  // random_beside_a_kernel: unordered-streams
  if (name == "generator_in_two_streams") curandGenerateUniform(g, x, 64), curandSetStream(g, other_stream()), curandGenerateUniform(g, y, 64);  // generator_in_two_streams: unordered-streams
  if (name == "valid_generator_handed_over") curandGenerateUniform(g, x, 64), cudaDeviceSynchronize(), curandSetStream(g, other_stream()), curandGenerateUniform(g, y, 64), curandDestroyGenerator(g);
  if (name == "unsupported_function") curandGeneratePoisson(g, reinterpret_cast<unsigned*>(x), 64, 1);
}

void transforms(const std::string& name, float* x, float* y) {
  const auto complex = [](float* values) { return reinterpret_cast<cufftComplex*>(values); };
  cufftHandle pair, forth, back;
  cufftPlan1d(&pair, 16, CUFFT_C2C, 2);
  cufftPlan1d(&forth, 64, CUFFT_R2C, 1);
  cufftPlan1d(&back, 16, CUFFT_C2R, 1);
  if (name == "valid_unwritten_members_stay_apart") cufftExecC2C(pair, complex(floats(32)), complex(y), CUFFT_FORWARD), fetch(y, 32);
  if (name == "unwritten_padding") cufftExecC2C(pair, complex(floats(30)), complex(y), CUFFT_FORWARD), fetch(y, 1);  // unwritten_padding: undefined-value-reaches-host
  if (name == "no_room_in_place") cufftExecR2C(forth, x, complex(x));  // no_room_in_place: operand-out-of-bounds
  if (name == "input_used_again") cufftExecC2R(back, complex(x), y), twice<<<1, 64>>>(x), fetch(x);  // input_used_again: undefined-value-reaches-host
  if (name == "misaligned_reals") cufftExecC2R(back, complex(x), y + 1);  // misaligned_reals: transform-arguments
  if (name == "plan_of_another_type") cufftExecC2R(forth, complex(x), y);  // plan_of_another_type: transform-type
  const auto in_place = [&](float* values) { cufftExecC2C(pair, complex(values), complex(values), CUFFT_FORWARD); };
  if (name == "plan_in_two_streams") in_place(x), cufftSetStream(pair, other_stream()), cufftExecC2C(pair, complex(y), complex(y), CUFFT_FORWARD);  // plan_in_two_streams: unordered-streams
  if (name == "valid_plan_with_two_work_areas") cufftSetWorkArea(pair, nullptr), in_place(x), cufftSetStream(pair, other_stream()), in_place(y);
  if (name == "destroyed_plan") cufftDestroy(back), cufftExecC2R(back, complex(x), y);  // destroyed_plan: transform-without-plan
}

/// y = A x, where A is 2 x 2 with three entries.
void multiply(const std::vector<int>& offsets, const std::vector<int>& columns, float* values, float* y, int length = 2) {
  cusparseHandle_t h;
  cusparseSpMatDescr_t a;
  cusparseDnVecDescr_t in, out;
  cusparseCreate(&h);
  cusparseCreateCsr(&a, 2, 2, 3, integers(offsets), integers(columns), values, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F);
  cusparseCreateDnVec(&in, length, floats(), CUDA_R_32F);
  cusparseCreateDnVec(&out, 2, y, CUDA_R_32F);
  cusparseSpMV(h, CUSPARSE_OPERATION_NON_TRANSPOSE, &kOne, a, in, &kZero, out, CUDA_R_32F, CUSPARSE_SPMV_ALG_DEFAULT, nullptr);
}

void sparse(const std::string& name, float* x, float* y) {
  if (name == "valid_unwritten_entries_stay_apart") multiply({0, 2, 3}, {0, 1, 1}, floats(2), y), fetch(y, 1);
  if (name == "unwritten_entry") multiply({0, 2, 3}, {0, 1, 1}, floats(2), y), fetch(y, 2);  // unwritten_entry: undefined-value-reaches-host
  if (name == "offsets_too_few") multiply({0, 2}, {0, 1, 1}, x, y);  // offsets_too_few: operand-out-of-bounds
  if (name == "columns_from_one") multiply({0, 2, 3}, {1, 2, 2}, x, y);  // columns_from_one: sparse-index
  if (name == "lengths_for_offsets") multiply({0, 2, 1}, {0, 1, 1}, x, y);  // lengths_for_offsets: sparse-offsets
  if (name == "vector_too_long") multiply({0, 2, 3}, {0, 1, 1}, x, y, 3);  // vector_too_long: routine-refused
}
// clang-format on

int main(int, char** argv) {
  float *x = floats(), *y = floats();
  blas(argv[1], x, y);
  random_numbers(argv[1], x, y);
  transforms(argv[1], x, y);
  sparse(argv[1], x, y);
  cudaDeviceReset();
  puts("ok");
}

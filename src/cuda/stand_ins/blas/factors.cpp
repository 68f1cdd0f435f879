// LU factors of batches of small matrices. LAPACK cannot do without pivots, which cuBLAS can, so this eliminates
// itself.
#include <algorithm>
#include <utility>

#include "cuda/stand_ins/blas/blas.h"

using namespace heddle;
using namespace heddle::blas;

namespace {

/// Replaces `a` by L and U. Returns the position, from 1, of the first pivot that is 0, or else 0.
template <class Number>
double eliminate(int64_t n, std::vector<Number>& a, std::vector<Number>* pivots) {
  double singular_at = 0;
  for (int64_t k = 0; k < n; ++k) {
    Number* column = &a[k * n];
    if (pivots != nullptr) {
      const int64_t row = std::ranges::max_element(column + k, column + n, {}, magnitude) - column;
      pivots->push_back(row + 1.0);
      for (int64_t j = 0; j < n; ++j) std::swap(a[(j * n) + k], a[(j * n) + row]);
    }
    if (column[k] == 0.0 && singular_at == 0) singular_at = k + 1.0;
    for (int64_t i = k + 1; i < n && column[k] != 0.0; ++i) column[i] /= column[k];
    for (int64_t j = k + 1; j < n; ++j) {
      for (int64_t i = k + 1; i < n; ++i) a[(j * n) + i] -= column[i] * a[(j * n) + k];
    }
  }
  return singular_at;
}

cublasStatus_t factor(cublasHandle_t handle, int64_t n, Matrix a, int* pivots, int* info, int64_t count) {
  const auto body = [=]<class Number>(Operands<Number>& io) {
    for (int64_t index = 0; index < count; ++index) {
      const Array elements = Batch{count, true}.member(io, a, index).elements(n, n);
      std::vector<Number> values = io.read(elements, Sharing::replaced), rows;
      const double singular_at = eliminate(n, values, pivots != nullptr ? &rows : nullptr);
      const Number zero = io.chosen_by(values, 0);
      for (Number& row : rows) row += zero;
      io.write(elements, values);
      if (pivots != nullptr) io.write(vector_at(pivots + (index * n), CUDA_R_32I, n), rows);
      if (info != nullptr) io.write(vector_at(info + index, CUDA_R_32I, 1), {singular_at + zero});
    }
  };
  return submit({handle, "cuBLAS's getrfBatched", a.address, a.holds(n, n) && count >= 0, n == 0},
                routine_of(a.type, body));
}

cublasStatus_t getrf(cublasHandle_t handle, int n, auto* a, int leading, int* pivots, int* info, int count) {
  return factor(handle, n, matrices_at(a, leading), pivots, info, count);
}

}  // namespace

STAND_IN(cublasSgetrfBatched, getrf)
STAND_IN(cublasDgetrfBatched, getrf)
STAND_IN(cublasCgetrfBatched, getrf)
STAND_IN(cublasZgetrfBatched, getrf)

#include "eigen/views.hpp"

namespace examples::eigen {

MatrixView as_matrix(const weft::Tensor<double, weft::strided>& tensor) {
  const auto [rows, columns] = tensor.sizes<2>();
  // Eigen is column-major, so its outer stride is the step from one column to the next.
  return {tensor.data(), rows, columns, AnyStride(tensor.stride(1), tensor.stride(0))};
}

weft::Tensor<double, weft::strided> as_tensor(Eigen::Ref<Eigen::MatrixXd, 0, AnyStride> matrix) {
  return weft::from_blob(matrix.data(), {matrix.rows(), matrix.cols()}, {matrix.rowStride(), matrix.colStride()});
}

}  // namespace examples::eigen

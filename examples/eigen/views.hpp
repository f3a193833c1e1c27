#pragma once

#include <Eigen/Core>
#include <weft/weft.hpp>

// Neither view copies or owns anything, so what it looks at must outlive it.
namespace examples::eigen {

using AnyStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;
using MatrixView = Eigen::Map<Eigen::MatrixXd, Eigen::Unaligned, AnyStride>;

/// A tensor with two axes, in any layout, as an Eigen matrix.
MatrixView as_matrix(const weft::Tensor<double, weft::strided>& tensor);

/// An Eigen matrix or vector, or a block of one, as a tensor with two axes.
weft::Tensor<double, weft::strided> as_tensor(Eigen::Ref<Eigen::MatrixXd, 0, AnyStride> matrix);

}  // namespace examples::eigen

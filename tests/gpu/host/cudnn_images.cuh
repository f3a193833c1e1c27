#pragma once

#include <cstdint>
#include <vector>

#include "libraries/cudnn_descriptors.hpp"
#include "library_mock.hpp"

// The tensors of the stand-in for cuDNN, which reaches their memory through the descriptors alone.
namespace weft::detail::gpu::cudnn {

/// The strides of a dense tensor in a format, as cudnnSetTensorNdDescriptorEx works them out.
inline AxisInts packed_strides(TensorFormat format, int rank, const AxisInts& sizes) {
  AxisInts strides{};
  Index step = 1;
  const auto next = [&](int axis) {
    strides[axis] = static_cast<int>(step);
    step *= sizes[axis];
  };
  if (format == TensorFormat::nhwc) next(1);
  for (int axis = rank - 1; axis > 1; --axis) next(axis);
  if (format == TensorFormat::nchw) next(1);
  next(0);
  return strides;
}

inline bool is_packed(const TensorDescriptor& d, TensorFormat format) {
  return d.strides == packed_strides(format, d.rank, d.sizes);
}

/// A tensor's values as row-major doubles. One with two spatial axes has a depth of 1.
class Images {
 public:
  explicit Images(const TensorDescriptor& d) : type_(d.type) {
    mock::require(d.rank == 4 || d.rank == 5, "a tensor has 4 or 5 axes");
    mock::require(is_floating(d.type), "a tensor is floating");
    for (int axis = 0; axis < d.rank; ++axis) {
      mock::require(d.sizes[axis] > 0 && d.strides[axis] > 0, "sizes and strides are positive");
      const int slot = axis < 2 ? axis : axis + 5 - d.rank;
      sizes[slot] = d.sizes[axis];
      strides_[slot] = d.strides[axis];
    }
    mock::require(sizes[0] * sizes[1] * pixels() <= mock::libraries.max_elements, "a tensor has under 2^31 elements");
    values_.resize(sizes[0] * sizes[1] * pixels());
  }
  explicit Images(const FilterDescriptor& d)
      : Images(TensorDescriptor{d.type, d.rank, d.sizes, packed_strides(d.format, d.rank, d.sizes)}) {}

  Index pixels() const { return sizes[2] * sizes[3] * sizes[4]; }
  double* plane(Index item, Index channel) { return values_.data() + (item * sizes[1] + channel) * pixels(); }

  void load(const void* data) {
    check_address(data);
    for (std::size_t at = 0; at < values_.size(); ++at) values_[at] = mock::load(data, type_, offset(at));
  }
  void store(void* data) const {
    check_address(data);
    for (std::size_t at = 0; at < values_.size(); ++at) mock::store(data, type_, offset(at), values_[at]);
  }

  Index sizes[5] = {1, 1, 1, 1, 1};

 private:
  static void check_address(const void* data) {
    mock::require(data != nullptr && reinterpret_cast<std::uintptr_t>(data) % 16 == 0, "data is aligned to 16 bytes");
  }

  Index offset(Index index) const {
    Index result = 0;
    for (int axis = 4; axis >= 0; index /= sizes[axis--]) result += index % sizes[axis] * strides_[axis];
    return result;
  }

  DType type_;
  Index strides_[5] = {};
  std::vector<double> values_;
};

/// A place in a window, and the pixel of the input that it covers.
struct Reach {
  Index tap, pixel;
};

/// For each pixel of the output, the places of its window that lie inside the input.
inline std::vector<std::vector<Reach>> reaches(const TensorDescriptor& input, const TensorDescriptor& output,
                                               const int* window, const SpatialInts& padding, const SpatialInts& stride,
                                               const SpatialInts& dilation) {
  mock::require(input.rank == output.rank && input.type == output.type, "input and output have one rank and type");
  mock::require(input.sizes[0] == output.sizes[0], "input and output have one batch size");
  std::vector<std::vector<Reach>> all{{{0, 0}}};
  for (int axis = 0; axis < input.rank - 2; ++axis) {
    const Index inputs = input.sizes[axis + 2], outputs = output.sizes[axis + 2];
    mock::require(window[axis] > 0 && padding[axis] >= 0 && stride[axis] > 0 && dilation[axis] > 0,
                  "settings are positive");
    const Index room = inputs + 2 * padding[axis] - ((window[axis] - 1) * dilation[axis] + 1);
    mock::require(room >= 0 && outputs == 1 + room / stride[axis], "the output has the size that the input implies");
    std::vector<std::vector<Reach>> longer;
    for (const std::vector<Reach>& outer : all) {
      for (Index position = 0; position < outputs; ++position) {
        std::vector<Reach>& found = longer.emplace_back();
        for (const Reach& before : outer) {
          for (Index tap = 0; tap < window[axis]; ++tap) {
            const Index at = position * stride[axis] - padding[axis] + tap * dilation[axis];
            if (at >= 0 && at < inputs) found.push_back({before.tap * window[axis] + tap, before.pixel * inputs + at});
          }
        }
      }
    }
    all = std::move(longer);
  }
  return all;
}

}  // namespace weft::detail::gpu::cudnn

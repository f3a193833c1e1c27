#pragma once

#include <concepts>
#include <cstddef>
#include <type_traits>
#include <utility>

#include "weft/core/allocator.hpp"
#include "weft/core/element.hpp"
#include "weft/core/shape.hpp"
#include "weft/cpu/load_store.hpp"
#include "weft/cpu/lookahead.hpp"
#include "weft/cpu/rounding.hpp"
#include "weft/cpu/simd.hpp"

// Matmul and convolution see their operands through these views. A view hides its element type behind the function
// that packs it, so the kernels are compiled once for each `Real` (float or double) and take any mix of types.

namespace weft::detail::kernels {
inline namespace WEFT_ISA {

struct MatrixCopy {
  Index rows, columns;
  Index from_row_stride, from_column_stride, to_row_stride, to_column_stride;
  /// Fills each row up to a whole vector with zeros. The destination's column stride is then 1.
  bool pad;
};

template <class From, class To>
[[gnu::noinline]] void copy_transposing(const From* from, To* to, MatrixCopy copy) {
  constexpr int width = lanes<From>;
  using Vector = Vec<Compute<From>>;
  Vector edge[width];
  // The inner loop runs along the side whose lines lie further apart, so that few of them are open at once.
  const bool downwards = copy.from_column_stride > copy.to_row_stride;
  for (Index outer = 0; outer < (downwards ? copy.columns : copy.rows); outer += width) {
    for (Index inner = 0; inner < (downwards ? copy.rows : copy.columns); inner += width) {
      const Index row = downwards ? inner : outer, column = downwards ? outer : inner;
      const From* const source = from + row + column * copy.from_column_stride;
      To* const target = to + row * copy.to_row_stride + column;
      const Index rows = smaller(width, copy.rows - row), columns = smaller(width, copy.columns - column);
      const bool whole = rows == width && columns == width;
      Vector block[width];
      if (whole) {
#pragma GCC unroll 16
        for (int line = 0; line < width; ++line) block[line] = load(source + line * copy.from_column_stride);
      } else {
        for (int line = 0; line < width; ++line) {
          edge[line] = line < columns ? load(source + line * copy.from_column_stride, rows) : Vector(0);
        }
#pragma GCC unroll 16
        for (int line = 0; line < width; ++line) block[line] = edge[line];
      }
      transpose(block);
      if (whole && !Half<To>) {
#pragma GCC unroll 16
        for (int line = 0; line < width; ++line) store(target + line * copy.to_row_stride, block[line]);
      } else {
#pragma GCC unroll 16
        for (int line = 0; line < width; ++line) edge[line] = block[line];
        for (int line = 0; line < rows; ++line) {
          store(target + line * copy.to_row_stride, edge[line], copy.pad ? width : columns);
        }
      }
    }
  }
}

template <class From, class To>
[[gnu::noinline]] void copy_matrix(const void* erased_from, void* erased_to, MatrixCopy copy) {
  constexpr int width = lanes<From>;
  const auto* from = static_cast<const From*>(erased_from);
  auto* to = static_cast<To*>(erased_to);
  if (!copy.pad && (copy.to_column_stride != 1 || copy.columns == 1) && copy.to_row_stride == 1) {
    copy = {copy.columns, copy.rows, copy.from_column_stride, copy.from_row_stride, copy.to_column_stride, 1, false};
  }
  const bool dense = copy.to_column_stride == 1, straight = copy.from_column_stride == 1 || copy.columns == 1;
  const bool repeated = copy.from_column_stride == 0 && !copy.pad;
  if (dense && !straight && !repeated && copy.from_row_stride == 1 && copy.rows > 1) {
    return copy_transposing(from, to, copy);
  }
  const Index written = copy.pad ? round_up(copy.columns, width) : copy.columns;
  for (Index row = 0; row < copy.rows; ++row) {
    const From* const source = from + row * copy.from_row_stride;
    To* const target = to + row * copy.to_row_stride;
    Index column = 0;
    if (dense && straight) {
      for (; column + width <= copy.columns; column += width) store(target + column, load(source + column));
      if (column < written) store(target + column, load(source + column, copy.columns - column), written - column);
    } else if (dense && repeated) {
      const Vec<Compute<From>> value = static_cast<Compute<From>>(*source);
      for (; column < written; column += width) store(target + column, value, written - column);
    } else {
      for (; column < copy.columns; ++column) {
        target[column * copy.to_column_stride] = static_cast<To>(source[column * copy.from_column_stride]);
      }
      for (; column < written; ++column) target[column] = To{};
    }
  }
}

/// Elements at `data[row * row_stride + column * column_stride]`, of any type that computes in Real.
template <class Real, bool writable>
class MatrixView {
  template <class T>
  using Pointer = std::conditional_t<writable, T*, const T*>;

 public:
  MatrixView() = default;
  template <class T>
  requires std::same_as<Compute<std::remove_const_t<T>>, Real> MatrixView(T* data, Index row_step, Index column_step)
      : row_stride(row_step), column_stride(column_step), data_(data), element_bytes_(sizeof(T)) {
    if constexpr (writable) {
      copy_ = copy_matrix<Real, T>;
    } else {
      copy_ = copy_matrix<std::remove_const_t<T>, Real>;
    }
  }

  explicit operator bool() const { return data_ != nullptr; }
  /// The elements, if a kernel can use them where they lie; null if they need converting.
  Pointer<Real> native() const { return holds<Real>() && !rounding_ ? data<Real>() : nullptr; }
  template <class T>
  bool holds() const {
    return element_bytes_ == sizeof(T);
  }
  template <class T>
  Pointer<T> data() const {
    return static_cast<Pointer<T>>(data_);
  }

  /// The same elements, which are float or bf16, read at 16-bit precision. Null reads them as they are.
  MatrixView rounded(const AutocastKernels* rounding) const requires(!writable) {
    MatrixView result = *this;
    result.rounding_ = rounding;
    return result;
  }
  const AutocastKernels* rounding() const { return rounding_; }

  /// The memory of `runs` runs of `length` consecutive elements, which start `stride` elements apart.
  Lookahead::Range memory(Index runs, Index length, Index stride, Index twin = 0) const {
    return {static_cast<const std::byte*>(data_), runs, length * element_bytes_, stride * element_bytes_,
            twin * element_bytes_};
  }

  MatrixView shifted(Index elements) const {
    MatrixView result = *this;
    result.data_ = static_cast<Pointer<std::byte>>(data_) + elements * element_bytes_;
    return result;
  }
  MatrixView from(Index row, Index column) const { return shifted(row * row_stride + column * column_stride); }
  MatrixView with_strides(Index row_step, Index column_step) const {
    MatrixView result = *this;
    result.row_stride = row_step;
    result.column_stride = column_step;
    return result;
  }
  MatrixView transposed() const { return with_strides(column_stride, row_stride); }

  /// Copies the top left corner into rows that lie `pitch` apart.
  void read(Real* to, Index pitch, Index rows, Index columns, bool pad = false) const requires(!writable) {
    copy_(data_, to, {rows, columns, row_stride, column_stride, pitch, 1, pad});
    if constexpr (std::same_as<Real, float>) {
      if (rounding_ && holds<float>()) rounding_->round(to, pitch, rows, columns);
    }
  }
  void write(const Real* from, Index pitch, Index rows, Index columns) const requires writable {
    copy_(from, data_, {rows, columns, pitch, 1, row_stride, column_stride, false});
  }

  Index row_stride = 0, column_stride = 0;

 private:
  Pointer<void> data_ = nullptr;
  Index element_bytes_ = 0;
  void (*copy_)(const void*, void*, MatrixCopy) = nullptr;
  const AutocastKernels* rounding_ = nullptr;
};

template <class Real>
using InputMatrix = MatrixView<Real, false>;
template <class Real>
using OutputMatrix = MatrixView<Real, true>;

/// Workspace that is allocated when first needed, as operands that are used in place need none.
template <class T>
class LazyScratch {
 public:
  LazyScratch() = default;
  LazyScratch(const LazyScratch&) = delete;
  LazyScratch& operator=(const LazyScratch&) = delete;
  ~LazyScratch() { release(); }

  /// Room for `count` elements. Growing loses the contents. It is never null, as kernels offset it at any size.
  T* reserve(Index count) {
    const std::size_t bytes = static_cast<std::size_t>(larger(count, 1)) * sizeof(T);
    if (bytes > bytes_) grow(bytes);
    return data_;
  }
  T* data() const { return data_; }

 private:
  [[gnu::noinline]] void grow(std::size_t bytes) {
    release();
    data_ = static_cast<T*>(Allocator::instance().allocate(bytes));
    bytes_ = bytes;
  }
  void release() {
    if (bytes_ != 0) Allocator::instance().deallocate(data_, std::exchange(bytes_, 0));
  }

  T* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// Adds to the first `count` values the `copies - 1` runs that follow them, `pitch` apart, in order.
template <class Real>
[[gnu::noinline]] void add_partial_sums(Real* first, Index count, Index copies, Index pitch) {
  for (Index copy = 1; copy < copies; ++copy) {
    for (Index at = 0; at < count; at += lanes<Real>) {
      store(first + at, load(first + at, count - at) + load(first + copy * pitch + at, count - at), count - at);
    }
  }
}

/// At least `count` Reals, and an odd number of cache lines: rows that lie this far apart spread over all cache sets.
template <class Real>
constexpr Index uncrowded(Index count) {
  constexpr Index line = 64 / sizeof(Real);
  return (ceil_div(count, line) | 1) * line;
}

/// The size of the parts when `total` is cut evenly into as few as can each be `most` or less.
constexpr Index even_part(Index total, Index most) {
  return total <= most ? larger(total, 1) : ceil_div(total, ceil_div(total, most));
}

}  // namespace WEFT_ISA
}  // namespace weft::detail::kernels

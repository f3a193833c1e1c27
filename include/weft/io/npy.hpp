#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "weft/io/file_format.hpp"
#include "weft/io/npy_header.hpp"
#include "weft/tensor/tensor.hpp"

// A .npy file is a mark, two bytes of version, the header's length, the header, and one array's elements.
namespace weft {
namespace detail {

inline constexpr Index max_npy_header_bytes = 1'000'000;

template <class Lazy = void>
class NpyReader {
 public:
  /// Checks the whole header, and that the array fits the file.
  explicit NpyReader(const FileName& path) : file_("load_npy", path) {
    check_format<Lazy>(file_, FileFormat::npy, "a .npy file");
    const std::string text = read_header();
    const NpyHeader<Lazy> header(file_, text);
    elements_ = header.elements;
    elements_.start = data_start_;
    fortran_order_ = header.fortran_order;
    const Index end = data_start_ + smaller(elements_.bytes(), file_.size() - data_start_);
    if (file_.text(end, smaller(file_.size() - end, npy_magic.size())) == npy_magic) {
      file_.reject({"holds several arrays, one after another, expected one.\nSave each to a file of its own."});
    }
    file_.check_data_size(data_start_, elements_.bytes());
  }

  void check_type(DType wanted) const {
    const DType held = elements_.type.dtype;
    if (held == wanted) return;
    file_.reject(
        {"is read as ", held, ", expected ", wanted, ".\nUse cast<", wanted, ">(load_npy<", held, ">(path))."});
  }

  Ref<Body> tensor() const {
    Ref<Body> stored = elements_.read(file_, "its array");
    if (!fortran_order_) return stored;
    Strides strides = stored->shape;
    for (int axis = 0; axis < strides.rank(); ++axis) strides[axis] = stored->shape.product(0, axis);
    return dense_copy(*view_of(*stored, stored->shape, strides, LayoutKind::strided), LayoutKind::contiguous);
  }

 private:
  /// The next `bytes` before the data.
  std::string take(Index bytes) {
    if (data_start_ + bytes > file_.size()) {
      file_.reject({"is truncated: it has ", file_.size(), " bytes, expected at least ", data_start_ + bytes, "."});
    }
    data_start_ += bytes;
    return file_.text(data_start_ - bytes, bytes);
  }

  Index take_number(int bytes) {
    Index number = 0;
    take(bytes).copy(reinterpret_cast<char*>(&number), bytes);
    return number;
  }

  std::string read_header() {
    if (take(npy_magic.size()) != npy_magic) file_.reject({"is not a .npy file: it does not begin with \\x93NUMPY."});
    const Index major = take_number(1), minor = take_number(1);
    if (major < 1 || major > 3 || minor != 0) {
      file_.reject({"has format version ", major, ".", minor, ", expected 1.0, 2.0 or 3.0."});
    }
    const Index length = take_number(major == 1 ? 2 : 4);
    if (length > max_npy_header_bytes) {
      file_.reject({"has a header of ", length, " bytes, expected at most ", max_npy_header_bytes, "."});
    }
    return take(length);
  }

  InputFile file_;
  Index data_start_ = 0;
  StoredElements<Lazy> elements_ = {};
  bool fortran_order_ = false;
};

}  // namespace detail

/// Stores a tensor of any layout and device for numpy.load. Whatever happens, the file at `path` is wholly old or
/// wholly new.
template <class Lazy = void>
void save_npy(const detail::FileName& path, const TensorBase& tensor) {
  constexpr std::string_view op = "save_npy";
  detail::Body& source = detail::body(tensor);
  if (source.wrapped) {
    detail::fail(op, {"'tensor' is a wrapper, expected a plain tensor.\nUse unwrap, or to_layout<contiguous>."});
  }
  if (source.dtype == DType::bf16) {
    detail::fail(op, {"'tensor' holds bf16, expected a type that NumPy has.\n"
                      "Save cast<float>(tensor), which is exact, or use save_safetensors."});
  }
  detail::check_has_values(op, source, "'tensor'");
  const std::string start = detail::concat({detail::npy_magic, std::string_view("\1\0", 2)});
  const std::string header = detail::npy_header<Lazy>(source.dtype, source.shape, start.size() + 2);
  const auto length = static_cast<std::uint16_t>(header.size());
  detail::ReplacementFile file(op, path);
  file.write(start.data(), static_cast<Index>(start.size()));
  file.write(&length, sizeof length);
  file.write(header.data(), length);
  detail::write_elements<Lazy>(file, source);
  file.commit();
}

/// The array in a file from numpy.save, as a contiguous tensor. int8, int16 and uint16 are read as i32, and uint32 and
/// uint64 as i64.
template <std::same_as<AnyTensor> Result = AnyTensor>
Result load_npy(const detail::FileName& path) {
  return Result(detail::NpyReader<detail::Once<Result>>(path).tensor());
}

/// The same for a file that is read as Ts. It throws for any other, and never converts.
template <Element T>
Tensor<T> load_npy(const detail::FileName& path) {
  const detail::NpyReader<detail::Once<T>> reader(path);
  reader.check_type(dtype_of<T>);
  return Tensor<T>(reader.tensor());
}

}  // namespace weft

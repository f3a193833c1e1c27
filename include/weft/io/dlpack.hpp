#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <utility>

#include "weft/gpu/devices.hpp"
#include "weft/tensor/tensor.hpp"

// The target weft::dlpack defines WEFT_DLPACK. Other programs need no dlpack.h.
#ifdef WEFT_DLPACK
#include <dlpack/dlpack.h>

namespace weft {
namespace detail::dlpack {

/// By DType. Old headers have no name for the code of bool, which is 6.
inline constexpr std::uint8_t type_codes[] = {kDLFloat, kDLFloat, kDLBfloat, kDLFloat, kDLInt, kDLInt, kDLUInt, 6};

/// What a consumer holds: the memory, and the shape and strides that `managed` points at.
template <class Managed>
struct Export {
  explicit Export(const Body& source) : storage(source.storage), shape(source.shape), strides(source.strides) {
    const Device device = device_of(source);
    managed.manager_ctx = this;
    managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->manager_ctx); };
    DLTensor& tensor = managed.dl_tensor;
    if (shape.numel() != 0) tensor.data = device.is_cuda() ? source.address() : source.data();
    tensor.device = {device.is_cuda() ? kDLCUDA : kDLCPU, device.index()};
    tensor.ndim = shape.rank();
    tensor.dtype = {type_codes[static_cast<int>(source.dtype)], static_cast<std::uint8_t>(8 * size_of(source.dtype)),
                    1};
    tensor.shape = shape.begin();
    tensor.strides = strides.begin();
    synchronize(device);  // so that the consumer may use any stream
    storage->add_loans(1);
  }
  Export(const Export&) = delete;
  Export& operator=(const Export&) = delete;
  ~Export() { storage->add_loans(-1); }

  Managed managed = {};
  Ref<Storage> storage;
  Shape shape;
  Strides strides;
};

inline const Body& exportable(std::string_view op, const TensorBase& x) {
  const Body& source = body(x);
  if (source.wrapped) fail(op, {"'x' is a wrapper, expected a plain tensor.\nUse unwrap, or to_layout<contiguous>."});
  check_has_values(op, source, "'x'");
  if (source.requires_grad || has_live_tangent(source)) {
    fail(op, {"'x' is being differentiated, and DLPack would lose its derivative.\nPass x.detach()."});
  }
  if (source.storage->stash) fail(op, {"'x' is a passing copy of another tensor, or a view of that.\nPass clone(x)."});
  announce_write(op, source);
  return source;
}

/// Calls a producer's deleter, once.
template <class Managed>
class Loan {
 public:
  explicit Loan(Managed* managed) : managed_(managed) {
    if (managed == nullptr) fail("from_dlpack", {"'managed' is null, expected a tensor."});
  }
  Loan(Loan&& other) noexcept : managed_(std::exchange(other.managed_, nullptr)) {}
  ~Loan() {
    if (managed_ != nullptr && managed_->deleter != nullptr) managed_->deleter(managed_);
  }

  const DLTensor& tensor() const { return managed_->dl_tensor; }

 private:
  Managed* managed_;
};

template <class Managed>
class LentStorage final : public Storage {
 public:
  LentStorage(Loan<Managed>&& loan, void* data, Index bytes, Device device, bool read_only)
      : Storage(data, static_cast<std::size_t>(bytes), device), loan_(std::move(loan)) {
    read_only_ = read_only;
  }

  /// The producer may reuse the memory at once, so what is queued on it has to be done.
  ~LentStorage() override {
    try {
      if (device().is_cuda()) gpu::installed<gpu::Runtime>->wait(device());
      if (pinned()) gpu::installed<gpu::Memory>->wait_for_copies(data_as_it_is());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a GPU that has failed says so at its next use
    }
  }

 private:
  Loan<Managed> loan_;
};

inline DType dtype_from(DLDataType type) {
  for (int k = 0; type.lanes == 1 && k <= static_cast<int>(DType::boolean); ++k) {
    if (type.code == type_codes[k] && type.bits == 8 * size_of(static_cast<DType>(k))) return static_cast<DType>(k);
  }
  constexpr const char* kinds[] = {"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
  fail("from_dlpack",
       {"the tensor holds ", type.code < 7 ? concat({kinds[type.code], type.bits}) : concat({"type code ", type.code}),
        type.lanes == 1 ? "" : concat({" in vectors of ", type.lanes}),
        ", expected float16, 32 or 64, bfloat16, int32, int64, uint8 or bool.\nConvert it first."});
}

inline Device device_from(const DLDevice& device) {
  // A newer producer may give a number that this header's enum cannot hold.
  std::int32_t type = 0;
  __builtin_memcpy(&type, &device.device_type, sizeof type);
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type != kDLCUDA) {
    fail("from_dlpack", {"the tensor is on device type ", type, ", expected 1 (CPU), 2 (CUDA) or 3 (pinned memory)."});
  }
  const int count = gpu::table<gpu::Runtime>().device_count();
  if (device.device_id < 0 || device.device_id >= count) {
    fail("from_dlpack", {"the tensor is on GPU ", device.device_id, ", expected one of the ", count, " there are."});
  }
  return Device::cuda(device.device_id);
}

inline Shape shape_from(const DLTensor& tensor) {
  if (tensor.ndim < 0 || tensor.ndim > max_rank) {
    fail("from_dlpack", {"the tensor has ", tensor.ndim, " axes, expected 0 to ", max_rank, "."});
  }
  if (tensor.ndim != 0 && tensor.shape == nullptr) fail("from_dlpack", {"'shape' is null, expected the sizes."});
  Shape shape;
  for (int axis = 0; axis < tensor.ndim; ++axis) shape.push_back(tensor.shape[axis]);
  check_sizes("from_dlpack", shape);
  return shape;
}

/// No strides means contiguous. One that is never used may be anything.
inline Strides strides_from(const DLTensor& tensor, const Shape& shape) {
  Strides strides = contiguous::strides(shape);
  if (tensor.strides == nullptr || shape.numel() == 0) return strides;
  Index extent = 1, reach = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    strides[axis] = tensor.strides[axis];
    if (strides[axis] < 0 || __builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) ||
        __builtin_add_overflow(extent, reach, &extent) || extent > Index{1} << 59) {
      fail("from_dlpack", {"axis ", axis, " has stride ", strides[axis],
                           ", expected one of 0 or more that stays within memory.\nPass a contiguous copy."});
    }
  }
  return strides;
}

template <class Managed>
AnyTensor adopt(Loan<Managed> loan, bool read_only) {
  const DLTensor& tensor = loan.tensor();
  Ref<Body> result(new Body);
  result->dtype = dtype_from(tensor.dtype);
  result->shape = shape_from(tensor);
  result->strides = strides_from(tensor, result->shape);
  result->layout = LayoutKind::strided;
  const Device device = device_from(tensor.device);
  const int width = size_of(result->dtype);
  std::byte* first = nullptr;
  if (result->shape.numel() != 0) {
    if (tensor.data == nullptr) fail("from_dlpack", {"'data' is null, expected memory for shape ", result->shape, "."});
    first = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  }
  if (reinterpret_cast<std::uintptr_t>(first) % width != 0) {
    fail("from_dlpack",
         {"the elements are misaligned, expected them at multiples of ", width, " bytes.\nPass a copy."});
  }
  const Index bytes = first == nullptr ? 0 : span_of(*result) * width;
  result->storage = Ref<Storage>(new LentStorage<Managed>(std::move(loan), first, bytes, device, read_only));
  return AnyTensor(std::move(result));
}

}  // namespace detail::dlpack

/// `x` for another library, without a copy. Its memory stays until the result's deleter is called, which the receiver
/// does once. For a tensor on a GPU, it waits for the work that is queued there.
inline DLManagedTensor* to_dlpack(const TensorBase& x) {
  const detail::Body& source = detail::dlpack::exportable("to_dlpack", x);
  if (source.storage->read_only()) {
    detail::fail("to_dlpack", {"'x' is read-only, which a DLManagedTensor cannot say.\nUse to_dlpack_versioned."});
  }
  return &(new detail::dlpack::Export<DLManagedTensor>(source))->managed;
}

/// Another library's tensor, without a copy. It takes `managed` over, even if it throws, and calls the deleter when
/// nothing uses the memory any more. The layout is strided, and `as<float>()` checks that it lies as contiguous.
inline AnyTensor from_dlpack(DLManagedTensor* managed) {
  return detail::dlpack::adopt(detail::dlpack::Loan(managed), false);
}

#ifdef DLPACK_FLAG_BITMASK_READ_ONLY
/// to_dlpack(), in the struct of DLPack 1.
inline DLManagedTensorVersioned* to_dlpack_versioned(const TensorBase& x) {
  const detail::Body& source = detail::dlpack::exportable("to_dlpack_versioned", x);
  DLManagedTensorVersioned* const managed = &(new detail::dlpack::Export<DLManagedTensorVersioned>(source))->managed;
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = source.storage->read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

/// If it is flagged as read-only, in-place ops on the tensor and its views throw.
inline AnyTensor from_dlpack(DLManagedTensorVersioned* managed) {
  detail::dlpack::Loan loan(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    detail::fail("from_dlpack",
                 {"got DLPack version ", managed->version.major, ", expected ", DLPACK_MAJOR_VERSION, "."});
  }
  return detail::dlpack::adopt(std::move(loan), (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0);
}
#endif

}  // namespace weft
#endif

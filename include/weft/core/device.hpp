#pragma once

#include <cstdint>
#include <string>

#include "weft/core/error.hpp"

namespace weft {

enum class DeviceKind : std::uint8_t { cpu, meta, cuda };

/// Where a tensor's elements live. It is a run-time value, and never part of a tensor's type.
class Device {
 public:
  static constexpr int max_index = 63;

  constexpr Device() = default;

  static constexpr Device cpu() { return {}; }
  /// Nowhere: a tensor there has a shape and a layout, but no memory and no values.
  static constexpr Device meta() { return {DeviceKind::meta, 0}; }
  /// An NVIDIA GPU. To put a tensor there, link weft::cuda.
  static constexpr Device cuda(int index = 0) {
    if (index < 0 || index > max_index) detail::fail("Device::cuda", {"'index' is ", index, ", expected 0 to 63."});
    return {DeviceKind::cuda, static_cast<std::uint8_t>(index)};
  }

  constexpr DeviceKind kind() const { return kind_; }
  /// Tells devices of one kind apart.
  constexpr int index() const { return index_; }
  constexpr bool is_cpu() const { return kind_ == DeviceKind::cpu; }
  constexpr bool is_meta() const { return kind_ == DeviceKind::meta; }
  constexpr bool is_cuda() const { return kind_ == DeviceKind::cuda; }

  friend constexpr bool operator==(Device, Device) = default;
  /// "cpu", "meta" or "cuda:0".
  friend std::string to_string(Device device) {
    return device.is_cuda() ? detail::concat({"cuda:", device.index()}) : device.is_meta() ? "meta" : "cpu";
  }

 private:
  constexpr Device(DeviceKind kind, std::uint8_t index) : kind_(kind), index_(index) {}

  DeviceKind kind_ = DeviceKind::cpu;
  std::uint8_t index_ = 0;
};

}  // namespace weft

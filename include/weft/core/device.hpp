#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

enum class DeviceKind : std::uint8_t { cpu, meta };

/// Where a tensor's elements live. It is a run-time value, and never part of a tensor's type.
class Device {
 public:
  constexpr Device() = default;
  static constexpr Device cpu() { return {}; }
  /// Nowhere: a tensor there has a shape and a layout, but no memory and no values.
  static constexpr Device meta() { return {DeviceKind::meta, 0}; }

  constexpr DeviceKind kind() const { return kind_; }
  /// Tells devices of one kind apart.
  constexpr int index() const { return index_; }
  constexpr bool is_meta() const { return kind_ == DeviceKind::meta; }

  friend constexpr bool operator==(Device, Device) = default;
  friend constexpr std::string_view to_string(Device device) { return device.is_meta() ? "meta" : "cpu"; }

 private:
  constexpr Device(DeviceKind kind, std::uint8_t index) : kind_(kind), index_(index) {}

  DeviceKind kind_ = DeviceKind::cpu;
  std::uint8_t index_ = 0;
};

}  // namespace weft

#pragma once

#include <cstdint>
#include <string_view>

namespace weft {

/// Where a tensor's elements live. It is a run-time value, and never part of a tensor's type.
class Device {
 public:
  static constexpr Device cpu() { return {}; }

  friend constexpr bool operator==(Device, Device) = default;
  friend constexpr std::string_view to_string(Device /*device*/) { return "cpu"; }
};

}  // namespace weft

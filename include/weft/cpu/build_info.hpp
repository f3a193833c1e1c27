#pragma once

#include <iosfwd>
#include <string_view>

#include "weft/cpu/isa.hpp"

namespace weft {

/// How this program was built. Streamed, it reads "weft 0.2.0, avx2 kernels (chosen at start-up), g++ 12.2.0".
struct BuildInfo {
  std::string_view version = "0.2.0";
  /// The CPU kernels in use: "baseline", "avx2", "avx512", "avx512_bf16" or "neon".
  std::string_view kernels;
  /// Whether they come from weft::portable, rather than from the compiler's flags.
  bool portable = false;
  std::string_view compiler;

  template <class Traits>
  friend auto& operator<<(std::basic_ostream<char, Traits>& stream, const BuildInfo& info) {
    return stream << "weft " << info.version << ", " << info.kernels << " kernels ("
                  << (info.portable ? "chosen at start-up" : "chosen when compiling") << "), " << info.compiler;
  }
};

/// The release, the compiler, and which kernels are in use.
inline BuildInfo build_info() {
  BuildInfo info;
  info.kernels = detail::kernels::instruction_set<>();
  info.portable = detail::kernels::is_dispatched;
#if defined(__clang__)
  info.compiler = __VERSION__;
#else
  info.compiler = "g++ " __VERSION__;
#endif
  return info;
}

}  // namespace weft

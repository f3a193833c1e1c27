#pragma once

namespace weft::detail {

/// Its address tells a type from all others.
template <class X>
inline constexpr char type_id = 0;

}  // namespace weft::detail

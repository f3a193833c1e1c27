#pragma once

#include <cstddef>
#include <cstring>
#include <new>
#include <type_traits>

#include "weft/core/ref.hpp"

namespace weft::detail {

/// How to keep a copy of an op or a formula whose type has been forgotten.
struct AttributeType {
  std::size_t size;
  void (*copy)(void* to, const void* from);
  /// Null for plain bytes, which can be compared too.
  void (*destroy)(void* object);
};

template <class X>
struct AttributeFunctions {
  [[gnu::cold]] static void copy(void* to, const void* from) {
    [[maybe_unused]] X* const object = new (to) X(*static_cast<const X*>(from));
#if __has_builtin(__builtin_clear_padding)
    if constexpr (std::is_trivially_copyable_v<X>) __builtin_clear_padding(object);
#endif
  }
  [[gnu::cold]] static void destroy(void* object) { static_cast<X*>(object)->~X(); }
};

template <class X>
constexpr AttributeType attribute_type() {
  if constexpr (std::is_trivially_copyable_v<X>) {
    return {sizeof(X), AttributeFunctions<X>::copy, nullptr};
  } else {
    return {sizeof(X), AttributeFunctions<X>::copy, AttributeFunctions<X>::destroy};
  }
}

/// A copy of an op or a formula.
class Attributes : public Counted {
 public:
  Attributes(const AttributeType& type, const void* from) : type_(type), bytes_(type.size) {
    type.copy(bytes_.first, from);
  }
  ~Attributes() override {
    if (type_.destroy != nullptr) type_.destroy(bytes_.first);
  }

  const void* get() const { return bytes_.first; }

  /// For two of one type. False where it cannot be told.
  bool same_as(const Attributes& other) const {
    return type_.destroy == nullptr && std::memcmp(get(), other.get(), type_.size) == 0;
  }

 private:
  struct Bytes {
    static constexpr std::align_val_t alignment{64};

    explicit Bytes(std::size_t size) : first(std::memset(operator new(size, alignment), 0, size)) {}
    Bytes(const Bytes&) = delete;
    Bytes& operator=(const Bytes&) = delete;
    ~Bytes() { operator delete(first, alignment); }

    void* first;
  };

  AttributeType type_;
  Bytes bytes_;
};

}  // namespace weft::detail

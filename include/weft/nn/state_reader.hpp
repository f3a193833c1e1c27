#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "weft/nn/state_dict.hpp"

// Checks on stored state, for whatever loads it.
namespace weft::detail {

[[gnu::noinline]] inline void check_stored(std::string_view op, std::string_view name, const TensorBase& stored,
                                           DType dtype, const Shape& shape) {
  if (stored.dtype() != dtype) fail(op, {"'", name, "' holds ", stored.dtype(), ", expected ", dtype, "."});
  check_shape(op, name, stored.shape(), shape);
}

/// "'a', 'b' and 7 more".
class NameList {
 public:
  void add(std::string_view name) {
    if (++count_ <= shown) text_ += concat({count_ == 1 ? "'" : ", '", name, "'"});
  }
  bool empty() const { return count_ == 0; }
  friend std::string to_string(const NameList& list) {
    if (list.empty()) return "none";
    return list.count_ <= shown ? list.text_ : concat({list.text_, " and ", list.count_ - shown, " more"});
  }

 private:
  static constexpr int shown = 8;
  std::string text_;
  Index count_ = 0;
};

/// Reads the state of an optimizer or a loader strictly: each entry is checked, and none may be left over.
template <class Dict = StateDict>
class StateReader {
 public:
  /// The entry "<kind>.version" says what the state belongs to, and in which format it is.
  StateReader(Dict state, std::string_view kind, i64 version) : rest_(std::move(state)) {
    const i64 stored = count(concat({kind, ".version"}));
    if (stored < 1 || stored > version) {
      fail(op, {"'", kind, ".version' is ", stored, ", expected ", version, ".\nA later release of weft may read it."});
    }
  }

  bool has(const std::string& name) const { return rest_.contains(name); }

  const AnyTensor& peek(const std::string& name) const {
    if (!has(name)) fail(op, {"'", name, "' is missing, expected what state_dict() of the same kind of object gives."});
    return rest_.at(name);
  }

  AnyTensor tensor(const std::string& name, DType dtype, const Shape& shape) {
    AnyTensor stored = peek(name);
    check_stored(op, name, stored, dtype, shape);
    check_has_values(op, body(stored), concat({"'", name, "'"}));
    rest_.erase(name);
    return stored;
  }

  template <class T>
  T number(const std::string& name) {
    return tensor(name, dtype_of<T>, {}).template as<T, strided>().item();
  }

  i64 count(const std::string& name) {
    const i64 value = number<i64>(name);
    if (value < 0 || value > i64{1} << 62) fail(op, {"'", name, "' is ", value, ", expected a count from 0 to 2^62."});
    return value;
  }

  void finish() const {
    NameList unexpected;
    for (const auto& entry : rest_) unexpected.add(entry.first);
    if (!unexpected.empty()) fail(op, {"got entries that nothing expects: ", unexpected, "."});
  }

  static constexpr std::string_view op = "load_state_dict";

 private:
  Dict rest_;
};

}  // namespace weft::detail

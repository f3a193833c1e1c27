#pragma once

#include <concepts>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "weft/nn/convert.hpp"
#include "weft/nn/state_reader.hpp"

namespace weft {
namespace detail {

/// Any function from a name to a name. <functional> costs too much to compile.
class Rename {
 public:
  Rename() = default;
  template <class F>
  requires std::is_invocable_r_v<std::string, const F&, const std::string&> Rename(F f) : f_(new Of<F>(std::move(f))) {}

  std::string operator()(const std::string& name) const { return f_ ? f_->call(name) : name; }

 private:
  struct Any : Counted {
    virtual std::string call(const std::string& name) const = 0;
  };
  template <class F>
  struct Of final : Any {
    explicit Of(F given) : f(std::move(given)) {}
    std::string call(const std::string& name) const override { return f(name); }
    F f;
  };

  Ref<Any> f_;
};

}  // namespace detail

struct LoadOptions {
  /// Whether a missing or unexpected name is an error. Otherwise it is reported, and the rest is loaded.
  bool strict = true;
  /// Gives the module's name for each stored one, or "" to leave it out.
  detail::Rename rename = {};
};

struct LoadResult {
  /// In alphabetical order: what the module has and the state lacks, and the reverse.
  std::vector<std::string> missing_keys, unexpected_keys;
};

namespace detail {

/// Works out every write first, and makes them only when nothing can fail.
template <class Dict = StateDict>
class Loader {
 public:
  Loader(const Dict& state, const Rename& rename) {
    for (const auto& [stored, tensor] : state) {
      const std::string name = rename(stored);
      if (name.empty() && !stored.empty()) continue;
      if (!unused_.emplace(name, tensor).second) fail(op, {"two tensors are renamed to '", name, "', expected one."});
    }
  }

  LoadResult load(const Dict& targets, bool strict) {
    for (const auto& [name, target] : targets) {
      if (const Ref<Body> value = take(name, body(target))) plan(name, target, value);
    }
    LoadResult result = report(targets, strict);
    for (const auto& entry : written_) writes_borrowed_ |= entry.first->borrowed();
    for (Write& write : writes_) {
      if (is_overwritten(*write.from)) write.from = dense_copy(*write.from, write.from->layout);
    }
    for (const Write& write : writes_) announce_write(op, *write.to);
    for (const auto& entry : written_) entry.first->bump_version();
    for (const Write& write : writes_) copy_elements(*write.to, *write.from);
    for (const auto& [wrapped, next] : recoded_) wrapped->exchange(*next);
    materialised_.commit();
    return result;
  }

 private:
  static constexpr std::string_view op = "load_state_dict";

  struct Write {
    const Body* to;
    Ref<Body> from;
  };

  bool is_overwritten(const Body& source) const {
    if (written_.contains(source.storage.get())) return true;
    if (!writes_borrowed_ && !source.storage->borrowed()) return false;
    for (const Write& write : writes_) {
      if (may_overlap(*write.to, source)) return true;
    }
    return false;
  }

  /// The stored value for `target`, in its element type and subclass. Null if there is none.
  Ref<Body> take(const std::string& name, const Body& target) {
    if (const auto found = unused_.find(name); found != unused_.end()) {
      const AnyTensor stored = found->second;
      unused_.erase(found);
      const bool converts = is_floating(stored.dtype()) && is_floating(target.dtype);
      check_stored(op, name, stored, converts ? stored.dtype() : target.dtype, target.shape);
      check_has_values(op, body(stored), concat({"'", name, "'"}));
      return conform(body(stored), target);
    }
    if (!target.wrapped) return {};
    const Array<InnerTensor>& inner = target.wrapped->inner;
    const Array<Ref<Body>> parts(inner.size());
    std::string_view present, absent;
    for (Index k = 0; k < inner.size(); ++k) {
      if (!inner[k].body) continue;
      parts[k] = take(concat({name, ".", inner[k].name}), *inner[k].body);
      (parts[k] ? present : absent) = inner[k].name;
    }
    if (present.empty()) return {};
    if (!absent.empty())
      fail(op, {"'", name, ".", absent, "' is missing, expected it beside '", name, ".", present, "'."});
    return wrapper_body(target.wrapped->around(parts));
  }

  void plan(const std::string& name, const AnyTensor& target, const Ref<Body>& value) {
    const auto [first, is_new] = values_.emplace(&body(target), Named{name, value});
    if (!is_new) {
      const Named& earlier = first->second;
      in_step(name, *earlier.value, value, [&](const std::string& /*part*/, const Body& a, const Ref<Body>& b) {
        if (a.wrapped || same_bits(a, *b)) return;
        fail(op, {"'", name, "' and '", earlier.name, "' differ, expected one value, as they are tied."});
      });
      return;
    }
    Ref<Body> destination = handle(target);
    if (target.device().is_meta() && materialised_.admits(name, target)) {
      destination = placed_on(body(target), device_of(*value), false);
      materialised_.add(route_for(body(target)), target, destination, {});
    }
    in_step(name, *destination, value, [&](const std::string& part, const Body& to, const Ref<Body>& from) {
      written_[to.storage.get()] = true;
      if (to.wrapped && to.wrapped->coded_by_attributes) {
        recoded_.emplace_back(to.wrapped, with_attributes(*to.wrapped, *from->wrapped));
      }
      if (to.wrapped) return;
      if (repeating_axis(to) >= 0) {
        fail(op, {"'", part, "' is an expanded view in the module, expected a tensor that can be written to."});
      }
      writes_.push_back({&to, from});
    });
  }

  /// Calls `f` for two tensors, and for each pair of tensors inside them.
  static void in_step(const std::string& name, const Body& a, const Ref<Body>& b,
                      FunctionRef<void(const std::string&, const Body&, const Ref<Body>&)> f) {
    check_shape(op, name, b->shape, a.shape);
    if (a.wrapped && !same_parts(a, *b)) {
      fail(op, {"'", name, "' would have other inner tensors, expected those of the module."});
    }
    f(name, a, b);
    for (Index k = 0; a.wrapped && k < a.wrapped->inner.size(); ++k) {
      const InnerTensor& inner = a.wrapped->inner[k];
      if (inner.body) in_step(concat({name, ".", inner.name}), *inner.body, b->wrapped->inner[k].body, f);
    }
  }

  LoadResult report(const Dict& targets, bool strict) const {
    LoadResult result;
    NameList missing, unexpected;
    for (const auto& [name, target] : targets) {
      if (!values_.contains(&body(target))) missing.add(result.missing_keys.emplace_back(name));
    }
    for (const auto& entry : unused_) unexpected.add(result.unexpected_keys.emplace_back(entry.first));
    if (strict && !(missing.empty() && unexpected.empty())) {
      fail(op, {"the names are not the module's.\nMissing: ", missing, ".\nUnexpected: ", unexpected,
                ".\nPass {.strict = false} to load the rest."});
    }
    return result;
  }

  struct Named {
    std::string name;
    Ref<Body> value;
  };

  Dict unused_;
  std::map<const Body*, Named> values_;
  std::vector<Write> writes_;
  /// Wrappers whose attributes come with their values, and what each becomes.
  std::vector<std::pair<Ref<Wrapped>, Ref<Wrapped>>> recoded_;
  std::map<Storage*, bool> written_;
  bool writes_borrowed_ = false;
  InPlacePlan<> materialised_{op};
};

}  // namespace detail

/// Copies `state`, which is any map of names to tensors, into `module`. Shapes must match, floating types and layouts
/// are converted, and one name will do for tied tensors. A wrapper takes its inner tensors, or a plain value. Tensors
/// on the meta device get memory. If it throws, nothing has changed.
template <class M, class State = StateDict>
LoadResult load_state_dict(const M& module, const State& state, const LoadOptions& options = {}) {
  const StateDict targets = detail::list_state(module, detail::Wrappers::whole);
  return detail::Loader<>(detail::list_state(state, detail::Wrappers::whole), options.rename)
      .load(targets, options.strict);
}

}  // namespace weft

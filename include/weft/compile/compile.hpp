#pragma once

#include <mutex>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "weft/compile/known_ops.hpp"
#include "weft/compile/recording.hpp"
#include "weft/compile/report.hpp"
#include "weft/tensor/checkpoint.hpp"

namespace weft {
namespace detail::graphs {

/// The history of a compiled function's last call. Copies of the function share it.
class LastCall : public Counted {
 public:
  LastCall(const CompileOptions& options, const KnownOps& known)
      : history_(new History(Ref(new Function(options, known)))) {}

  Ref<History> start() {
    const std::lock_guard lock(mutex_);
    return history_ = Ref(new History(history_->function));
  }

  Ref<History> get() const {
    const std::lock_guard lock(mutex_);
    return history_;
  }

 private:
  mutable std::mutex mutex_;
  Ref<History> history_;
};

/// Records the thread's ops until the end of the scope. Inside another compiled function, that one goes on recording.
template <class Lazy>
class RecordingScope {
 public:
  [[gnu::noinline]] explicit RecordingScope(LastCall& last) : outer_(modes.recorder), was_recording_(modes.recording) {
    Ref<History> history = last.start();
    if (was_recording_) return;
    if (outer_ != nullptr) outer_->finish();
    own_ = Ref(new Recording<Lazy>(std::move(history), false));
    modes.recorder = own_.get();
    modes.recording = true;
  }
  RecordingScope(const RecordingScope&) = delete;
  RecordingScope& operator=(const RecordingScope&) = delete;
  ~RecordingScope() {
    modes.recorder = outer_;
    modes.recording = was_recording_;
  }

  void finish() const {
    if (own_) own_->finish();
  }

 private:
  Recorder* outer_;
  bool was_recording_;
  Ref<Recording<Lazy>> own_;
};

/// `f()`, and then `finish()` once the call's temporaries are gone, whether it returns or throws.
template <class F, class Finish>
decltype(auto) call_then(const F& f, const Finish& finish) {
  try {
    if constexpr (std::is_void_v<decltype(f())>) {
      f();
      finish();
    } else {
      decltype(auto) result = f();
      finish();
      if constexpr (std::is_rvalue_reference_v<decltype(f())>) {
        return std::move(result);
      } else {
        return result;
      }
    }
  } catch (...) {
    finish();  // an op that fails here was called first, so its error wins
    throw;
  }
}

/// Ops run as they are called until the end of the scope.
template <class Lazy>
class Unrecorded {
 public:
  [[gnu::noinline]] explicit Unrecorded(const std::string& name) : was_recording_(modes.recording) {
    if (!was_recording_) return;
    static_cast<Recording<Lazy>*>(modes.recorder)->break_graph(concat({"'", name, "' is not allowed in a graph"}));
    modes.recording = false;
  }
  Unrecorded(const Unrecorded&) = delete;
  Unrecorded& operator=(const Unrecorded&) = delete;
  ~Unrecorded() { modes.recording = was_recording_; }

 private:
  bool was_recording_;
};

}  // namespace detail::graphs

/// What compile() gives. F is a reference if the function is not its own.
template <class F>
class Compiled {
 public:
  Compiled(F&& f, const CompileOptions& options)
      : f_(std::forward<F>(f)), last_(new detail::graphs::LastCall(options, detail::graphs::known_ops<F>())) {}

  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) {
    return call(f_, std::forward<Arguments>(arguments)...);
  }
  template <class... Arguments>
  decltype(auto) operator()(Arguments&&... arguments) const {
    return call(f_, std::forward<Arguments>(arguments)...);
  }

  /// What the last call did.
  CompileReport report() const { return CompileReport(*last_->get()); }

  /// The function or module that is called.
  std::remove_reference_t<F>& function() { return f_; }
  const std::remove_reference_t<F>& function() const { return f_; }

 private:
  template <class G, class... Arguments>
  decltype(auto) call(G& f, Arguments&&... arguments) const {
    const detail::graphs::RecordingScope<detail::Once<F>> scope(*last_);
    return detail::graphs::call_then([&]() -> decltype(auto) { return f(std::forward<Arguments>(arguments)...); },
                                     [&] { scope.finish(); });
  }

  F f_;
  detail::Ref<detail::graphs::LastCall> last_;
};

/// A function that gives what `f` gives, for any arguments and results, by recording its ops and running them fused.
/// `f` is called every time, so it reads its captures afresh and may branch as it likes. It is copied or moved, but a
/// named one that cannot be copied, such as a module, is referred to.
template <class F>
auto compile(F&& f, const CompileOptions& options = {}) {
  using Kept = detail::Kept<F>;
  if constexpr (std::is_reference_v<Kept>) {
    return Compiled<Kept>(f, options);
  } else {
    return Compiled<Kept>(Kept(std::forward<F>(f)), options);
  }
}

/// `f`, whose ops join the graph of a compiled caller, under a name for the report. Any function's ops do; this also
/// says so in the program.
template <class F>
auto allow_in_graph(std::string name, F&& f) {
  return [name = std::move(name), kept = std::tuple<detail::Kept<F>>(std::forward<F>(f))]<class... Arguments>(
             Arguments&&... arguments) -> decltype(auto) {
    if (detail::modes.recording)
      static_cast<detail::graphs::Recording<detail::Once<F>>*>(detail::modes.recorder)->note_inlined(name);
    return std::get<0>(kept)(std::forward<Arguments>(arguments)...);
  };
}

/// `f`, which a compiled caller runs outside its graphs: what is pending runs first, and its own ops run at once.
template <class F>
auto disallow_in_graph(std::string name, F&& f) {
  return [name = std::move(name), kept = std::tuple<detail::Kept<F>>(std::forward<F>(f))]<class... Arguments>(
             Arguments&&... arguments) -> decltype(auto) {
    const detail::graphs::Unrecorded<detail::Once<F>> scope(name);
    return std::get<0>(kept)(std::forward<Arguments>(arguments)...);
  };
}

}  // namespace weft

#pragma once

#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/common.cuh"

// A kernel cannot throw, and the host does not wait to hear from it. So it notes the fault and skips the access, and
// the next synchronisation throws.
namespace weft::detail::gpu {

class FaultKinds {
 public:
  static FaultKinds& instance() {
    static auto* const kinds = new FaultKinds;
    return *kinds;
  }

  /// A number above 0 for this message, in which "{value}" and "{limit}" stand for what the kernel reports.
  int kind_of(std::string_view op, std::string_view message) {
    const std::lock_guard lock(mutex_);
    std::size_t at = 0;
    while (at < kinds_.size() && (kinds_[at].op != op || kinds_[at].message != message)) ++at;
    if (at == kinds_.size()) kinds_.push_back({std::string(op), std::string(message)});
    return static_cast<int>(at) + 1;
  }

  [[noreturn]] void raise(const Fault& fault) {
    const std::lock_guard lock(mutex_);
    Kind kind = kinds_.at(fault.kind - 1);
    fill_in(kind.message, "{value}", fault.value);
    fill_in(kind.message, "{limit}", fault.limit);
    fail(kind.op, {kind.message, "\nThe GPU found this in an earlier call, whose result is not to be trusted."});
  }

 private:
  struct Kind {
    std::string op, message;
  };

  static void fill_in(std::string& text, std::string_view name, Index number) {
    if (const auto at = text.find(name); at != std::string::npos) text.replace(at, name.size(), concat({number}));
  }

  std::mutex mutex_;
  std::vector<Kind> kinds_;
};

}  // namespace weft::detail::gpu

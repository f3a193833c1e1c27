#pragma once

#include <atomic>
#include <utility>

namespace weft::detail {

/// The base of objects that Ref shares. Unlike std::shared_ptr, it adds next to no code for each type or each copy.
class Counted {
 public:
  Counted() = default;
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  virtual ~Counted() = default;

  int use_count() const { return count_.load(std::memory_order_acquire); }

  static void retain(Counted* object) noexcept {
    if (object != nullptr) object->count_.fetch_add(1, std::memory_order_relaxed);
  }

  [[gnu::noinline]] static void release(Counted* object) noexcept {
    if (object == nullptr) return;
    if (object->use_count() == 1 || object->count_.fetch_sub(1, std::memory_order_acq_rel) == 1) destroy(object);
  }

  /// How many of the owners depend on the object staying as it is: see Claim.
  int claims() const { return claims_.load(std::memory_order_acquire); }
  static void add_claims(Counted* object, int change) noexcept {
    if (object != nullptr) object->claims_.fetch_add(change, std::memory_order_acq_rel);
  }

 private:
  // What a destructor releases waits in a list, so that a graph a million nodes deep unwinds in a loop.
  static void destroy(Counted* object) noexcept {
    static thread_local Counted* waiting = nullptr;
    static thread_local bool draining = false;
    object->next_to_destroy_ = std::exchange(waiting, object);
    if (std::exchange(draining, true)) return;
    while (waiting != nullptr) delete std::exchange(waiting, waiting->next_to_destroy_);
    draining = false;
  }

  std::atomic<int> count_{1}, claims_{0};
  Counted* next_to_destroy_ = nullptr;
};

/// Shared ownership of a Counted. T may be incomplete wherever the pointer is not followed.
template <class T>
class Ref {
 public:
  Ref() = default;
  /// Takes over a newly made object.
  explicit Ref(T* object) : object_(object) {}
  Ref(const Ref& other) noexcept : object_(other.object_) { Counted::retain(object_); }
  Ref(Ref&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Ref& operator=(Ref other) noexcept {
    std::swap(object_, other.object_);
    return *this;
  }
  ~Ref() { Counted::release(object_); }

  /// One more owner of an object that has some.
  static Ref share(T* object) {
    Counted::retain(object);
    return Ref(object);
  }

  T* get() const { return static_cast<T*>(object_); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return object_ != nullptr; }

 private:
  template <class>
  friend class Claim;

  Counted* object_ = nullptr;
};

/// A Ref that a conversion has to know about, such as a view's hold on its base. It counts in the object's claims().
template <class T>
class Claim {
 public:
  Claim() = default;
  Claim(Ref<T> ref) noexcept : ref_(std::move(ref)) { Counted::add_claims(ref_.object_, 1); }
  Claim(const Claim& other) noexcept : Claim(other.ref_) {}
  Claim(Claim&& other) noexcept = default;
  Claim& operator=(Claim other) noexcept {
    std::swap(ref_.object_, other.ref_.object_);
    return *this;
  }
  [[gnu::noinline]] ~Claim() { Counted::add_claims(ref_.object_, -1); }

  const Ref<T>& ref() const { return ref_; }
  T* get() const { return ref_.get(); }
  T* operator->() const { return get(); }
  T& operator*() const { return *get(); }
  explicit operator bool() const { return static_cast<bool>(ref_); }

 private:
  Ref<T> ref_;
};

}  // namespace weft::detail

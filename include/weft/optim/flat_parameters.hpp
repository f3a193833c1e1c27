#pragma once

#include <string_view>
#include <vector>

#include "weft/optim/trained_parts.hpp"
#include "weft/tensor/conform.hpp"

namespace weft::detail {

/// The parts of some parameters as one `Vector` of doubles, in row-major order. It follows them through conversions.
template <class Vector>
class FlatParameters {
 public:
  explicit FlatParameters(std::string_view op) : op_(op) {}

  void add(const Ref<Identity>& parameter) { identities_.push_back(parameter); }
  bool empty() const { return identities_.empty(); }

  void zero_grad() const {
    for (const Ref<Identity>& parameter : identities_) AnyTensor(parameter->body).zero_grad();
  }

  [[gnu::noinline]] Index size() const {
    Index total = 0;
    for (const Ref<Identity>& identity : identities_) {
      if (const Ref<Wrapped>& wrapped = identity->body->wrapped; wrapped && wrapped->spread) {
        fail(op_, {"a parameter is a ", wrapped->subclass, ", expected one that is not spread over ranks."});
      }
      total += trained_size(identity->body);
    }
    return total;
  }

  /// The parameters, or their gradients with zeros for those that have none.
  [[gnu::noinline]] Vector gather(bool gradients) const {
    Vector result(allocate_zeros(DType::f64, {size()}, LayoutKind::contiguous, device()));
    Index next = 0;
    const auto read = [&](const Trail&, const Ref<Body>& part, const Ref<Body>& gradient) {
      if (const Ref<Body>& source = gradients ? gradient : part) {
        check_shape(op_, "gradient", source->shape, part->shape);
        const Ref<Body> rows = lying_as(AnyTensor(packed_values(op_, source)), LayoutKind::contiguous);
        convert_rows(*window(body(result), next, part->shape), *rows);
      }
      next += part->shape.numel();
    };
    for (const Ref<Identity>& identity : identities_) {
      for_each_part(identity->body, handle(gradient_or_undefined(AnyTensor(identity->body))), read);
    }
    return result;
  }

  [[gnu::noinline]] void scatter(const Vector& position) const {
    if (position.numel() != size()) fail(op_, {"the closure changed the number of the parameters' elements."});
    Index next = 0;
    for (const Ref<Identity>& identity : identities_) {
      const Body& parameter = *identity->body;
      for_each_part(identity->body, {}, [&](const Trail&, const Ref<Body>& part, const Ref<Body>&) {
        const Ref<Body> rows = allocate(part->dtype, part->shape, LayoutKind::contiguous, position.device());
        convert_rows(*rows, *window(body(position), next, part->shape));
        next += part->shape.numel();
        // Graphs that saved a frozen parameter stay valid.
        if (!parameter.requires_grad && same_bits(*packed_values(op_, part), *rows)) return;
        parameter.storage->bump_version();
        write_back(op_, *part, *rows);
      });
    }
  }

 private:
  Device device() const {
    const Device first = device_of(*identities_.front()->body);
    for (const Ref<Identity>& identity : identities_) {
      const Device other = device_of(*identity->body);
      if (other != first) fail(op_, {"got parameters on ", first, " and on ", other, ", expected one device."});
    }
    return first;
  }

  std::string_view op_;
  std::vector<Ref<Identity>> identities_;
};

}  // namespace weft::detail

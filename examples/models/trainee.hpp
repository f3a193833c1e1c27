#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <utility>
#include <weft/weft.hpp>

#include "models/subject.hpp"

namespace examples::models {

/// `M` is a task, or DDP or FSDP around one, and T is its element type.
template <class T, class M>
class TraineeOf final : public Trainee {
 public:
  TraineeOf(M model, dist::Group world) : model_(std::move(model)), world_(std::move(world)) {}

  StateDict forward(const StateDict& batch) const override { return model_(batch); }

  void learn(const AnyTensor& loss) override {
    optimizer_.zero_grad();
    loss.as<T>().backward();
    if constexpr (std::same_as<T, double>) {
      for (const AnyParameter& parameter : parameters(model_)) {
        if (parameter.has_grad()) world_.all_reduce(parameter.grad(), dist::Reduce::avg);
      }
    }
    optimizer_.step();
  }

  Values gradients() const override {
    Values all;
    for_each_parameter(model_, [&](const std::string& name, const auto& parameter) {
      if (!parameter.has_grad()) return;
      const auto elements = parameter.grad().to_vector();
      all[name].assign(elements.begin(), elements.end());
    });
    return all;
  }

  Values state() const override {
    if constexpr (requires { model_.unit_count(); }) {
      return values_of(dist::full_state_dict(model_));
    } else {
      return values_of(state_dict(model_));
    }
  }

  int buckets() const override {
    if constexpr (requires { model_.bucket_count(); }) return static_cast<int>(model_.bucket_count());
    return 0;
  }

 private:
  M model_;
  dist::Group world_;
  // Adam would turn the rounding noise in a gradient of 0 into a whole step.
  optim::SGD optimizer_{model_, {.lr = 0.01, .momentum = 0.9}};
};

template <class T, class M>
std::unique_ptr<Trainee> trainee_of(M model, const dist::Group& world) {
  return std::make_unique<TraineeOf<T, M>>(std::move(model), world);
}

/// A Task is a module that is made from (setup, world), and takes a batch to its outputs.
template <template <class> class Task>
std::unique_ptr<Trainee> make_trainee(const Setup& setup, const dist::Group& world) {
  Task<float> task(setup, world);
  if (setup.precision == Precision::f64) {
    Task<double> exact(setup, world);
    load_state_dict(exact, state_dict(task));
    return trainee_of<double>(std::move(exact), world);
  }
  if (setup.parallelism == Parallelism::alone) return trainee_of<float>(std::move(task), world);

  // Several buckets and more units than stay resident, whatever the model's size.
  const Index share = count_parameters(task) / 12;
  if (setup.parallelism == Parallelism::ddp) {
    return trainee_of<float>(dist::DDP(std::move(task), world, {.bucket_cap_bytes = 2 * share * Index{sizeof(float)}}),
                             world);
  }
  return trainee_of<float>(dist::fully_shard(std::move(task), dist::DeviceMesh(world), {.min_unit_elements = share}),
                           world);
}

/// `f(images...)` in the layout that is asked for. The reference has only the one, which saves compiling the other.
template <class T, class... More>
Tensor<T> in_layout(bool use_channels_last, const auto& f, const Tensor<T>& images, const More&... more) {
  if constexpr (!std::same_as<T, double>) {
    if (use_channels_last) {
      return to_layout<contiguous>(f(to_layout<channels_last>(images), to_layout<channels_last>(more)...));
    }
  }
  return f(images, more...);
}

/// (batch, length), and true for the first half or more of each row.
inline Tensor<bool> draw_visible(Index batch, Index length) {
  return arange(length) < randint(length / 2, length + 1, {batch, 1});
}

}  // namespace examples::models

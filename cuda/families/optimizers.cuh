#pragma once

#include <vector>

#include "kernels/list_norms.cuh"
#include "kernels/optimizer_steps.cuh"
#include "weft/gpu/optimizers.hpp"
#include "weft/gpu/runtime.hpp"

namespace weft::detail::gpu {
namespace lists {

struct DeviceOptimizers final : Optimizers {
  void step(const StepJob<portable::AdamStep>* jobs, Index count) override { step_all(jobs, count); }
  void step(const StepJob<portable::SgdStep>* jobs, Index count) override { step_all(jobs, count); }

  void norm(const PackedRun* runs, Index count, double power, double others, const View& result) override {
    // One total for each device and type, and then the total of those.
    Index kinds = 0;
    for_each_kind(runs, count, [&](auto /*element*/, Device /*device*/, const auto& /*list*/) { ++kinds; });
    const Workspace<double> totals(result.device, kinds + 1);
    Index kind = 0;
    for_each_kind(runs, count, [&]<class T>(T, Device device, const auto& list) {
      const Workspace<double> nearby(device, 1);
      const bool at_home = device == result.device;
      measure<T>(device, list, {power}, at_home ? totals.data() + kind : nearby.data());
      if (!at_home) send(static_cast<double*>(totals.address()) + kind, result.device, nearby.address(), device);
      ++kind;
    });
    launch(result.device, 1, JoinParts{totals.data(), kinds, {power}, others, true, pointer<double>(result)});
  }

  void scale_clamp(const PackedRun* runs, Index count, double scale, double limit) override {
    for_each_kind(runs, count, [&]<class T>(T, Device device, const auto& list) {
      rescale<T>(device, list, {scale, limit});
    });
  }

  void clip(const PackedRun* runs, Index count, const View& norm, double max_norm) override {
    for_each_kind(runs, count, [&]<class T>(T, Device device, const auto& list) {
      const Workspace<double> nearby(device, 1);
      const bool at_home = device == norm.device;
      if (!at_home) send(nearby.address(), device, norm.data, norm.device);
      rescale<T>(device, list, {1, unbounded, at_home ? pointer<double>(norm) : nearby.data(), max_norm});
    });
  }

  void dot(const View& a, const View& b, const View& result) override {
    const Index size = a.shape.numel(), blocks = blocks_for(size, chunk);
    const Workspace<double> parts(result.device, blocks + 1);
    launch(result.device, blocks, DotChunks{pointer<double>(a), pointer<double>(b), size, parts.data()});
    launch(result.device, 1, JoinParts{parts.data(), blocks, {1}, 0, false, pointer<double>(result)});
  }

 private:
  using List = std::vector<const PackedRun*>;

  template <class Step>
  static void step_all(const StepJob<Step>* jobs, Index count) {
    for_each_kind(jobs, count, []<class T>(T, Device device, const auto& list) { step_each<T>(device, list); });
  }

  static void send(void* to, Device to_device, const void* from, Device from_device) {
    table<Runtime>().transfer(to, to_device, from, from_device, sizeof(double));
  }

  template <class T>
  static void measure(Device device, const List& list, PNorm norm, double* total) {
    Index blocks = 0, done = 0;
    for (const PackedRun* run : list) blocks += blocks_for(run->size, chunk);
    const Workspace<double> parts(device, blocks);
    for_each_batch(list, [&](const RunBatch& batch) {
      launch(device, batch.blocks(), MeasureChunks<T>{batch, norm, parts.data() + done});
      done += batch.blocks();
    });
    launch(device, 1, JoinParts{parts.data(), blocks, norm, 0, false, total});
  }

  template <class T>
  static void rescale(Device device, const List& list, const Scaling& scaling) {
    for_each_batch(list, [&](const RunBatch& batch) {
      launch(device, batch.blocks(), ScaleChunks<T>{batch, scaling});
    });
  }
};

}  // namespace lists

inline const Install<Optimizers, lists::DeviceOptimizers> install_optimizers;

}  // namespace weft::detail::gpu

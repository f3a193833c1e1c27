// The same program for mpirun, which `tools/run --ranks N` builds and starts. Each rank takes a share of every batch.

#include <memory>
#include <weft/weft.hpp>

#include "unet/learner.hpp"
#include "unet/ranks/sharded.hpp"
#include "unet/run.hpp"

namespace examples::unet {
namespace {

/// A replica whose gradients DDP averages.
class DataParallel final : public Replica {
 public:
  DataParallel(const Architecture& architecture, const dist::Group& world)
      : Replica(architecture), network_(Network{model_}, world) {}

  Tensor<float> predict(Mode mode, const Tensor<float>& x, const Tensor<i64>& levels,
                        const Tensor<i64>& labels) const override {
    return network_(mode, x, levels, labels);
  }

 private:
  /// Wrapping the model itself would compile its forward a second time.
  struct Network {
    std::shared_ptr<Model> unet;
    WEFT_FIELDS(Network, unet);

    Tensor<float> operator()(const auto&... arguments) const { return predict_noise(*unet, arguments...); }
  };

  dist::DDP<Network> network_;
};

class MpiTeam final : public Team {
 public:
  int rank() const override { return world_.rank(); }
  int size() const override { return world_.size(); }

  double total(double value) const override {
    const OnDevice host(Device::cpu());
    const auto sum = full<double>({}, value);
    world_.all_reduce(sum);
    return sum.item();
  }

  std::unique_ptr<Learner> make_learner(const Architecture& architecture, const Options& options) const override {
    if (options.fsdp) return make_sharded_learner(architecture, world_);
    return std::make_unique<DataParallel>(architecture, world_);
  }

 private:
  dist::Group world_ = dist::init();
};

std::unique_ptr<Team> join_team() { return std::make_unique<MpiTeam>(); }

}  // namespace
}  // namespace examples::unet

int main(int argc, char** argv) { return examples::unet::run(argc, argv, examples::unet::join_team); }

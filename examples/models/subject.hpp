#pragma once

#include <memory>
#include <string>
#include <weft/weft.hpp>

#include "models/agreement.hpp"
#include "models/setup.hpp"

// A model with its types erased, so that whatever can be chosen at run time is compiled once for all models.
namespace examples::models {

using namespace weft;

/// One rank's model and optimizer. All ranks make the same calls.
class Trainee {
 public:
  virtual ~Trainee() = default;

  /// The model's outputs, of which one is "loss".
  virtual StateDict forward(const StateDict& batch) const = 0;
  /// Takes a step down the mean of the ranks' losses. The gradients stay until the next one.
  virtual void learn(const AnyTensor& loss) = 0;
  /// Both are whole, however the ranks hold them.
  virtual Values gradients() const = 0;
  virtual Values state() const = 0;
  /// How many buckets DDP has, if it is used.
  virtual int buckets() const = 0;
};

/// The largest errors that are put down to rounding.
struct Tolerance {
  double outputs, gradients;
};

struct Subject {
  std::string name;
  /// Draws the first weights, which are the same for every precision.
  std::unique_ptr<Trainee> (*make_trainee)(const Setup&, const dist::Group&);
  /// Draws one rank's batch, with float for its floating tensors.
  StateDict (*draw_batch)(Size);
  Tolerance for_f32, for_bf16;
  bool has_layouts = false;
};

Values values_of(const StateDict& tensors);

Subject unet_subject();
Subject bert_subject();
Subject moco_subject(Size size);
Subject lstm_subject();
Subject transformer_subject();

}  // namespace examples::models

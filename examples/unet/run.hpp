#pragma once

#include <memory>

#include "unet/options.hpp"

namespace examples::unet {

struct Architecture;
class Learner;

/// The processes that train one model together. This one is a single process; ranks/main.cpp has one of several.
class Team {
 public:
  virtual ~Team() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  /// The sum of the ranks' values.
  virtual double total(double value) const { return value; }
  /// Draws the first weights.
  virtual std::unique_ptr<Learner> make_learner(const Architecture& architecture, const Options& options) const;

  /// The leader alone prints, and writes files.
  bool leads() const { return rank() == 0; }
};

/// The whole program. Returns its exit status.
int run(int argc, const char* const* argv, std::unique_ptr<Team> (*make_team)());

}  // namespace examples::unet

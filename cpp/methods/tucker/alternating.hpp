// One start of a Tucker fit by sweeps, which are extrapolated once they turn slow.
#pragma once

#include <optional>

#include "methods/tucker/sweep.hpp"
#include "optimize/anderson.hpp"
#include "optimize/descent.hpp"

namespace lsfast {

struct AlternatingRules {
  Stopping stopping;
  double ridge = 0;
  // Whether the ridge falls as the fit settles: to `least_ridge`, or else to the guarding ridge.
  bool eases = false;
  std::optional<double> least_ridge = {};
  // The fit ends as diverging once the model's size exceeds this.
  double most_size = std::numeric_limits<double>::infinity();
};

// The ridge that keeps the holes in check, for a fit that leaves this share unexplained.
double guarding_ridge(double unexplained);

class AlternatingDescent final : public Descent {
 public:
  struct State {
    TuckerModel model;
    Offsets offsets = {};  // only if they are fitted with the model
    // Of the model, as in SweepOutcome.
    double loss = std::numeric_limits<double>::infinity();
    double size = 0;
    // The least change in the loss that rounding lets a sweep see.
    double resolution = 0;
  };

  AlternatingDescent(const TuckerCriterion& criterion, State start, const AlternatingRules& rules,
                     Team& team);

  void rest() override { sweeper_.release_memory(); }
  double penalty() const { return ridge * criterion_.observed_share * state.size; }
  // Whether plain sweeps converged slowly, as they do where the spectrum has no gap.
  bool was_slow() const { return slow_; }

  State state;
  double ridge;

 private:
  double iterate() override;
  State swept(TuckerModel model);
  Factors as_point(const TuckerModel& model) const;
  double criterion_of(const State& other) const;
  std::optional<State> extrapolated_sweep();
  std::optional<double> last_ratio() const;
  bool has_settled() const;
  bool ease(double gain);

  const TuckerCriterion& criterion_;
  const AlternatingRules rules_;
  TuckerSweeper sweeper_;
  Anderson<Factors> anderson_;
  Factors previous_;
  double momentum_;
  std::vector<double> gains_;
  // A lower bound, for a start whose own loss is not known.
  double first_gain_ = 0;
  bool slow_ = false;
};

}  // namespace lsfast

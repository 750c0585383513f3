#include "methods/parafac/fit.hpp"
#include "methods/parafac/starts.hpp"
#include "methods/parafac/sweep.hpp"

namespace lsfast {
namespace {

// The share of the last change by which a sweep starts ahead, and how it adapts (Ang & Gillis,
// 2019). It grows while sweeps gain, up to a ceiling that is the share at the last failure.
constexpr double first_share = 0.5;
constexpr double share_growth = 1.05, ceiling_growth = 1.01, share_cut = 1.5;
// One iteration has this many sweeps, and so gains about as much as one of the other fits'.
constexpr int sweeps_per_iteration = 5;

// Entries reach zero and leave it all the time, which spoils the longer memory of Anderson's
// method.
class Momentum final : public Fit {
 public:
  Momentum(const Problem& given, Model start, Stopping stopping, Random random)
      : Fit(given, std::move(start), stopping), sweeper_(problem, false), random_(random) {}

  void rest() override { sweeper_.release_memory(); }

 private:
  double step() override {
    if (revive(problem, model, random_)) previous_ = {};
    Sweeper::Measure now{.criterion = loss(), .resolution = 0};
    for (int count = 0; count < sweeps_per_iteration; ++count) now = sweep(now);
    // A core holds nearly all that a matrix's model can fit, so its own loss is no measure.
    const double whole_loss = now.criterion + problem.criterion.outside;
    if (stopping.negligible(loss() - now.criterion, whole_loss, now.resolution)) {
      ending = Ending::converged;
    }
    return now.criterion;
  }

  // The model, moved on by its last change.
  Model ahead() {
    if (previous_.factors.empty()) return model;
    Model point = std::exchange(previous_, {});
    const Vector back = Vector::Constant(problem.rank, -share_);
    for (int axis = 0; axis < problem.n_axes(); ++axis) {
      scale_columns(point.factors[axis], back);
      add_scaled(point.factors[axis], 1 + share_, model.factors[axis]);
    }
    point.weights = (1 + share_) * model.weights - share_ * point.weights;
    // The sweep uses the second factor as it is, and replaces the first.
    Vector lengths;
    split_weights(point.factors[1], point.factors[1], lengths);
    point.weights.array() *= lengths.array();
    return point;
  }

  Sweeper::Measure sweep(Sweeper::Measure before) {
    Model trial = ahead();
    sweeper_.forget();
    const double expanded = sweeper_.sweep(trial).criterion;
    const Sweeper::Measure now = sweeper_.measure(trial, expanded);
    if (now.criterion > before.criterion) {
      ceiling_ = std::exchange(share_, share_ / share_cut);
      return {.criterion = before.criterion, .resolution = now.resolution};
    }
    share_ = std::min(share_growth * share_, ceiling_);
    ceiling_ = std::min(ceiling_growth * ceiling_, 1.0);
    // The first sweep makes a start feasible, which is no change to go on with.
    if (std::isfinite(before.criterion)) previous_ = std::move(model);
    model = std::move(trial);
    return now;
  }

  Sweeper sweeper_;
  Random random_;
  Model previous_;
  double share_ = first_share, ceiling_ = 1;
};

}  // namespace

std::unique_ptr<Fit> momentum_fit(const Problem& problem, Model start, Stopping stopping,
                                  Random random) {
  return std::make_unique<Momentum>(problem, std::move(start), stopping, random);
}

}  // namespace lsfast

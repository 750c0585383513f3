#include <deque>

#include "dense/decompositions.hpp"
#include "methods/parafac/fit.hpp"
#include "methods/parafac/starts.hpp"
#include "methods/parafac/sweep.hpp"

namespace lsfast {
namespace {

// The sweeps that an extrapolation combines.
constexpr Index most_sweeps = 8;
// Components of weight zero are redrawn during this many iterations.
constexpr Index reviving_iterations = 20;
// A sweep gains about this share of what is left to gain.
constexpr double sweep_share = 0.1;

// Anderson acceleration: among the affine combinations of recent sweeps, take the one whose
// changes cancel best. That point may be infeasible, but a sweep from it is feasible, and is
// kept only if it lowers the criterion.
class Accelerated final : public Fit {
 public:
  Accelerated(const Problem& given, Model start, Stopping stopping, Random random)
      : Fit(given, std::move(start), stopping),
        sweeper_(problem, false),
        random_(random),
        depth_(std::max<Index>(problem.memory_depth(most_sweeps), 2)) {}

  void rest() override { sweeper_.release_memory(); }

 private:
  struct Sweep {
    Factors result, change;
  };

  Factors extrapolate() const {
    const Index n = std::ssize(recent_);
    Matrix overlaps(n, n);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j <= i; ++j) {
        overlaps(i, j) = overlaps(j, i) = inner(recent_[i].change, recent_[j].change);
      }
    }
    overlaps.diagonal() *= 1 + 1e-9;
    Vector shares = gramian_inverse(overlaps).rowwise().sum();
    Factors point = recent_.back().result;
    if (!(shares.sum() > 0)) return point;
    shares /= shares.sum();
    shares(n - 1) -= 1;
    for (Index i = 0; i < n; ++i) add_scaled(point, shares(i), recent_[i].result);
    // Large shares would magnify the rounding errors in a fixed factor, which no sweep restores.
    for (int axis = 0; axis < problem.n_axes(); ++axis) {
      if (!contains(problem.cycle, axis)) point[axis] = recent_.back().result[axis];
    }
    return point;
  }

  double step() override {
    Model trial = model;
    if (std::ssize(history) < reviving_iterations && revive(problem, trial, random_)) {
      recent_.clear();
      sweeper_.forget();
    }
    const bool extrapolated = recent_.size() > 1;
    if (extrapolated) {
      trial.assign(extrapolate());
      sweeper_.forget();
    }
    const Factors from = trial.balanced(problem.constraints);
    const double expanded = sweeper_.sweep(trial).criterion;
    const Sweeper::Measure now = sweeper_.measure(trial, expanded);
    const double gain = loss() - now.criterion;
    const bool settled = stopping.negligible(gain, sweep_share * now.criterion, now.resolution);

    Sweep sweep{trial.balanced(problem.constraints), {}};
    sweep.change = sweep.result;
    add_scaled(sweep.change, -1, from);
    if (std::ssize(recent_) == depth_) recent_.pop_front();
    if (!history.empty()) recent_.push_back(std::move(sweep));
    // Only a plain sweep can show convergence.
    if (settled && !extrapolated) ending = Ending::converged;
    if (settled || gain < 0) recent_.clear();
    if (gain < 0) {
      sweeper_.forget();
      return loss();
    }
    model = std::move(trial);
    return now.criterion;
  }

  Sweeper sweeper_;
  Random random_;
  const Index depth_;
  std::deque<Sweep> recent_;
};

}  // namespace

std::unique_ptr<Fit> accelerated_fit(const Problem& problem, Model start, Stopping stopping,
                                     Random random) {
  return std::make_unique<Accelerated>(problem, std::move(start), stopping, random);
}

}  // namespace lsfast

#include <deque>

#include "dense/decompositions.hpp"
#include "parafac/fit.hpp"
#include "parafac/starts.hpp"
#include "parafac/sweep.hpp"

namespace lsfast {
namespace {

// Anderson acceleration: among the affine combinations of recent sweeps, take the one whose
// changes cancel best. That point may be infeasible, but a sweep from it is feasible, and is
// kept only if it lowers the criterion.
class Accelerated final : public Fit {
 public:
  Accelerated(const Problem& problem, Model start, Stopping stopping, Random random)
      : Fit(problem, std::move(start), stopping),
        sweeper_(problem, false),
        random_(random),
        depth_(std::clamp<Index>(problem.source.workspace() / 8 / problem.n_parameters(), 2, 8)) {}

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
    for (int axis = 0; axis < problem_.n_axes(); ++axis) {
      if (!contains(problem_.cycle, axis)) point[axis] = recent_.back().result[axis];
    }
    return point;
  }

  double step() override {
    Model trial = model;
    if (history.size() < 20 && revive(problem_, trial, random_)) recent_.clear(), sweeper_.forget();
    const bool extrapolated = recent_.size() > 1;
    if (extrapolated) {
      trial.assign(extrapolate());
      sweeper_.forget();
    }
    const Factors from = trial.balanced(problem_.constraints);
    const double expanded = sweeper_.sweep(trial).criterion;
    const Sweeper::Measure now = sweeper_.measure(trial, expanded);
    const double gain = loss() - now.criterion;
    // A sweep gains only a small part of what is left to gain.
    const bool settled = stopping.negligible(gain, now.criterion / 10, now.resolution);

    Sweep sweep{trial.balanced(problem_.constraints), {}};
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

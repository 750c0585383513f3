// One start of PARAFAC, by any of its iterations.
#pragma once

#include "parafac/problem.hpp"
#include "runtime/descent.hpp"
#include "runtime/random.hpp"

namespace lsfast {

class Fit : public Descent {
 public:
  Fit(const Problem& problem, Model start, Stopping stopping)
      : Descent(stopping), model(std::move(start)), problem_(problem) {}

  Model model;

 protected:
  // Does one iteration on `model`, sets `ending` if it has converged, and returns the criterion.
  virtual double step() = 0;

  const Problem& problem_;

 private:
  double iterate() final;
  bool diverges(double criterion, bool last);

  // The size of the most opposed pair and the criterion, when that size last set a mark.
  double marked_size_ = 0, marked_criterion_ = 0;
  Index marked_iteration_ = 0, n_rises_ = 0;
};

using Fits = std::vector<std::unique_ptr<Fit>>;

// The book's algorithm.
std::unique_ptr<Fit> alternating_fit(const Problem& problem, Model start, Stopping stopping);

// Sweeps with Anderson acceleration. Serves every constraint.
std::unique_ptr<Fit> accelerated_fit(const Problem& problem, Model start, Stopping stopping,
                                     Random random);

// Damped Gauss-Newton steps. `warm` says that the start is feasible and near a minimum.
std::unique_ptr<Fit> gauss_newton_fit(const Problem& problem, Model start, Stopping stopping,
                                      Random random, bool warm);

// The faster of the last two that the constraints allow.
std::unique_ptr<Fit> fastest_fit(const Problem& problem, Model start, Stopping stopping,
                                 Random random, bool warm);

}  // namespace lsfast

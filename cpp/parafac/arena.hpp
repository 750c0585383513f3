// Where starts compete: the data, or a core of them.
#pragma once

#include "parafac/fit.hpp"

namespace lsfast {

// Where one or more starts ended.
struct Minimum {
  std::unique_ptr<Fit> fit;
  std::vector<Index> starts;
  Index n_independent;  // not counting those that began near it
};

class Arena {
 public:
  // `outside` is the part of every loss that lies outside the arena.
  Arena(const Problem& problem, double outside, const Shape& data_shape, Race& race);

  // Runs the newcomers against the minima so far, and merges them in.
  void compete(std::vector<Minimum> newcomers);

  Fit& best() const { return *minima[0].fit; }
  Index n_independent() const {
    Index count = 0;
    for (const Minimum& minimum : minima) count += minimum.n_independent;
    return count;
  }
  bool is_exact() const { return best().loss() <= 1e-13 * problem.total; }

  // A lower minimum must trade a component of the best model for something that this one leaves
  // out. These say whether the weakest component is within reach of: all that is left out, what
  // one component could fit of it within the arena, and what one could fit of pure noise.
  bool uncertain() const { return weaker_than(3 * best().loss()); }
  bool in_doubt() const { return weaker_than(10 * residual_level()); }
  bool near_noise() const { return weaker_than(3 * noise_level()); }
  double residual_level() const;
  // Whether components have grown where no cell is observed, so that their size proves nothing.
  bool inflated() const {
    const double size = best().model.weights.squaredNorm() * problem.observed_share;
    return !problem.cells.complete && size > 10 * problem.total;
  }

  const Problem& problem;
  std::vector<Minimum> minima;  // best first
  double work_spent = 0;

 private:
  double noise_level() const { return best().loss() * noise_share_; }
  bool weaker_than(double level) const { return !is_exact() && weakest_ < level; }
  bool agree(const Fit& a, const Fit& b) const;

  const double outside_;
  double noise_share_;
  Race& race_;
  double weakest_ = 0;
};

}  // namespace lsfast

// Where starts compete: the data, or a core of them.
#pragma once

#include "parafac/core.hpp"
#include "parafac/fit.hpp"

namespace lsfast {

// A model that is to go on, and the independent starts that led to it.
struct Entrant {
  Model model;
  std::vector<Index> starts;
  // Whether it is feasible and near a minimum.
  bool warm;
  // The runs in this arena for which it stands.
  Index n_arrivals = 1;
};

// Where one or more entrants ended.
struct Minimum {
  std::unique_ptr<Fit> fit;
  std::vector<Index> starts;
  Index n_arrivals;
  // Whether an entrant ended at this loss with other components.
  bool ambiguous = false;
};

// How sure it is that no other minimum is better. A lower one must trade a component of the best
// model for something that this model leaves out, so it depends on the weakest component.
enum class Standing {
  exact,       // nothing is left out
  clear,       // the weakest is far larger than what one more component could fit
  in_doubt,    // it is not, or the data are too scarce to tell
  near_noise,  // it is hardly larger than what one could fit of pure noise
};

class Arena {
 public:
  // On the data if `core` is null.
  Arena(const Problem& full, std::unique_ptr<Core> core, Race& race, Random& random);

  const Problem& problem() const { return core_ ? core_->problem : full_; }
  const Core* core() const { return core_.get(); }
  Fit& best() const { return *minima[0].fit; }

  // Runs the entrants under `ridge` against the minima so far, which must have had the same, and
  // merges them in.
  void compete(std::vector<Entrant> entrants, Stopping stopping);

  // The best model's unexplained share of what the arena holds.
  double unexplained() const { return best().plain_loss() / problem().criterion.total; }
  // Its loss on the data, as far as the arena can tell.
  double data_loss() const { return to_data(best().plain_loss()) + (core_ ? core_->outside : 0); }
  // A difference between losses here, as one on the data.
  double to_data(double loss) const { return core_ ? loss * full_.criterion.observed_share() : loss; }
  // What one more component might gain within the arena.
  double residual_level() const;

  double ridge = 0;
  std::vector<Minimum> minima;  // best first
  Standing standing = Standing::in_doubt;
  // The work of all entrants so far, and their number.
  double work_spent = 0;
  Index n_entrants = 0;

 private:
  void merge(Minimum newcomer);
  Standing judge() const;
  double noise_level() const;

  const Problem& full_;
  const std::unique_ptr<Core> core_;
  Race& race_;
  Random& random_;
};

}  // namespace lsfast

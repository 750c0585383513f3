// Where starts compete: the data, or a core of them.
#pragma once

#include "methods/parafac/core.hpp"
#include "methods/parafac/fit.hpp"

namespace lsfast {

// A model that is to go on, and the independent starts that led to it.
struct Entrant {
  Model model;
  std::vector<Index> starts = {};
  // Whether it is feasible and near a minimum.
  bool warm = false;
  // As in Minimum.
  Index n_arrivals = 1;
  bool ambiguous = false;
};

// Takes the entrants' models.
Fits fits_for(std::vector<Entrant>& entrants, const Problem& problem, Stopping stopping,
              Random& random);

// Where one or more entrants ended.
struct Minimum {
  std::unique_ptr<Fit> fit;
  std::vector<Index> starts;
  // The runs in this arena that ended here, independent or not.
  Index n_arrivals;
  // Whether one ended at this loss with other components.
  bool ambiguous;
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

  const Problem& problem() const { return core_ ? core_->problem : full; }
  const Core* core() const { return core_.get(); }
  Fit& best() const { return *minima[0].fit; }
  bool in_doubt() const { return standing >= Standing::in_doubt; }
  Index n_arrivals() const;

  // Runs the entrants under `ridge` against the minima so far, which must have had the same, and
  // merges them in.
  void compete(std::vector<Entrant> entrants, Stopping stopping);

  // The best model's unexplained share of what the arena holds.
  double unexplained() const { return best().plain_loss() / problem().criterion.total; }
  // Its loss on the data, as far as the arena can tell.
  double data_loss() const { return to_data(best().plain_loss()) + (core_ ? core_->outside : 0); }
  // A difference between losses here, as one on the data.
  double to_data(double loss) const {
    return core_ ? loss * full.criterion.observed_share() : loss;
  }
  // What one more component might gain within the arena.
  double residual_level() const;

  const Problem& full;
  double ridge = 0;
  std::vector<Minimum> minima;  // best first
  Standing standing = Standing::in_doubt;
  double work_spent = 0;

 private:
  void merge(Minimum newcomer);
  void credit_best();
  Standing judge() const;
  double noise_level() const;

  const std::unique_ptr<Core> core_;
  Race& race_;
  Random& random_;
};

}  // namespace lsfast

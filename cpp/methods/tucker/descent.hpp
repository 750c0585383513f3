// One start of a Tucker fit, on the data or on a core of them, and the rules that end it.
#pragma once

#include "methods/tucker/projection.hpp"
#include "optimize/descent.hpp"

namespace lsfast {

// Tucker's passes may be as wide as the core calls for.
inline constexpr Index no_link_bound = PTRDIFF_MAX;

// The effort of a pass over an array of this shape, in multiply-adds. It depends on nothing else,
// so that the threads do not change how far a search goes.
double pass_work(const Shape& shape, const Shape& ranks);
double pass_work(const Source& source, const Shape& ranks);

struct DescentRules {
  Stopping stopping;
  // Whether it may also end in a flat tail (see tuning.hpp), and after how much work.
  bool stop_in_tail = false;
  double least_work = 0;
  // Whether the source is the data, whose residuals give a tiny loss more exactly.
  bool on_data = false;
  // Whether the start is known to be close to a minimum. One pass without gain then suffices, since
  // the axes that it left alone are still as good as the pass before made them.
  bool near_minimum = false;
};

// An iteration is one pass, and two in a row update every axis.
class TuckerDescent final : public Descent {
 public:
  // `total` is the loss of the zero model.
  TuckerDescent(const Source& source, const Cells& cells, double total, const Shape& ranks,
                const DescentRules& rules, Team& team);

  // As Projector::start(), but the first pass then has a known gain.
  void start(TuckerModel from, Index n_passes = 0);
  void rest() override { projector.release_memory(); }

  // The loss from the residuals, at the price of a pass.
  double residual_ss() const;
  bool ended_in_tail() const { return ended_in_tail_; }

  Projector projector;

 private:
  double iterate() override;
  void plan_next_pass(bool measured);
  bool is_slow() const;
  bool is_in_tail(double loss) const;

  const Source& source_;
  const Cells cells_;
  const double total_, pass_work_;
  const DescentRules rules_;
  Team& team_;
  // The loss of the start, where that is known, and what each pass gained.
  double first_loss_ = std::numeric_limits<double>::infinity();
  std::vector<double> gains_;
  PassFacts pass_before_;
  // Whether the allowance for solving has been raised, and the passes since the last whose gain may
  // have been small only for want of that.
  bool allowance_raised_ = false;
  Index n_thorough_ = 0;
  bool idle_ = false, ended_in_tail_ = false;
};

}  // namespace lsfast

// Orthonormal bases for the axes of an array, improved one pass at a time, with the core that the
// array has in them. This is both the Tucker iteration (higher-order orthogonal iteration, HOOI)
// and the compression of other methods.
#pragma once

#include <optional>

#include "methods/tucker/model.hpp"
#include "methods/tucker/pass_plan.hpp"
#include "runtime/random.hpp"

namespace lsfast {

// What a pass saw while it updated the bases.
struct PassFacts {
  // Whether it took subspace steps somewhere because solving was over its allowance.
  bool economised = false;
  // Whether it solved for every basis that it updated.
  bool solved_all = true;
  // The largest ratio that solve_for_leading() gave.
  double next_over_last = 0;

  void note(std::optional<double> ratio);
};

// An axis whose rank is its length keeps the identity as its basis, and costs no products.
class Projector {
 public:
  // `link` bounds the width of each pass, and thereby the rank of the core's unfolding: that of a
  // PARAFAC model is at most its rank.
  Projector(const Source& source, const Cells& cells, Shape ranks, Index link, Team& team);

  // Starts from random bases, or from those of `known` completed at random.
  void start(Random& random, const Factors& known = {});
  // Goes on from a model. `n_passes` went into it, which tells whose turn it is to be summed.
  void start(TuckerModel from, Index n_passes = 0);
  // Starts from the sequentially truncated HOSVD: one basis from the Gram matrix of the data, and
  // the others from a pass. That needs data in memory, passes over single axes, and a Gram matrix
  // within these limits.
  bool offers_hosvd(double most_work, Index largest_order) const;
  void start_from_hosvd(Random& random);
  // Bases count as guesses until a pass has updated them, unless they are vouched for.
  void trust_bases() { estimated_.assign(model.bases.size(), true); }

  // One pass, which never shrinks a core that an earlier pass gave.
  void pass();
  // After lean passes, takes the updates that no pass has tried yet. The core is only turned into
  // the new bases, so it errs by the square of their change.
  void adopt_trial_bases();
  void release_memory() { partial_ = {}; }

  TuckerModel model;
  PassFacts last_pass;
  // A basis is solved for where that takes at most this many multiply-adds more than subspace
  // steps. See directions.hpp.
  static constexpr double never_solve = -1;
  double solving_allowance = never_solve;
  // Successive over-relaxation: a wide pass first takes the last update of its summed axis further
  // by this share. If the core then shrinks, the pass is repeated without.
  double over_relaxation = 0;

 private:
  bool is_whole(int axis) const { return ranks_[axis] == source_.shape[axis]; }
  Matrix link_basis(const Axes& summed) const;
  void improve(Matrix& basis, const Stack& fibres, int axis, int n_steps);
  Stack update_bases(const Axes& kept);
  void wide_pass(const Axes& summed);
  bool over_relaxed_pass(const Axes& summed);
  bool lean_pass(const Axes& summed);

  const Source& source_;
  const Cells cells_;
  const Shape ranks_;
  const Index link_;
  Team& team_;
  const PassPlan plan_;
  Index n_passes_ = 0;
  std::vector<bool> estimated_;
  // While over-relaxing: the bases before the last pass.
  Factors earlier_;
  // The result of the last wide pass, whose memory the next one reuses.
  Stack partial_;
  // For lean passes: the bases with every update so far, of which the model has those that are
  // known to help, and the sum of squares of its core.
  Factors trial_;
  double fitted_ = 0;
};

// A core of the given ranks on principal axes, from `n_passes` passes; see Projector.
TuckerModel compress(const Source& source, const Cells& cells, const Shape& ranks, Index link,
                     int n_passes, const Factors& known, Random& random, Team& team);

// Each rank, cut to the length of its axis and to the product of the other ranks.
Shape useful_ranks(const Shape& shape, Shape ranks);

}  // namespace lsfast

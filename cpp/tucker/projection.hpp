// Orthonormal bases for the axes of an array, improved one pass at a time, with the core that the
// array has in them. This is both the Tucker iteration and the compression of other methods.
#pragma once

#include <array>

#include "runtime/random.hpp"
#include "source/source.hpp"

namespace lsfast {

struct TuckerModel {
  Factors bases;
  Stack core;  // one array, in C order
};

// Rotates each basis so that the core's slices are orthogonal and of descending size.
void rotate_to_principal_axes(TuckerModel& model, Team& team);

class Projector {
 public:
  // Passes alternate between two sets of summed axes. `link` bounds the width of each pass, and
  // thereby the rank of the core's unfolding: that of a PARAFAC model is at most its rank. Where
  // such a pass would be too dear, "lean" passes project all axes but one instead.
  Projector(const Source& source, const Cells& cells, Shape ranks, Index link, Team& team);

  // Starts from random bases, or from those of `known` completed at random.
  void start(Random& random, const Factors& known = {});
  void start(TuckerModel from);
  // Bases count as guesses until a pass has updated them, unless they are vouched for.
  void trust_bases() { estimated_.assign(model.bases.size(), true); }

  // One pass, which never shrinks a core that an earlier pass gave.
  void pass();
  // After lean passes, takes the updates that no pass has tried yet. The core is only turned into
  // the new bases, so it errs by the square of their change.
  void adopt_trial_bases();
  void release_memory() { partial_ = {}; }

  TuckerModel model;

 private:
  Stack link_basis(const Axes& summed) const;
  void improve(Matrix& basis, const Stack& fibres, int axis, int n_steps) const;
  Stack update_bases(const Axes& kept);
  void wide_pass(const Axes& summed);
  bool lean_pass(const Axes& summed);

  const Source& source_;
  const Cells cells_;
  const Shape ranks_;
  const Index link_;
  Team& team_;
  std::array<Axes, 2> summed_;
  const bool lean_;
  Index n_passes_ = 0;
  std::vector<bool> estimated_;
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

// The widest pass that the source's workspace allows for every axis to be updated.
Index widest_link(const Source& source);

}  // namespace lsfast

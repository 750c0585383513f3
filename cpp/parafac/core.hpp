// A small Tucker core that stands in for the data while starts compete.
#pragma once

#include "parafac/problem.hpp"
#include "source/array_source.hpp"
#include "tucker/projection.hpp"

namespace lsfast {

// Bases and core with up to `width` directions per axis. Missing cells are filled in from `known`
// if there is one, and its factors are part of the bases.
TuckerModel compress_problem(const Problem& full, Index width, int n_passes, const Model* known,
                             Random& random);

// A rough model of one unconstrained component, from which to fill in missing cells.
Model leading_component(const Problem& full);

// The lengths of that core.
Shape core_shape(const Problem& full, Index width);

class Core {
 public:
  // Filled-in data have no known total, so `outside_filled` estimates what their core leaves out.
  Core(const Problem& full, TuckerModel compressed, double outside_filled);

  // Between the core's coordinates and the data's.
  Model expand(Model model) const;
  Model reduce(const Model& model) const;
  // The bases in the coordinates of the core's factors.
  Factors leading_directions() const;
  // The sum of squares that the core leaves out.
  double outside() const { return problem.total - tucker_.core.values.squaredNorm(); }

 private:
  const TuckerModel tucker_;
  const ArraySource source_;

 public:
  Problem problem;
};

}  // namespace lsfast

// A small Tucker core that stands in for the data while starts compete.
#pragma once

#include "methods/parafac/problem.hpp"
#include "methods/tucker/projection.hpp"
#include "source/array/array_source.hpp"

namespace lsfast {

// Bases and core with up to `width` directions per axis. Missing cells are filled in from `known`
// if there is one, and its factors are part of the bases.
TuckerModel compress_problem(const Problem& full, Index width, int n_passes, const Model* known,
                             Random& random);

// A rough model of one unconstrained component, from which to fill in missing cells.
Model leading_component(const Problem& full);

// From roughly the directions in which the data are largest. Among unlisted zeros, a positive
// start does as well at no cost.
Model first_start(const Problem& full, Random& random);

// The width nearest to `wanted` that the workspace allows, or 0 if such a core would not be much
// smaller than the data.
Index core_width(const Problem& full, Index wanted);

class Core {
 public:
  // `outside` is the sum of squares that the core leaves out.
  Core(const Problem& full, TuckerModel compressed, double outside);

  // Between the core's coordinates and the data's.
  Model expand(Model model) const;
  Model reduce(const Model& model) const;
  // The bases in the coordinates of the core's factors.
  Factors leading_directions() const;

  const double outside;

 private:
  // Constrained factors cannot be compressed, so the criterion maps them into the core.
  Criterion criterion_for(const Problem& full) const;

  const TuckerModel tucker_;
  const ArraySource source_;

 public:
  // Its criterion leaves `outside` out.
  const Problem problem;
};

}  // namespace lsfast

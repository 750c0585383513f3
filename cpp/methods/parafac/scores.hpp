// Scores of new samples on a fitted model. Each sample is treated alone.
#pragma once

#include "methods/parafac/model.hpp"

namespace lsfast {

// The parts of a ParafacFit. Entry 0 of `factors` is ignored. Scales for axis 0 and offsets for the
// other axes are per sample, and must be empty.
struct Scorer {
  Factors factors;
  bool nonnegative;
  double ridge, unit, weight_unit;
  Axes center, scale;
  Offsets offsets, scale_origin;
  Scales scales;
  // Whether the fit had missing cells, and so fitted per-sample offsets with the model.
  bool fits_offsets;
  // Whether NaN in the offsets or scales hides cells about which the model knows nothing.
  bool hides_cells = false;
  // Unless empty, the model is a Tucker model with this core, and `factors` are its bases.
  Stack core = {};
  // Under a ridge, that of the TuckerFit.
  Factors anchor = {};
};

struct Scores {
  Matrix scores;       // NaN for a sample without observed cells
  Vector residual_ss;  // if asked for
  // The samples' own preprocessing, in the data's units. Each is empty if the fit has none.
  Vector scales = {};
  Offsets means = {};           // of the samples that are not `joint`
  Offsets fitted_offsets = {};  // of those that are
  Vector joint = {};            // 1 where the offsets were fitted together with the scores
};

Scores score(const Source& source, Scorer scorer, bool with_residuals, Team& team);

}  // namespace lsfast

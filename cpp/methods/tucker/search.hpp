// The search for a good start. Where the HOSVD is clearly right, or all minima are alike, it is the
// only one. Otherwise several are raced on a core a little wider than the model's.
#pragma once

#include "methods/tucker/tucker.hpp"

namespace lsfast {

// The passes that make the core for the starts: enough to update every axis.
inline constexpr int compression_passes = 2;

// The lengths of that core.
Shape core_widths(const Source& source, const Shape& ranks);

struct BestStart {
  TuckerModel model;           // in the data's axes
  std::vector<double> losses;  // of the starts in a race, equal for those that found one minimum
  Index n_passes;              // over the data, that went into the model
};

BestStart search_starts(const Source& source, const Survey& data, const TuckerOptions& options,
                        Race& race);

}  // namespace lsfast

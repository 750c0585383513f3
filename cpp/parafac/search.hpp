// Which starts to run, and where.
#pragma once

#include "parafac/fit.hpp"

namespace lsfast {

struct SearchOptions {
  bool textbook;   // alternating least squares on the full data, and nothing else
  Factors init;    // empty for none
  Index n_starts;  // 0 to decide from how well the starts agree
  Stopping stopping;
  std::uint64_t seed;
};

struct SearchResult {
  std::unique_ptr<Fit> winner;
  std::vector<double> start_losses;
};

SearchResult search(const Problem& problem, const SearchOptions& options, Race& race);

}  // namespace lsfast

#include "parafac/search.hpp"

#include "parafac/core.hpp"
#include "parafac/starts.hpp"

namespace lsfast {
namespace {

SearchResult result_of(Fits fits) {
  SearchResult result;
  for (const auto& fit : fits) result.start_losses.push_back(fit->loss());
  const auto best = std::ranges::min_element(result.start_losses) - result.start_losses.begin();
  result.winner = std::move(fits[best]);
  return result;
}

std::unique_ptr<Fit> fastest_fit(const Problem& problem, Model start, Stopping stopping,
                                 Random random, bool warm) {
  const auto is_other = [](const auto& c) { return c->region() == Constraint::Region::other || (0 && c->region() == Constraint::Region::orthant); };
  const auto is_fixed = [](const auto& c) { return c->fixed_factor() != nullptr; };
  if (std::ranges::any_of(problem.constraints, is_other) ||
      std::ranges::count_if(problem.constraints, is_fixed) >= problem.n_axes() - 1) {
    return accelerated_fit(problem, std::move(start), stopping, random);
  }
  return gauss_newton_fit(problem, std::move(start), stopping, random, warm);
}

Index narrow_width(const Problem& problem) {
  return std::clamp(widest_link(problem.source), problem.rank, problem.rank + 5);
}

SearchResult search_textbook(const Problem& problem, const SearchOptions& options, Race& race) {
  Random random(options.seed);
  Fits fits;
  const Factors bases = compress_problem(problem, problem.rank, 2, nullptr, random).bases;
  fits.push_back(alternating_fit(problem, rational_start(problem, bases, random), options.stopping));
  while (std::ssize(fits) < (options.n_starts > 0 ? options.n_starts : 10)) {
    fits.push_back(alternating_fit(problem, random_start(problem, random), options.stopping));
  }
  race.run(fits, problem.start_work());
  return result_of(std::move(fits));
}

class Search {
 public:
  Search(const Problem& full, const SearchOptions& options, Race& race)
      : full_(full), options_(options), race_(race), random_(options.seed) {}

  SearchResult run() {
    const Index width = narrow_width(full_);
    {
      const Core core(full_, compress_problem(full_, width, 3, nullptr, random_));
      Fits fits;
      const Problem& problem = core.problem;
      fits.push_back(cold_fit(problem, rational_start(problem, core.leading_directions(), random_)));
      const Index n = options_.n_starts > 0 ? options_.n_starts : 10;
      while (std::ssize(fits) < n) fits.push_back(cold_fit(problem, random_start(problem, random_)));
      race_.run(fits, problem.start_work());
      finalists_.push_back(fastest_fit(full_, core.expand(best_of(fits).model), options_.stopping, random_.fork(), true));
    }
    race_.run(finalists_, full_.start_work());
    return result_of(std::move(finalists_));
  }

 private:
  std::unique_ptr<Fit> cold_fit(const Problem& problem, Model start) {
    return fastest_fit(problem, std::move(start), options_.stopping.at_least(1e-7), random_.fork(), false);
  }

  const Problem& full_;
  const SearchOptions& options_;
  Race& race_;
  Random random_;
  Fits finalists_;
};

}  // namespace

SearchResult search(const Problem& problem, const SearchOptions& options, Race& race) {
  if (options.init.empty()) {
    return options.textbook ? search_textbook(problem, options, race)
                            : Search(problem, options, race).run();
  }
  Model start = start_from(problem, options.init);
  Fits fits;
  fits.push_back(options.textbook ? alternating_fit(problem, std::move(start), options.stopping)
                                  : fastest_fit(problem, std::move(start), options.stopping,
                                                Random(options.seed), false));
  race.run(fits, 0);
  return result_of(std::move(fits));
}

}  // namespace lsfast

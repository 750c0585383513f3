#include "parafac/arena.hpp"

#include "runtime/starts.hpp"

namespace lsfast {
namespace {

// A bound on the share of a white array's sum of squares that one component can fit.
double chance_share(const Shape& shape) {
  double roots = 0;
  for (Index length : shape) roots += std::sqrt(length);
  return std::min(roots * roots / cell_count(shape), 1.0);
}

// Whether so few cells are observed that a wrong model can fit them nearly as well as the right
// one.
bool is_scarce(const Problem& problem) {
  Index n_unknowns = problem.n_parameters();
  for (int axis : problem.centering ? problem.centering->axes : Axes()) {
    n_unknowns += problem.source.size() / problem.source.shape[axis];
  }
  return !problem.cells.complete && problem.observed_share * problem.source.size() < 2 * n_unknowns;
}

}  // namespace

Arena::Arena(const Problem& problem, double outside, const Shape& data_shape, Race& race)
    : problem(problem), outside_(outside), noise_share_(chance_share(data_shape)), race_(race) {
  if (!problem.cells.complete) noise_share_ /= problem.observed_share;
}

// Residuals have structure, so allow a multiple of chance.
double Arena::residual_level() const {
  const double share = std::min(4 * chance_share(problem.source.shape), 1.0);
  return std::max((best().loss() - outside_) * share, noise_level());
}

// Equal losses count as one minimum, since a model need not be unique.
bool Arena::agree(const Fit& a, const Fit& b) const {
  return same_minimum(a.loss(), b.loss(), problem.total) ||
         (std::abs(a.loss() - b.loss()) <= 1e-4 * a.loss() && same_components(a.model, b.model));
}

void Arena::compete(std::vector<Minimum> newcomers) {
  std::vector<Descent*> runners;
  for (const Minimum& minimum : newcomers) runners.push_back(minimum.fit.get());
  race_.run(runners, problem.start_work(), minima.empty() ? Race::no_rival : best().loss());
  for (Minimum& minimum : newcomers) {
    work_spent += minimum.fit->history.size() * problem.iteration_work();
    const auto known = std::ranges::find_if(
        minima, [&](const Minimum& other) { return agree(*other.fit, *minimum.fit); });
    if (known == minima.end()) {
      minima.push_back(std::move(minimum));
      continue;
    }
    if (minimum.fit->loss() < known->fit->loss()) known->fit = std::move(minimum.fit);
    known->starts.insert(known->starts.end(), minimum.starts.begin(), minimum.starts.end());
    known->n_independent += minimum.n_independent;
  }
  std::ranges::stable_sort(minima, {}, [](const Minimum& minimum) { return minimum.fit->loss(); });
  // Several components may also share the work of fewer, which no single one reveals.
  weakest_ = unique_contributions(best().model).minCoeff();
  if (std::ranges::max(problem.source.shape) >= problem.rank) {
    weakest_ = std::min(weakest_, 2 * distance_to_lower_rank(best().model));
  }
  weakest_ *= problem.observed_share;
  if (inflated() || is_scarce(problem)) weakest_ = 0;
}

}  // namespace lsfast

#include "methods/parafac/arena.hpp"

#include "methods/parafac/effort.hpp"
#include "methods/parafac/noise.hpp"
#include "methods/parafac/tuning.hpp"
#include "optimize/starts.hpp"

namespace lsfast {
namespace {

// What the model would lose with one component fewer.
double weakest_contribution(const Problem& problem, const Model& model) {
  const double weakest = unique_contributions(model).minCoeff();
  if (std::ranges::max(problem.criterion.source.shape) < problem.rank) return weakest;
  // Several components may also share the work of fewer, which no single one reveals.
  return std::min(weakest, 2 * distance_to_lower_rank(model));
}

}  // namespace

Fits fits_for(std::vector<Entrant>& entrants, const Problem& problem, Stopping stopping,
              Random& random) {
  Fits fits;
  for (Entrant& entrant : entrants) {
    fits.push_back(
        fastest_fit(problem, std::move(entrant.model), stopping, random.fork(), entrant.warm));
  }
  return fits;
}

Arena::Arena(const Problem& full, std::unique_ptr<Core> core, Race& race, Random& random)
    : full(full), core_(std::move(core)), race_(race), random_(random) {}

Index Arena::n_arrivals() const {
  Index count = 0;
  for (const Minimum& minimum : minima) count += minimum.n_arrivals;
  return count;
}

double Arena::noise_level() const { return noise_gain(full.criterion, full.rank, data_loss()); }

double Arena::residual_level() const {
  const double share = tuning.structure * chance_share(problem().criterion.source.shape);
  return std::max(to_data(best().plain_loss()) * std::min(share, 1.0), noise_level());
}

void Arena::compete(std::vector<Entrant> entrants, Stopping stopping) {
  const Problem penalised = problem().with_ridge(ridge);
  Fits fits = fits_for(entrants, penalised, stopping, random_);
  race_.run(fits, penalised.parallel_work(), minima.empty() ? Race::no_rival : best().loss());
  std::ostringstream outcomes;
  for (std::size_t i = 0; i < fits.size(); ++i) {
    outcomes << ' ' << fits[i]->loss() << " (" << fits[i]->history.size() << ')';
    work_spent += fits[i]->history.size() * iteration_work(penalised);
    merge({.fit = std::move(fits[i]),
           .starts = std::move(entrants[i].starts),
           .n_arrivals = entrants[i].n_arrivals,
           .ambiguous = entrants[i].ambiguous});
  }
  std::ranges::stable_sort(minima, {}, [](const Minimum& minimum) { return minimum.fit->loss(); });
  credit_best();
  standing = judge();
  static constexpr std::array standings{"exact", "clear", "in doubt", "near noise"};
  race_.trace(core_ ? "core" : "data", ", ridge ", ridge, ": losses (iterations)", outcomes.str(),
              "; ", minima[0].starts.size(), " agree, ", standings[static_cast<int>(standing)]);
}

void Arena::merge(Minimum newcomer) {
  const Fit& fit = *newcomer.fit;
  for (Minimum& known : minima) {
    const double loss = known.fit->loss();
    const bool equal = same_minimum(fit.loss(), loss, fit.problem.criterion.total);
    if (!equal && std::abs(fit.loss() - loss) > tuning.merging_gap * loss) continue;
    // Equal losses count as one minimum, since a model need not be unique.
    const bool alike = same_components(fit.model, known.fit->model);
    if (!alike && !equal) continue;
    known.n_arrivals += newcomer.n_arrivals;
    known.ambiguous = known.ambiguous || newcomer.ambiguous || !alike;
    known.starts.insert(known.starts.end(), newcomer.starts.begin(), newcomer.starts.end());
    if (fit.loss() < loss) known.fit = std::move(newcomer.fit);
    return;
  }
  minima.push_back(std::move(newcomer));
}

// A run that is not independent, and beats the best minimum, continues one of that minimum's
// starts.
void Arena::credit_best() {
  const auto parent =
      std::ranges::find_if(minima, [](const Minimum& each) { return !each.starts.empty(); });
  if (parent == minima.begin() || parent == minima.end()) return;
  minima[0].starts.push_back(parent->starts.back());
  parent->starts.pop_back();
}

Standing Arena::judge() const {
  if (data_loss() <= exact_share * full.criterion.total) return Standing::exact;
  const double weakest =
      full.criterion.observed_share() * weakest_contribution(problem(), best().model);
  // A matrix's components overlap, so that each adds little to the others even far above the noise.
  if (full.is_matrix()) return Standing::in_doubt;
  if (weakest < tuning.near_noise * noise_level()) return Standing::near_noise;
  if (weakest < tuning.doubt * residual_level() || is_scarce(full)) return Standing::in_doubt;
  return Standing::clear;
}

}  // namespace lsfast

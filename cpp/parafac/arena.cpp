#include "parafac/arena.hpp"

#include "parafac/effort.hpp"
#include "parafac/noise.hpp"
#include "parafac/tuning.hpp"
#include "runtime/starts.hpp"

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

Arena::Arena(const Problem& full, std::unique_ptr<Core> core, Race& race, Random& random)
    : full_(full), core_(std::move(core)), race_(race), random_(random) {}

double Arena::noise_level() const { return noise_gain(full_.criterion, full_.rank, data_loss()); }

double Arena::residual_level() const {
  const double share = tuning.structure * chance_share(problem().criterion.source.shape);
  return std::max(to_data(best().plain_loss()) * std::min(share, 1.0), noise_level());
}

void Arena::compete(std::vector<Entrant> entrants, Stopping stopping) {
  const Problem penalised = problem().with_ridge(ridge);
  Fits fits;
  for (Entrant& entrant : entrants) {
    if (T("acc", 0) && stopping.tol >= tuning.exploring_tol && (T("acc", 0) == 1 ? !penalised.criterion.uniform() : !penalised.criterion.bases.empty()))
      fits.push_back(accelerated_fit(penalised, std::move(entrant.model), stopping, random_.fork()));
    else
    fits.push_back(
        fastest_fit(penalised, std::move(entrant.model), stopping, random_.fork(), entrant.warm));
    if (standing == Standing::in_doubt) fits.back()->patience = T("patience", 30);
  }
  race_.run(fits, penalised.parallel_work(), minima.empty() ? Race::no_rival : best().loss());
  std::ostringstream outcomes;
  for (std::size_t i = 0; i < fits.size(); ++i) {
    outcomes << ' ' << fits[i]->loss() << " (" << fits[i]->history.size() << ')';
    work_spent += fits[i]->history.size() * iteration_work(penalised);
    merge({std::move(fits[i]), std::move(entrants[i].starts), entrants[i].n_arrivals});
  }
  n_entrants += std::ssize(fits);
  std::ranges::stable_sort(minima, {}, [](const Minimum& minimum) { return minimum.fit->loss(); });
  standing = judge();
  static constexpr std::array standings{"exact", "clear", "in doubt", "near noise"};
  race_.trace(core_ ? "core" : "data", ", ridge ", ridge, ": losses (iterations)", outcomes.str(),
              "; ", minima[0].starts.size(), " agree, ", standings[static_cast<int>(standing)]);
}

void Arena::merge(Minimum newcomer) {
  const Fit& fit = *newcomer.fit;
  for (Minimum& known : minima) {
    const double loss = known.fit->loss();
    if (std::abs(fit.loss() - loss) > 30 * tuning.exploring_tol * loss + exact_share * fit.problem.criterion.total) continue;
    // Equal losses count as one minimum, since a model need not be unique.
    const bool alike = same_components(fit.model, known.fit->model);
    if (!alike && !same_minimum(fit.loss(), loss, fit.problem.criterion.total)) continue;
    known.n_arrivals += newcomer.n_arrivals;
    known.ambiguous = known.ambiguous || !alike;
    known.starts.insert(known.starts.end(), newcomer.starts.begin(), newcomer.starts.end());
    if (fit.loss() < loss) known.fit = std::move(newcomer.fit);
    return;
  }
  minima.push_back(std::move(newcomer));
}

Standing Arena::judge() const {
  if (data_loss() <= exact_share * full_.criterion.total) return Standing::exact;
  const double weakest =
      full_.criterion.observed_share() * weakest_contribution(problem(), best().model);
  if (weakest < tuning.near_noise * noise_level()) return Standing::near_noise;
  if (weakest < tuning.doubt * residual_level() || is_scarce(full_)) return Standing::in_doubt;
  return Standing::clear;
}

}  // namespace lsfast

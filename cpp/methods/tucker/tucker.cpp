#include "methods/tucker/tucker.hpp"

#include "methods/tucker/descent.hpp"
#include "methods/tucker/search.hpp"
#include "methods/tucker/tuning.hpp"

namespace lsfast {
namespace {

constexpr const TuckerTuning& tuning = tucker_tuning;

DescentRules rules_on_data(const Source& source, const TuckerOptions& options) {
  const bool passes_are_cheap =
      source.in_memory() && cell_count(options.ranks) <= tuning.small_core;
  return {.stopping = options.search.stopping,
          .stop_in_tail = options.stop_in_tail,
          .least_work = passes_are_cheap ? tuning.least_work : 0,
          .on_data = true,
          .near_minimum = options.init.empty()};
}

}  // namespace

std::pair<TuckerModel, Report> fit_tucker(const Source& source, const TuckerOptions& options,
                                          Race& race) {
  const Survey data = complete_survey(source, "X");
  race.unit = data.cells.unit;

  TuckerDescent winner(source, data.cells, data.sum_squares, options.ranks,
                       rules_on_data(source, options), race.team);
  std::vector<double> start_losses;
  if (options.init.empty()) {
    BestStart best = search_starts(source, data, options, race);
    winner.start(std::move(best.model), best.n_passes);
    start_losses = std::move(best.losses);
  } else {
    Random random(options.search.seed);
    winner.projector.start(random, options.init);
    winner.projector.trust_bases();
  }
  race.run({&winner}, 0);
  race.trace("tucker: ", winner.history.size(), " passes refined the start",
             winner.ended_in_tail() ? ", until only a flat tail was left" : "");
  if (winner.loss() < tuning.recomputed_below * data.sum_squares) {
    winner.correct_loss(winner.residual_ss());
  }

  TuckerModel model = std::move(winner.projector.model);
  rotate_to_principal_axes(model, race.team);
  model.core.values /= race.unit;
  if (start_losses.empty()) start_losses = {winner.loss()};
  share_refinement(start_losses, std::ranges::min(start_losses), winner.loss(), data.sum_squares);
  return {std::move(model), race.report(winner, winner.loss(), data.sum_squares, start_losses)};
}

}  // namespace lsfast

#include "tucker/tucker.hpp"

#include "dense/decompositions.hpp"
#include "dense/signs.hpp"
#include "source/array_source.hpp"

namespace lsfast {
namespace {

constexpr Index no_link_bound = PTRDIFF_MAX;

// The same array as a sum of outer products: one for each core fibre along the axis of most rank.
Factors as_outer_products(const TuckerModel& model) {
  const Stack& core = model.core;
  const int widest = core.axes[std::ranges::max_element(core.lengths) - core.lengths.begin()];
  const Matrix fibres = unfold(core, {widest});
  Factors factors(model.bases.size());
  factors[widest] = product(model.bases[widest], fibres);
  Index repeat = 1;
  for (int axis : except(core.axes, {widest})) {
    const Matrix& basis = model.bases[axis];
    factors[axis].resize(basis.rows(), fibres.cols());
    for (Index j = 0; j < fibres.cols(); ++j) {
      factors[axis].col(j) = basis.col(j / repeat % basis.cols());
    }
    repeat *= basis.cols();
  }
  return factors;
}

// An iteration is one pass, and two in a row update every axis. Near a minimum one pass without
// gain is enough: the axes that it left alone are still as good as the pass before made them.
class TuckerDescent final : public Descent {
 public:
  TuckerDescent(const Source& source, const Cells& cells, double total, const Shape& ranks,
                Stopping stopping, Team& team)
      : Descent(stopping),
        projector(source, cells, ranks, no_link_bound, team),
        source_(source),
        cells_(cells),
        total_(total) {}

  void rest() override { projector.release_memory(); }

  // The loss from the residuals, at the price of a pass.
  double residual_ss() const {
    const Factors model = as_outer_products(projector.model);
    return source_.scan(cells_.as(Reading::residuals, &model)).sum_squares;
  }

  Projector projector;
  bool near_minimum = false;
  // Below this share of the total, each iteration takes its loss from the residuals.
  double measured_below = 0;

 private:
  double iterate() override {
    projector.pass();
    double now = std::max(total_ - projector.model.core.values.squaredNorm(), 0.0);
    double resolution = 8 * epsilon * total_;
    const bool measured = now < measured_below * total_;
    if (measured) {
      now = residual_ss();
      resolution = residual_rounding(now, total_, source_.size());
    }
    now = std::min(now, loss());
    const bool was_idle = std::exchange(idle_, stopping.negligible(loss() - now, now, resolution));
    if (idle_ && (was_idle || (near_minimum && !measured))) ending = Ending::converged;
    return now;
  }

  const Source& source_;
  const Cells cells_;
  const double total_;
  bool idle_ = false;
};

// The leading `ranks` of a model on principal axes.
TuckerModel truncate(TuckerModel model, const Shape& ranks, Team& team) {
  for (int axis = 0; axis < std::ssize(ranks); ++axis) {
    const Matrix leading = Matrix::Identity(model.bases[axis].cols(), ranks[axis]);
    model.core = mode_product(model.core, axis, leading, team);
    model.bases[axis] = product(model.bases[axis], leading);
  }
  return model;
}

// A basis that turns away from the model's by an angle t loses about sin(t)^2 times the least
// eigenvalue of its axis, and can gain no more than the residuals. Where these are far smaller, any
// better model lies close by, and other starts have nothing to find.
bool has_no_rival(const TuckerModel& model, const Stack& data, Team& team) {
  const double residuals = data.values.squaredNorm() - model.core.values.squaredNorm();
  return std::ranges::all_of(model.core.axes, [&](int axis) {
    if (model.core.length(axis) == data.length(axis)) return true;
    const Matrix products = unfolding_product(model.core, model.core, axis, team);
    return residuals < 0.1 * symmetric_eigen(products).values.minCoeff();
  });
}

void fix_signs(TuckerModel& model, Team& team) {
  for (int axis = 0; axis < std::ssize(model.bases); ++axis) {
    const Vector signs = column_signs(model.bases[axis]);
    scale_columns(model.bases[axis], signs);
    model.core = mode_product(model.core, axis, signs.asDiagonal(), team);
  }
}

// Runs the starts on a core a little wider than the model's, and returns the best in the data's
// axes.
TuckerModel best_start(const Source& source, const Survey& data, const TuckerOptions& options,
                       Race& race, std::vector<double>& losses) {
  Team& team = race.team;
  Random random(options.search.seed);
  Shape widths = options.ranks;
  // The margin multiplies up over the axes.
  const Index margin = source.n_axes() <= 4 ? 5 : source.n_axes() == 5 ? 2 : 1;
  for (Index& width : widths) width = std::clamp(widest_link(source), width, width + margin);
  std::ranges::transform(useful_ranks(source.shape, widths), options.ranks, widths.begin(),
                         std::ranges::max);
  Cells cells = data.cells;
  cells.single_precision = true;
  TuckerModel wide = compress(source, cells, widths, no_link_bound, 2, {}, random, team);

  const ArraySource core(wide.core, source.n_axes(), team);
  TuckerModel in_core{{}, wide.core};
  for (Index width : widths) in_core.bases.push_back(Matrix::Identity(width, width));
  const TuckerModel leading = truncate(std::move(in_core), options.ranks, team);
  Search search = options.search;
  search.stopping = search.stopping.loosened(1e-8, 500);
  if (search.n_starts == 0) search.n_starts = has_no_rival(leading, wide.core, team) ? 1 : 10;
  const auto make = [&](Index i, Random& stream) {
    auto start = std::make_unique<TuckerDescent>(core, Cells{.complete = true}, data.sum_squares,
                                                 options.ranks, search.stopping, team);
    i == 0 ? start->projector.start(leading) : start->projector.start(stream);
    return start;
  };
  const auto starts = race_starts(search, 2e5 + 10.0 * core.size() * widths[0], race, make);
  for (const auto& start : starts) losses.push_back(start->loss());
  TuckerModel best = std::move(best_of(starts).projector.model);
  for (int axis = 0; axis < source.n_axes(); ++axis) {
    best.bases[axis] = product(wide.bases[axis], best.bases[axis]);
  }
  return best;
}

}  // namespace

TuckerFit fit_tucker(const Source& source, const TuckerOptions& options, Race& race) {
  const Survey data = survey(source, "X");
  require_complete(source, data, "X");
  race.unit = data.cells.unit;
  TuckerDescent winner(source, data.cells, data.sum_squares, options.ranks, options.search.stopping,
                       race.team);
  // The difference of two sums of squares loses the digits of a small loss: below 1e-6 of the
  // total some that are reported, and below this those that tell whether it still falls.
  winner.measured_below = 1e-9;
  std::vector<double> start_losses;
  if (options.init.empty()) {
    winner.projector.start(best_start(source, data, options, race, start_losses));
    winner.near_minimum = true;
  } else {
    Random random(options.search.seed);
    winner.projector.start(random, options.init);
    winner.projector.trust_bases();
  }
  race.run({&winner}, 0);

  if (winner.loss() < 1e-6 * data.sum_squares) winner.correct_loss(winner.residual_ss());

  TuckerFit fit{std::move(winner.projector.model), {}};
  rotate_to_principal_axes(fit.model, race.team);
  fix_signs(fit.model, race.team);
  if (start_losses.empty()) start_losses = {winner.loss()};
  share_refinement(start_losses, std::ranges::min(start_losses), winner.loss(), data.sum_squares);
  fit.report = race.report(winner, winner.loss(), data.sum_squares, start_losses);
  fit.model.core.values /= race.unit;
  return fit;
}

}  // namespace lsfast

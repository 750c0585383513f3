#include "tucker/projection.hpp"

#include <numeric>

#include "dense/decompositions.hpp"

namespace lsfast {
namespace {

Index longer_side(const Shape& shape, const Axes& side) {
  const Index cells = cell_count(shape, side);
  return std::max(cells, cell_count(shape) / cells);
}

// Two complementary sets of axes with about as many cells each, the one with fewer axes first.
// It depends on the shape alone, so that every layout leads to the same bases.
std::array<Axes, 2> balanced_sides(const Shape& shape) {
  const Axes all = c_layout(static_cast<int>(shape.size()));
  Axes by_length = all, best;
  std::ranges::stable_sort(by_length, std::greater{}, [&](int axis) { return shape[axis]; });
  Index other_cells = 1;
  for (int axis : by_length) {
    cell_count(shape, best) <= other_cells ? best.push_back(axis)
                                           : void(other_cells *= shape[axis]);
  }
  // Sides that are adjacent in C and Fortran order are read in place, and worth some imbalance.
  double least = 1.0 * longer_side(shape, best);
  if (least * 400 < cell_count(shape)) least = cell_count(shape) / 400.0;
  if (cell_count(shape) < 10'000'000) least *= 2;
  for (auto split = all.begin() + 1; split != all.end(); ++split) {
    const Axes side(all.begin(), split);
    if (longer_side(shape, side) <= least) best = side, least = 1.0 * longer_side(shape, side);
  }
  if (best.size() == all.size()) best.pop_back();
  std::array sides{among(all, best), except(all, best)};
  if (sides[1].size() < sides[0].size()) std::swap(sides[0], sides[1]);
  return sides;
}

// The two axes that their bases shrink most.
std::array<Axes, 2> most_shrinking(const Shape& shape, const Shape& ranks) {
  Axes axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, {}, [&](int axis) { return 1.0 * ranks[axis] / shape[axis]; });
  return {Axes{axes[0]}, Axes{axes[1]}};
}

// Two single axes are better sides if the source allows: each pass then updates all the others.
std::array<Axes, 2> sides_for(const Source& source, const Shape& ranks, Index link) {
  const std::array<Axes, 2> single = most_shrinking(source.shape, ranks);
  const Index result = source.size() / source.shape[single[1][0]] * ranks[single[1][0]];
  const bool unbounded = link >= cell_count(ranks);
  return unbounded && result <= source.result_limit() ? single : balanced_sides(source.shape);
}

bool needs_lean_passes(const Source& source, const Shape& ranks, Index link,
                       const std::array<Axes, 2>& sides) {
  double wide = 0, lean = 0;
  for (const Axes& summed : sides) {
    const Index rows = cell_count(ranks, summed);
    const double width = std::min({rows, cell_count(ranks) / rows, link});
    wide = std::max(wide, width * longer_side(source.shape, summed));
  }
  for (int axis = 0; axis < source.n_axes(); ++axis) {
    lean = std::max(lean, 1.0 * cell_count(ranks) / ranks[axis] * source.shape[axis]);
  }
  // In memory a bounded link keeps a pass small, and an unbounded one over several axes is dear.
  const bool dear = source.in_memory() ? link >= cell_count(ranks) && sides[0].size() > 1
                                       : wide > source.result_limit();
  // A block gives just its own rows of a lean result, but may give all of a wide one.
  return dear && lean < 2 * wide;
}

}  // namespace

Shape useful_ranks(const Shape& shape, Shape ranks) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    ranks[axis] = std::min(ranks[axis], shape[axis]);
  }
  for (Index& rank : ranks) rank = std::min(rank, cell_count(ranks) / rank);
  return ranks;
}

Index widest_link(const Source& source) {
  return source.workspace() / longer_side(source.shape, balanced_sides(source.shape)[0]);
}

void rotate_to_principal_axes(TuckerModel& model, Team& team) {
  for (int axis : Axes(model.core.axes)) {
    const Matrix rotation =
        symmetric_eigen(unfolding_product(model.core, model.core, axis, team)).vectors;
    model.bases[axis] = product(model.bases[axis], rotation);
    model.core = mode_product(model.core, axis, rotation, team);
  }
}

Projector::Projector(const Source& source, const Cells& cells, Shape ranks, Index link, Team& team)
    : source_(source),
      cells_(cells),
      ranks_(std::move(ranks)),
      link_(link),
      team_(team),
      summed_(sides_for(source, ranks_, link)),
      lean_(needs_lean_passes(source, ranks_, link, summed_)) {
  if (lean_) summed_ = most_shrinking(source.block_shape(), ranks_);
}

void Projector::start(Random& random, const Factors& known) {
  const Axes axes = c_layout(source_.n_axes());
  model = {{}, {axes, lengths_of(ranks_, axes), random.centred(cell_count(ranks_), 1)}};
  for (int axis = 0; axis < source_.n_axes(); ++axis) {
    Matrix basis = random.centred(source_.shape[axis], ranks_[axis]);
    const Index n_known = known.empty() ? 0 : std::min(known[axis].cols(), ranks_[axis]);
    if (n_known > 0) basis.leftCols(n_known) = known[axis].leftCols(n_known);
    orthonormalize(basis);
    model.bases.push_back(std::move(basis));
  }
  estimated_.assign(axes.size(), false);
}

void Projector::start(TuckerModel from) {
  model = std::move(from);
  trust_bases();
}

// An orthonormal basis, in core coordinates, for the core's fibres over the summed axes.
Stack Projector::link_basis(const Axes& summed) const {
  Stack basis{summed, lengths_of(ranks_, summed), {}};
  const Index rows = cell_count(basis.lengths), columns = cell_count(ranks_) / rows;
  if (rows <= std::min(columns, link_)) {
    basis.values.setIdentity(rows, rows);
    return basis;
  }
  basis.values = unfold(model.core, summed);
  if (columns > link_) basis.values = product(basis.values, Random(0).centred(columns, link_));
  orthonormalize(basis.values);
  return basis;
}

// Subspace iteration towards the leading directions of the fibres along `axis`.
void Projector::improve(Matrix& basis, const Stack& fibres, int axis, int n_steps) const {
  for (int step = 0; step < n_steps && basis.cols() < basis.rows(); ++step) {
    basis = unfolding_product(fibres, mode_product(fibres, axis, basis, team_), axis, team_);
    orthonormalize(basis);
  }
}

// Improves each kept axis in turn. Returns partial_ in the new bases.
Stack Projector::update_bases(const Axes& kept) {
  Stack projected;
  for (int axis : kept) {
    const Stack* rest = &partial_;
    for (int other : kept) {
      if (other == axis || !estimated_[other]) continue;
      projected = mode_product(*rest, other, model.bases[other], team_);
      rest = &projected;
    }
    Matrix& basis = model.bases[axis];
    improve(basis, *rest, axis, 2);
    estimated_[axis] = true;
    if (axis == kept.back()) projected = mode_product(*rest, axis, basis, team_);
  }
  return projected;
}

void Projector::pass() {
  const Axes& summed = summed_[n_passes_++ % 2];
  if (!lean_) return wide_pass(summed);
  if (!lean_pass(summed)) lean_pass(summed);
}

// Each kept axis is improved against the trial bases of the others. Only for one such update is the
// core known, so the model takes the best, and the next pass tries all together. If that turns out
// worse than the model, the pass fails, and the next starts from the model.
bool Projector::lean_pass(const Axes& summed) {
  const bool from_model = trial_.empty();
  Factors bases = from_model ? model.bases : std::move(trial_);
  const Axes kept = except(model.core.axes, summed);
  const std::vector<Stack> fibres = source_.project(cells_, bases, kept);
  trial_ = bases;
  Stack core;
  int best = 0;
  for (std::size_t i = 0; i < kept.size(); ++i) {
    improve(trial_[kept[i]], fibres[i], kept[i], 3);
    Stack own = mode_product(fibres[i], kept[i], trial_[kept[i]], team_);
    if (i > 0 && own.values.squaredNorm() <= core.values.squaredNorm()) continue;
    core = std::move(own), best = kept[i];
  }
  const double rounding = cells_.single_precision ? 1e-5 : 64 * epsilon;
  if (!from_model && core.values.squaredNorm() < (1 - rounding) * fitted_) {
    trial_.clear();
    return false;
  }
  bases[best] = trial_[best];
  fitted_ = core.values.squaredNorm();
  model = {std::move(bases), std::move(core)};
  return true;
}

void Projector::adopt_trial_bases() {
  for (std::size_t axis = 0; axis < trial_.size(); ++axis) {
    const Matrix change = cross_product(model.bases[axis], trial_[axis]);
    model.core = mode_product(model.core, axis, change, team_);
    model.bases[axis] = std::move(trial_[axis]);
  }
  trial_.clear();
}

void Projector::wide_pass(const Axes& summed) {
  const Axes kept = except(model.core.axes, summed);
  const Stack link = link_basis(summed);
  // A long side is either the weights or the result, so only one is ever held.
  if (summed.size() > 1) partial_ = {};
  {
    Stack weights = permute(link, among(source_.layout, summed));
    for (int axis : summed) {
      weights = mode_product(weights, axis, model.bases[axis].transpose(), team_);
    }
    source_.contract(cells_, weights, partial_);
  }
  const Stack projected = update_bases(kept);
  Stack core{projected.axes, projected.lengths, product(projected.values, link.values.transpose())};
  core.axes.insert(core.axes.end(), summed.begin(), summed.end());
  core.lengths = lengths_of(ranks_, core.axes);
  core.values.resize(core.values.size(), 1);
  model.core = permute(core, model.core.axes);
}

TuckerModel compress(const Source& source, const Cells& cells, const Shape& ranks, Index link,
                     int n_passes, const Factors& known, Random& random, Team& team) {
  Projector projector(source, cells, ranks, link, team);
  projector.start(random, known);
  for (int pass = 0; pass < n_passes; ++pass) projector.pass();
  projector.adopt_trial_bases();
  rotate_to_principal_axes(projector.model, team);
  return std::move(projector.model);
}

}  // namespace lsfast

#include "methods/parafac/normal_matrix.hpp"

#include "dense/decompositions.hpp"
#include "dense/rows.hpp"
#include "optimize/conjugate_gradients.hpp"

namespace lsfast {
namespace {

// An axis iterates in the span of its factor if it is longer than the rank by this much.
constexpr Index least_saving = 16;
// Above this rank, a solve takes long enough to look for an interrupt at each step.
constexpr Index watched_rank = 30;

}  // namespace

NormalMatrix::NormalMatrix(const Problem& problem, const Factors& factors, const Factors& grams,
                           const std::vector<Freedom>& freedom, const std::vector<Vector>& damping)
    : problem_(problem), factors_(factors), grams_(grams), coupled_(problem.rank, problem.rank) {
  if (const Pattern* pattern = problem.criterion.pattern()) pair_.emplace(*pattern, factors);
  for (int axis = 0; axis < problem.n_axes(); ++axis) {
    if (!freedom[axis].moves) continue;
    Part& part = parts_.emplace_back();
    part.axis = axis;
    if (pair_) part.side = pair_->side_of(axis);
    if (freedom[axis].mask.size() > 0) part.mask = &freedom[axis].mask;
  }
  for (Part& part : parts_) prepare(part, damping[part.axis]);
}

Matrix NormalMatrix::seen_gram(int skip, int also_skip) const {
  if (!pair_) return hadamard(grams_, skip, also_skip);
  const bool skips_pair = pair_->side_of(skip) >= 0 || pair_->side_of(also_skip) >= 0;
  Matrix result = skips_pair ? Matrix::Ones(problem_.rank, problem_.rank) : pair_->gram();
  for (int axis = 0; axis < problem_.n_axes(); ++axis) {
    if (axis == skip || axis == also_skip || pair_->side_of(axis) >= 0) continue;
    result.array() *= grams_[axis].array();
  }
  return result;
}

void NormalMatrix::prepare(Part& part, const Vector& damping) {
  const Index rank = problem_.rank;
  const double ridge = problem_.criterion.ridge;
  for (const Part& other : parts_) {
    part.couplings.push_back(seen_gram(part.axis, other.axis));
    part.ridge_couplings.push_back(ridge * hadamard(grams_, part.axis, other.axis).diagonal());
  }
  const Vector added = damping + ridge * hadamard(grams_, part.axis).diagonal();
  const Matrix seen = seen_gram(part.axis, -1);
  const Matrix& factor = factors_[part.axis];
  if (part.side >= 0) {
    part.block = added.asDiagonal();
    part.inverse = pair_->blocks(part.side);
    scale_columns(part.inverse, seen.reshaped());
    for (Index r = 0; r < rank; ++r) part.inverse.col(r * rank + r).array() += added(r);
    invert_blocks(part.inverse, rank, part.mask);
  } else {
    part.block = seen;
    part.block.diagonal() += added;
    part.inverse = gramian_inverse(part.block);
    if (!part.mask && factor.rows() > rank + least_saving) {
      part.root = inverse_root(grams_[part.axis]);
    }
  }
  part.factor = part.root.size() > 0 ? cross_product(part.root, grams_[part.axis]) : factor;
}

void NormalMatrix::precondition(const Factors& residuals, Factors& out) const {
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const Part& part = parts_[i];
    if (part.side >= 0) {
      apply_blocks(part.inverse, residuals[i], out[i]);
    } else {
      multiply_rows(residuals[i], part.inverse, out[i], false, problem_.team);
      if (part.mask) multiply_cells(out[i], *part.mask);
    }
  }
}

void NormalMatrix::apply(const Factors& directions, Factors& images) {
  Team& team = problem_.team;
  if (problem_.rank > watched_rank) team.check_cancelled();
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    parts_[i].overlap = cross_product(directions[i], parts_[i].factor, team);
  }
  Matrix pair_overlap;
  if (pair_) {
    std::array<Matrix, 2> steps;
    for (int axis = 0; axis < problem_.n_axes(); ++axis) {
      const int side = pair_->side_of(axis);
      if (side < 0) continue;
      const auto part = std::ranges::find(parts_, axis, &Part::axis);
      steps[side] =
          part == parts_.end() ? zeros_like(factors_[axis]) : directions[part - parts_.begin()];
    }
    pair_->set_step(steps[0], steps[1], false);
    pair_overlap = pair_->linear_gram().transpose();
  }

  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const Part& part = parts_[i];
    multiply_rows(directions[i], part.block, images[i], false, team);
    coupled_.setZero();
    for (std::size_t j = 0; j < parts_.size(); ++j) {
      if (j == i || parts_[j].side >= 0) continue;
      coupled_.array() += part.couplings[j].array() * parts_[j].overlap.array();
    }
    if (part.side >= 0) {
      pair_->add_linear(part.side, part.couplings[i], coupled_.transpose(), images[i]);
      coupled_.setZero();
    } else if (pair_) {
      coupled_.array() += seen_gram(part.axis, pair_->first_axis()).array() * pair_overlap.array();
    }
    for (std::size_t j = 0; j < parts_.size(); ++j) {
      if (j == i) continue;
      coupled_.diagonal() += part.ridge_couplings[j].cwiseProduct(parts_[j].overlap.diagonal());
    }
    multiply_rows(part.factor, coupled_, images[i], true, team);
    if (part.mask) multiply_cells(images[i], *part.mask);
  }
}

Factors NormalMatrix::solve(Factors right, double accuracy, int max_steps) {
  // The right-hand side of each part, in the basis in which that part iterates.
  Factors reduced;
  for (Part& part : parts_) {
    if (part.root.size() > 0) {
      part.overlap = cross_product(factors_[part.axis], right[part.axis], problem_.team);
      reduced.push_back(cross_product(part.root, part.overlap));
    } else {
      reduced.push_back(std::move(right[part.axis]));
      if (part.mask) multiply_cells(reduced.back(), *part.mask);
    }
  }
  Factors found = conjugate_gradients(
                      reduced, [&](const Factors& in, Factors& out) { apply(in, out); },
                      [&](const Factors& in, Factors& out) { precondition(in, out); },
                      {.max_steps = max_steps, .accuracy = accuracy})
                      .x;

  Factors solution(factors_.size());
  for (std::size_t i = 0; i < parts_.size(); ++i) {
    const Part& part = parts_[i];
    Matrix& whole = solution[part.axis];
    if (part.root.size() == 0) {
      whole = std::move(found[i]);
      continue;
    }
    // Outside the span of the factor, the preconditioner is the exact inverse.
    whole = std::move(right[part.axis]);
    found[i] -= product(reduced[i], part.inverse);
    const Matrix within = product(part.root, found[i]);
    for_row_bands(whole.rows(), 2.0 * part.inverse.size(), problem_.team,
                  [&](Index first, Index n) {
                    auto rows = whole.middleRows(first, n);
                    multiply(Matrix(rows), part.inverse, rows);
                    multiply(factors_[part.axis].middleRows(first, n), within, rows, true);
                  });
  }
  for (std::size_t axis = 0; axis < solution.size(); ++axis) {
    if (solution[axis].size() == 0) solution[axis] = zeros_like(factors_[axis]);
  }
  return solution;
}

Factors NormalMatrix::without_trades(Factors vector) const {
  const Index n = std::ssize(parts_);
  Matrix shares(problem_.rank, n);
  for (Index i = 0; i < n; ++i)
    shares.col(i) = column_dots(factors_[parts_[i].axis], vector[parts_[i].axis]);
  shares = (-shares).colwise() + shares.rowwise().mean().eval();
  for (Index i = 0; i < n; ++i) {
    const Matrix& factor = factors_[parts_[i].axis];
    const auto squares = grams_[parts_[i].axis].diagonal().array();
    shares.col(i) = (squares > 0).select(shares.col(i).array() / squares, 0.0);
    kernels->f64.scale_columns(factor.rows(), factor.cols(), factor.data(), factor.rows(),
                               &shares(0, i), vector[parts_[i].axis].data(), factor.rows(), true);
  }
  return vector;
}

// J_n' model(A + d) = (A_n + d_n) times the elementwise product over m != n of (A_m + d_m)'A_m,
// whose terms are collected by their order in d.
Factors NormalMatrix::bend(const Factors& step) {
  using Square = Eigen::ArrayXXd;
  const Square zeros = Square::Zero(problem_.rank, problem_.rank);
  const auto side_of = [&](int axis) { return pair_ ? pair_->side_of(axis) : -1; };
  std::vector<Expansion> terms;
  for (int axis = 0; axis < problem_.n_axes(); ++axis) {
    coupled_ = cross_product(factors_[axis], step[axis], problem_.team);
    terms.push_back({.constant = grams_[axis], .linear = coupled_, .higher = zeros});
  }
  if (pair_) pair_->set_step(step[pair_->first_axis()], step[pair_->second_axis()], true);

  Factors result;
  for (int axis = 0; axis < problem_.n_axes(); ++axis) {
    Expansion others{.constant = zeros + 1, .linear = zeros, .higher = zeros};
    for (int other = 0; other < problem_.n_axes(); ++other) {
      if (other != axis && side_of(other) < 0) others *= terms[other];
    }
    Matrix& image = result.emplace_back(Matrix::Zero(step[axis].rows(), problem_.rank));
    if (side_of(axis) >= 0) {
      pair_->add_higher(side_of(axis), others, image);
      image *= -1;
      continue;
    }
    if (pair_) others *= {pair_->gram(), pair_->linear_gram(), pair_->higher_gram()};
    const Matrix on_factor = -others.higher.transpose();
    const Matrix on_step = -(others.linear + others.higher).transpose();
    multiply_rows(factors_[axis], on_factor, image, true, problem_.team);
    multiply_rows(step[axis], on_step, image, true, problem_.team);
  }
  return result;
}

}  // namespace lsfast

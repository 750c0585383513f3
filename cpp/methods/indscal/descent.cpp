#include "methods/indscal/descent.hpp"

#include "constraints/constraint.hpp"
#include "dense/decompositions.hpp"
#include "methods/parafac/degeneracy.hpp"

namespace lsfast {
namespace {

// Keeps the preconditioner finite where dimensions coincide.
constexpr double damping = 1e-8;
// Columns of A are scaled back to unit length once one is off by this factor.
constexpr double length_drift = 2;
// A dimension this small beside the data is what rounding leaves of a spare one in an exact fit.
constexpr double least_size = 1e-6;
// An exact fit with dimensions to spare creeps along a flat valley, and is ended after this long.
constexpr Index most_exact_iterations = 1000;
// So does a fit under a slight penalty, which is ended once this many iterations together gain no
// more than the loss's rounding error.
constexpr Index creep_stretch = 100;

// Each dimension may be revived this often, on average.
constexpr Index revivals = 2;
// Its new direction is sought among this many more than the rank,
constexpr Index revival_margin = 24;
// in this many subjects' residuals, or in more until one has an eigenvalue
constexpr Index revival_subjects = 200;
// that is at least this share of the data's norm.
constexpr double revival_floor = 1e-12;

// Divergence is looked for whenever a dimension has grown by this factor.
constexpr double growth = 1.1;
// A flawed start that gained less than this share of its loss meanwhile is not on its way out.
constexpr double stall = 1e-4;
// A loss that falls to zero never stalls beside itself. It is ended at this many times the data's
// norm, well past `limits.size`.
constexpr double runaway_size = 30;

NormalEquations penalised(NormalEquations equations, double ridge) {
  for (Index h = 0; h < equations.gram.rows() && !equations.shared(); ++h) {
    equations.row_grams.col(equations.entry(h, h)).array() += ridge * equations.gram(h, h);
  }
  equations.gram.diagonal() *= 1 + ridge;
  return equations;
}

Matrix solve_saliences(const NormalEquations& equations, SalienceRule rule, Matrix guess) {
  return (rule.nonnegative ? nonnegative() : unconstrained())->solve(equations, std::move(guess));
}

}  // namespace

Matrix best_saliences(const Slices& slices, const Matrix& coordinates, SalienceRule rule) {
  return solve_saliences(
      penalised(slices.salience_equations(coordinates, slices.times(coordinates)), rule.ridge),
      rule, Matrix::Zero(slices.n_subjects, coordinates.cols()));
}

IndscalDescent::IndscalDescent(const Slices& slices, Matrix start, SalienceRule rule,
                               Stopping stopping)
    : QuasiNewton(std::move(start), slices.total, stopping),
      rule(rule),
      saliences(Matrix::Zero(slices.n_subjects, x.cols())),
      slices_(slices) {
  centre();
}

void IndscalDescent::centre() {
  if (slices_.ignores_shifts) x.rowwise() -= x.colwise().mean().eval();
}

Vector IndscalDescent::sizes() const {
  return salience_gram_.diagonal().cwiseSqrt().cwiseProduct(lengths().cwiseAbs2());
}

Matrix IndscalDescent::overlaps() const {
  const Vector counts = (sizes().array() > least_size * std::sqrt(slices_.total)).cast<double>();
  const Matrix all = salience_gram_.cwiseProduct(gram(x).cwiseAbs2());
  return counts.asDiagonal() * all * counts.asDiagonal();
}

bool IndscalDescent::is_oversized() const {
  return sizes().maxCoeff() > limits.size * std::sqrt(slices_.total);
}

// Non-negative saliences give non-negative overlaps, so nothing cancels. They can still grow in
// missing cells.
bool IndscalDescent::is_flawed() const {
  return is_oversized() || (!rule.nonnegative && most_cancelling(overlaps()).ratio > limits.size);
}

double IndscalDescent::evaluate(const Matrix& a, Matrix& gradient) {
  const Matrix products = slices_.times(a);
  const NormalEquations equations = penalised(slices_.salience_equations(a, products), rule.ridge);
  saliences = solve_saliences(equations, rule, std::move(saliences));
  salience_gram_ = gram(saliences);
  Matrix mixed = salience_gram_.cwiseProduct(gram(a));
  gradient = -slices_.model_products(a, saliences) - rule.ridge * a * mixed.diagonal().asDiagonal();
  mixed.diagonal() *= 1 + rule.ridge;
  for (Index h = 0; h < a.cols(); ++h) {
    multiply(by_subject(products, a.rows(), h), saliences.col(h), gradient.col(h), true);
  }
  gradient *= -4;
  // Outside the span of A, the Gauss-Newton matrix is 4 (C'C) * (A'A) for every row.
  Matrix damped = 4 * mixed;
  damped.diagonal() *= 1 + damping;
  inverse_ = gramian_inverse(damped);
  return slices_.total - 2 * inner(saliences, equations.right) +
         equations.form(saliences, saliences);
}

bool IndscalDescent::recondition() {
  Index idle;
  if (salience_gram_.diagonal().minCoeff(&idle) == 0 && n_revivals_++ < revivals * x.cols()) {
    return revive(idle);
  }
  const Vector now = lengths();
  if (now.maxCoeff() < length_drift && now.minCoeff() > 1 / length_drift) return false;
  scale_columns(x, now.cwiseInverse());
  return true;
}

// A dimension without saliences has no gradient. It moves to the leading eigenvector of the
// residual that has the largest eigenvalue, sought in a subspace if the stimuli are many.
bool IndscalDescent::revive(Index idle) {
  const Index width = std::min(x.rows(), x.cols() + revival_margin);
  const Matrix basis = leading_basis(slices_, width, n_revivals_);
  const Matrix a = cross_product(basis, x);
  const ProjectedSlices projected(slices_, basis);
  const double noise = revival_floor * std::sqrt(slices_.total);
  double largest = noise;
  for (Index k = 0; k < slices_.n_subjects && (k < revival_subjects || largest == noise); ++k) {
    const Spectrum residual = symmetric_eigen(
        projected.slice(k) - product(a * saliences.row(k).asDiagonal(), a.transpose()));
    if (residual.values(0) <= largest) continue;
    largest = residual.values(0);
    x.col(idle) = product(basis, residual.vectors.col(0));
  }
  centre();
  return largest > noise;
}

double IndscalDescent::iterate() {
  const double now = QuasiNewton::iterate();
  if (stopping.tol == 0 || ending != Ending::running) return now;
  if (can_diverge(slices_, rule.nonnegative) && rule.ridge == 0 && diverges(now)) {
    ending = Ending::diverging;
  } else if (is_exact(now) && ++n_exact_ > most_exact_iterations) {
    ending = Ending::converged;
  } else if (rule.ridge > 0 && creeps(now)) {
    ending = Ending::converged;
  }
  return now;
}

bool IndscalDescent::creeps(double now) const {
  const Index n = std::ssize(history);
  return n >= creep_stretch && !is_exact(now) && is_exact(history[n - creep_stretch] - now);
}

// Free saliences can grow without bound while dimensions merge and cancel.
bool IndscalDescent::diverges(double now) {
  const Vector present = sizes();
  const bool first = marked_sizes_.size() == 0;
  if (!first) {
    marked_sizes_ = marked_sizes_.cwiseMin(present);
    if ((present.array() <= growth * marked_sizes_.array()).all()) return false;
  }
  const double gain = marked_loss_ - now;
  marked_sizes_ = present;
  marked_loss_ = now;
  if (first) return false;
  if (present.maxCoeff() > runaway_size * std::sqrt(slices_.total)) return true;
  return gain <= stall * now && is_flawed();
}

}  // namespace lsfast

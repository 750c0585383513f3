#include "indscal/indscal.hpp"

#include "constraints/constraint.hpp"
#include "dense/decompositions.hpp"
#include "runtime/quasi_newton.hpp"

namespace lsfast {
namespace {

// The regression of each Vec(X_k) on the columns a_h (x) a_h, from products = slices.times(a).
NormalEquations salience_equations(const Matrix& a, const Matrix& products) {
  NormalEquations equations{Matrix(products.rows() / a.rows(), a.cols()), gram(a).cwiseAbs2()};
  for (Index h = 0; h < a.cols(); ++h) {
    cross_multiply(by_subject(products, a.rows(), h), a.col(h), equations.right.col(h));
  }
  return equations;
}

Matrix solve_saliences(const NormalEquations& equations, bool nonnegative_only, Matrix guess) {
  return (nonnegative_only ? nonnegative() : unconstrained())->solve(equations, std::move(guess));
}

// The loss as a function of A alone, with the saliences at their best. It is differentiable also
// where bounds are active, and one product with the data gives both it and its gradient.
class IndscalDescent final : public QuasiNewton {
 public:
  IndscalDescent(const Slices& slices, Matrix start, bool nonnegative, Stopping stopping)
      : QuasiNewton(std::move(start), slices.total, stopping),
        saliences(Matrix::Zero(slices.n_subjects, x.cols())),
        slices_(slices),
        nonnegative_(nonnegative) {}

  bool is_exact(double value) const { return value <= 32 * epsilon * slices_.total; }
  Vector lengths() const { return x.colwise().norm(); }
  // The dimensions' sums of squares, each taken alone.
  double separate_squares() const {
    return overlap_.diagonal().dot(lengths().array().pow(4).matrix());
  }

  Matrix saliences;

 private:
  double evaluate(const Matrix& a, Matrix& gradient) override {
    const Matrix products = slices_.times(a);
    const NormalEquations equations = salience_equations(a, products);
    saliences = solve_saliences(equations, nonnegative_, std::move(saliences));
    overlap_ = gram(saliences);
    const Matrix mixed = overlap_.cwiseProduct(gram(a));
    gradient = product(a, -mixed);
    for (Index h = 0; h < a.cols(); ++h) {
      multiply(by_subject(products, a.rows(), h), saliences.col(h), gradient.col(h), true);
    }
    gradient *= -4;
    // Outside the span of A, the Gauss-Newton matrix is 4 (C'C) * (A'A) for every row.
    Matrix damped = 4 * mixed;
    damped.diagonal() *= 1 + 1e-8;
    inverse_ = gramian_inverse(damped);
    return slices_.total - 2 * inner(saliences, equations.right) + inner(overlap_, equations.gram);
  }

  Matrix precondition(const Matrix& gradient) const override { return product(gradient, inverse_); }

  bool recondition() override {
    Index idle;
    if (overlap_.diagonal().minCoeff(&idle) == 0 && n_revivals_++ < 2 * x.cols()) {
      return revive(idle);
    }
    const Vector sizes = lengths();
    if (sizes.maxCoeff() < 2 && sizes.minCoeff() > 0.5) return false;
    scale_columns(x, sizes.cwiseInverse());
    return true;
  }

  // A dimension without saliences has no gradient. It moves to the leading eigenvector of the
  // residual that has the largest eigenvalue, sought in a subspace if the stimuli are many.
  bool revive(Index idle) {
    const Index n = x.rows(), width = std::min(n, x.cols() + 24);
    const Matrix basis = leading_basis(slices_, width, n_revivals_), a = cross_product(basis, x);
    const ProjectedSlices projected(slices_, basis);
    const double noise = 1e-12 * std::sqrt(slices_.total);
    double largest = noise;
    for (Index k = 0; k < slices_.n_subjects && (k < 200 || largest == noise); ++k) {
      const Spectrum residual = symmetric_eigen(
          projected.slice(k) - product(a * saliences.row(k).asDiagonal(), a.transpose()));
      if (residual.values(0) <= largest) continue;
      largest = residual.values(0);
      x.col(idle) = product(basis, residual.vectors.col(0));
    }
    return largest > noise;
  }

  // Free saliences can grow without bound while two dimensions merge and cancel.
  double iterate() override {
    const double now = QuasiNewton::iterate();
    if (stopping.tol > 0 && separate_squares() > 1e3 * slices_.total && ending == Ending::running) {
      ending = Ending::diverging;
    }
    // An exact fit with dimensions to spare creeps along a valley that is flat to rounding.
    if (stopping.tol > 0 && is_exact(now) && ++n_exact_ > 1000 && ending == Ending::running) {
      ending = Ending::converged;
    }
    return now;
  }

  const Slices& slices_;
  const bool nonnegative_;
  Matrix overlap_, inverse_;
  Index n_revivals_ = 0, n_exact_ = 0;
};

// In a basis of descending importance: its first axes, or random mixtures of the first few.
Matrix start_in_basis(Index width, Index rank, Index number, Random& random) {
  Matrix start = random.centred(width, rank);
  if (number == 0) start = Matrix::Identity(width, rank) + 1e-2 * start;
  if (number % 2 == 1 && width > rank) start.bottomRows(width - rank) *= 0.1;
  start.colwise().normalize();
  return start;
}

// Races the starts on a projection of the slices, and refines the best few minima on the full
// data. `losses` receives the loss of each start; those that agreed share one refinement.
Starts<IndscalDescent> search_projection(const Slices& slices, const Matrix& basis, Index rank,
                                         bool nonnegative, const Search& search, Race& race,
                                         std::vector<double>& losses) {
  const Index width = basis.cols();
  const ProjectedSlices core(slices, basis);
  const double work = 1.0 * slices.n_subjects * rank * (width * width + 200) + 1e5;
  auto starts = race_starts(search, work, race, [&](Index i, Random& random) {
    return std::make_unique<IndscalDescent>(core, start_in_basis(width, rank, i, random),
                                            nonnegative, search.stopping);
  });
  for (const auto& start : starts) losses.push_back(start->loss());
  // Rounding cannot tell exact fits apart, but the one that ended soonest is in no flat valley.
  std::ranges::stable_sort(starts, {}, [&](const auto& start) {
    const bool exact = start->is_exact(start->loss()) && start->ending == Ending::converged;
    return exact ? std::pair(-1.0, std::ssize(start->history)) : std::pair(start->loss(), Index{0});
  });
  Starts<IndscalDescent> chosen;
  std::vector<double> origins;
  for (const auto& start : starts) {
    if (!chosen.empty()) {
      // Only what the projection left out can change the order.
      if (width == basis.rows() || chosen.size() == 4 || start->loss() > 1.01 * origins[0]) break;
      if (same_minimum(start->loss(), origins.back(), slices.total)) continue;
    }
    origins.push_back(start->loss());
    chosen.push_back(std::make_unique<IndscalDescent>(slices, product(basis, start->x), nonnegative,
                                                      search.stopping));
    chosen.back()->inherit(*start, basis);
  }
  race.run(chosen, 0);
  for (double& loss : losses) {
    const auto origin = std::ranges::find_if(
        origins, [&](double other) { return same_minimum(loss, other, slices.total); });
    if (origin != origins.end()) loss = chosen[origin - origins.begin()]->loss();
  }
  return chosen;
}

// A dimension that leaves the projection is as weak as noise, and the projection cannot tell its
// minima apart. Such dimensions are drawn anew, for a second race on the full data.
Starts<IndscalDescent> search_slices(const Slices& slices, Index rank, bool nonnegative,
                                     const Search& options, Race& race,
                                     std::vector<double>& losses) {
  const Index n = slices.n_stimuli;
  const Matrix basis = leading_basis(slices, n <= 2 * rank + 20 ? n : 2 * rank + 4, ~options.seed);
  auto refined = search_projection(slices, basis, rank, nonnegative, options, race, losses);
  IndscalDescent& best = best_of(refined);
  const Matrix found = best.x.colwise().normalized();
  const Vector inside = cross_product(basis, found).colwise().squaredNorm();
  if (inside.minCoeff() > 0.95 || options.n_starts == 1 || race.stopped()) return refined;
  losses.clear();
  return race_starts(options, 0, race, [&](Index i, Random& random) {
    if (i == 0)
      return std::move(*std::ranges::find(refined, &best, [](auto& p) { return p.get(); }));
    Matrix start = found;
    for (Index h = 0; h < rank; ++h) {
      if (inside(h) <= 0.95) start.col(h) = random.centred(n, 1).normalized();
    }
    return std::make_unique<IndscalDescent>(slices, std::move(start), nonnegative,
                                            options.stopping);
  });
}

}  // namespace

Matrix best_saliences(const Slices& slices, const Matrix& coordinates, bool nonnegative) {
  return solve_saliences(salience_equations(coordinates, slices.times(coordinates)), nonnegative,
                         Matrix::Zero(slices.n_subjects, coordinates.cols()));
}

IndscalFit fit_indscal(const SourceSlices& slices, Index rank, bool nonnegative, const Matrix& init,
                       const Search& search, Race& race) {
  Starts<IndscalDescent> starts;
  std::vector<double> losses;
  if (init.size() == 0) {
    starts = search_slices(slices, rank, nonnegative, search, race, losses);
  } else {
    starts.push_back(std::make_unique<IndscalDescent>(slices, init, nonnegative, search.stopping));
  }
  auto [best, report] = finish_best(
      starts, search.stopping, slices.total, race,
      [&](const IndscalDescent& start) {
        // A difference of sums of squares has no digits left for a loss far below its terms.
        if (start.loss() > 1e-6 * std::max(slices.total, start.separate_squares()))
          return start.loss();
        return slices.residual_squares(start.x, start.saliences).sum();
      },
      std::move(losses));
  const Vector lengths = best->lengths();
  scale_columns(best->x, lengths.cwiseInverse());
  scale_columns(best->saliences, lengths.cwiseAbs2());
  return {std::move(best->x), std::move(best->saliences), std::move(report)};
}

}  // namespace lsfast

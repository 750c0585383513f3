#include "parafac/redundancy.hpp"

#include "dense/decompositions.hpp"
#include "parafac/search.hpp"
#include "source/array_source.hpp"

namespace lsfast {
namespace {

// A share of the total that counts as nothing, even for data rounded to float32.
constexpr double exact = 1e-13;

// The model as an array, in an orthonormal basis for each factor.
Stack own_core(const Model& model) {
  Factors small;
  Stack core{c_layout(static_cast<int>(model.factors.size())), {}, {}};
  for (const Matrix& factor : model.factors) {
    Matrix basis = factor.leftCols(std::min(factor.rows(), factor.cols()));
    orthonormalize(basis);
    small.push_back(cross_product(basis, factor));
    core.lengths.insert(core.lengths.begin(), basis.cols());
  }
  const Axes faster(core.axes.begin(), core.axes.end() - 1);
  core.values =
      product(khatri_rao(small, faster), (small[0] * model.weights.asDiagonal()).transpose());
  core.values.resize(core.values.size(), 1);
  return core;
}

}  // namespace

bool is_redundant(const Problem& problem, const Model& model, double loss) {
  if (model.weights.cwiseAbs().minCoeff() <= 1e-12 * std::sqrt(problem.total)) return true;
  const auto is_free = [](const auto& c) { return c->region() == Constraint::Region::everywhere; };
  if (loss > exact * problem.total || model.rank() == 1 ||
      distance_to_lower_rank(model) > exact * problem.total) {
    return false;
  }
  // Dependent columns on the other axes let one axis trade components against each other.
  if (!std::ranges::all_of(problem.constraints, is_free)) {
    const Factors grams = grams_of(model.factors);
    return std::ranges::any_of(problem.cycle, [&](int axis) {
      return symmetric_eigen(hadamard(grams, axis)).values.minCoeff() < 1e-10;
    });
  }
  const Stack core = own_core(model);
  const ArraySource source(core, problem.n_axes(), problem.team);
  const Problem smaller(source, {.complete = true}, core.values.squaredNorm(), model.rank() - 1,
                        problem.constraints, 0, problem.team);
  Race race(problem.team, {});
  return search(smaller, {false, {}, 4, {1e-6, 200}, 0}, race).winner->loss() <=
         exact * smaller.total;
}

}  // namespace lsfast

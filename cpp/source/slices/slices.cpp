#include "source/slices/slices.hpp"

#include <numeric>

namespace lsfast {
namespace {

// Each task holds a sum of its own, which must stay small beside the rows that it covers.
constexpr Index most_tasks = 16;
constexpr Index rows_per_task = 512;
// Larger slices are visited in turn, and the threads share the work on each.
constexpr Index most_cells_alone = 2'000'000;
// About the multiply-adds that a visit spends on a cell, and beside its cells.
constexpr double cell_work = 20, visit_work = 2e5;

}  // namespace

Slice::Slice(const Source& source, const Cells& cells, const Factors* filling)
    : source_(source),
      cells_(cells),
      filled_(filling ? cells.as(Reading::imputed, filling) : cells) {}

Matrix Slice::contracted(int axis, const Matrix& weights) const {
  Stack out;
  source_.contract(filled_, Stack{{axis}, {weights.rows()}, weights}, out);
  return std::move(out.values);
}

Slice::Residuals Slice::residuals(const Matrix& scores, const Matrix& loadings) const {
  const Factors model{scores, loadings};
  AxisProducts sums = source_.axis_products(cells_.as(Reading::residuals, &model), model);
  return {.sum_squares = sums.sum_squares, .back = std::move(sums.products[1])};
}

SliceSource::SliceSource(Layout given, Loader load, const Cells& cells, Team& team)
    : layout(std::move(given)), load_(std::move(load)), cells_(cells), team_(team) {}

Index SliceSource::n_rows() const { return std::reduce(layout.rows.begin(), layout.rows.end()); }

Matrix SliceSource::sum(const Filling* filling,
                        const std::function<Matrix(Index, const Slice&)>& term) const {
  const Index n_cells = n_rows() * layout.n_columns;
  const Index n_tasks =
      std::min(count(), std::clamp<Index>(n_rows() / rows_per_task, 4, most_tasks));
  const bool side_by_side = layout.in_memory && n_cells <= most_cells_alone * count();
  Factors parts(n_tasks);
  const auto add = [](Matrix& total, Matrix part) {
    if (total.size() == 0) return total.swap(part);
    add_scaled(total, 1, part);
  };
  const double work = side_by_side ? cell_work * n_cells + visit_work * count() : 0;
  team_.run(n_tasks, work, [&](Index task) {
    for (Index k = count() * task / n_tasks; k < count() * (task + 1) / n_tasks; ++k) {
      team_.check_cancelled();
      Cells cells = cells_;
      cells.complete = layout.complete[k];
      Factors model;
      if (filling && !cells.complete) model = {filling->scores[k], filling->loadings};
      const std::shared_ptr<const Source> source = load_(k);
      add(parts[task], term(k, Slice(*source, cells, model.empty() ? nullptr : &model)));
    }
  });
  Matrix total;
  for (Matrix& part : parts) add(total, std::move(part));
  return total;
}

}  // namespace lsfast

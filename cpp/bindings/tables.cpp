// The compiled passes over a numeric table as Python functions, and what is built on them.
#include <cstring>

#include "bindings/table_source.hpp"
#include "dense/decompositions.hpp"
#include "tables/fitted.hpp"
#include "tables/regression.hpp"

namespace lsfast {
namespace {

// pybind11's own conversion to Eigen takes longer than the product of a small table.
using Doubles = py::array_t<double, 0>;

// A vector becomes one column.
Matrix to_matrix(const Doubles& array) {
  require_shape(array.ndim() == 1 || array.ndim() == 2);
  Matrix matrix(array.shape(0), array.ndim() == 2 ? array.shape(1) : 1);
  const auto* cells = reinterpret_cast<const char*>(array.data());
  const Index down = array.strides(0), along = array.strides(array.ndim() - 1);
  for (Index j = 0; j < matrix.cols(); ++j) {
    for (Index i = 0; i < matrix.rows(); ++i) {
      std::memcpy(&matrix(i, j), cells + i * down + j * along, sizeof(double));
    }
  }
  return matrix;
}

Scaling to_scaling(const Doubles& array) {
  require_shape(array.ndim() == 2 && array.shape(1) == 3);
  return to_matrix(array);
}

// Scores are large, so they are read in place where they lie by columns, as a rule they do.
using Scores = py::array_t<double, py::array::f_style>;

Eigen::Map<const Matrix> view_of(const Scores& scores) {
  require_shape(scores.ndim() == 2);
  return {scores.data(), scores.shape(0), scores.shape(1)};
}

TableView checked_view(const TableSource& source, const Scaling& scaling, bool transposed,
                       const Matrix* v = nullptr) {
  require_shape(scaling.rows() == source.n_columns);
  require_shape(!v ||
                (v->cols() > 0 && v->rows() == (transposed ? source.n_rows : source.n_columns)));
  return {scaling, transposed};
}

py::object to_python(Moments&& moments) {
  if (!moments.finite) return py::none();
  return py::make_tuple(std::move(moments.mean), std::move(moments.remainder),
                        std::move(moments.spread), std::move(moments.correlations));
}

// (coefficients, intercepts, multiple correlations, loss, explained) in the data's units. With
// `single`, for one response, that axis is dropped.
py::tuple regression_in_units(const Vector& mean, const Vector& spread, const Matrix& coefficients,
                              const Vector& unexplained, Index n_rows, bool single) {
  require_shape(mean.size() == spread.size() && unexplained.size() == coefficients.cols() &&
                mean.size() == coefficients.rows() + coefficients.cols());
  Equations fit = in_units(mean, spread, coefficients, unexplained, n_rows);
  if (single) {
    return py::make_tuple(py::array_t<double>(fit.slopes.rows(), fit.slopes.data()),
                          fit.intercepts(0), fit.correlations(0), fit.loss, fit.explained);
  }
  return py::make_tuple(std::move(fit.slopes), std::move(fit.intercepts),
                        std::move(fit.correlations), fit.loss, fit.explained);
}

// (the fit, None), or else (None, the moments) for the caller to take another route.
py::tuple fit_regression(py::handle data, Index p, bool center, bool single, double limit,
                         int n_threads) {
  const auto team = make_team(n_threads);
  const auto source = open_table(data, *team);
  require_shape(0 < p && p < source->n_columns);
  Moments moments;
  std::optional<Regression> fit;
  {
    const py::gil_scoped_release release;
    moments = find_moments(*source, center, true);
    if (moments.finite) fit = regress(*source, moments, p, limit, *team);
  }
  if (!fit) return py::make_tuple(py::none(), to_python(std::move(moments)));
  return py::make_tuple(regression_in_units(moments.mean, moments.spread, fit->coefficients,
                                            fit->unexplained, source->n_rows, single),
                        py::none());
}

// Z V, and whether its first column is finite. A cell that is not spoils all of its row.
py::tuple table_scores(py::handle data, const Doubles& given, const Doubles& weights,
                       int n_threads) {
  const Scaling scaling = to_scaling(given);
  const Matrix v = to_matrix(weights);
  bool finite = false;
  Matrix scores = on_table(data, n_threads, [&](const TableSource& source) {
    Matrix product = source.times(checked_view(source, scaling, false, &v), v);
    finite = (product.col(0) * 0).sum() == 0;
    return product;
  });
  return py::make_tuple(std::move(scores), finite);
}

Vector row_residuals(py::handle data, const Doubles& given, const Scores& scores,
                     const Doubles& loadings, int n_threads) {
  const Scaling scaling = to_scaling(given);
  const Matrix pattern = to_matrix(loadings);
  const auto own = view_of(scores);
  return on_table(data, n_threads, [&](const TableSource& source) {
    require_shape(own.rows() == source.n_rows && pattern.rows() == source.n_columns &&
                  own.cols() == pattern.cols());
    return source.row_residuals(checked_view(source, scaling, false).scaling, own, pattern);
  });
}

py::array fitted(const Scores& scores, const Doubles& loadings, const Doubles& mean,
                 const Doubles& scale, int n_threads) {
  const auto own = view_of(scores);
  const Matrix pattern = to_matrix(loadings);
  const Index n = own.rows(), p = pattern.rows();
  require_shape(n > 0 && p > 0 && own.cols() == pattern.cols() && mean.size() == p &&
                scale.size() == p && mean.ndim() == 1 && scale.ndim() == 1);
  const Vector means = to_matrix(mean), scales = to_matrix(scale);
  py::array_t<double> table({n, p});
  Eigen::Map<Matrix> transposed(table.mutable_data(), p, n);
  const auto team = make_team(n_threads);
  {
    const py::gil_scoped_release release;
    fitted_table(own, pattern, means, scales, transposed, *team);
  }
  return table;
}

void bind_numeric_passes(py::module_& module) {
  using Source = const TableSource&;
  module.def("table_rows", [](py::handle data, Index first, Index step, Index count) {
    return on_table(data, 1, [&](Source source) {
      require_shape(first >= 0 && step > 0 && count > 0 &&
                    first + step * (count - 1) < source.n_rows);
      return source.rows(first, step, count);
    });
  });
  module.def("column_sums", [](py::handle data, const Scaling& scaling, bool with_products,
                               int n_threads) {
    ColumnSums all = on_table(data, n_threads, [&](Source source) {
      return source.column_sums(checked_view(source, scaling, false).scaling, with_products);
    });
    return py::make_tuple(std::move(all.sums), std::move(all.squares), std::move(all.products));
  });
  module.def("cross_products",
             [](py::handle data, const Scaling& scaling, bool transposed, int n_threads) {
               return on_table(data, n_threads, [&](Source source) {
                 return source.cross_products(checked_view(source, scaling, transposed));
               });
             });
  module.def("table_times", [](py::handle data, const Scaling& scaling, bool transposed,
                               const Matrix& v, int n_threads) {
    return on_table(data, n_threads, [&](Source source) {
      return source.times(checked_view(source, scaling, transposed, &v), v);
    });
  });
  module.def("table_image", [](py::handle data, const Scaling& scaling, bool transposed,
                               const Matrix& v, int n_threads) {
    Image image = on_table(data, n_threads, [&](Source source) {
      return source.image(checked_view(source, scaling, transposed, &v), v);
    });
    return py::make_tuple(std::move(image.back), std::move(image.products));
  });
}

}  // namespace

void bind_tables(py::module_& module) {
  bind_numeric_passes(module);
  module.def("moments", [](py::handle data, bool center, bool with_correlations, int n_threads) {
    return to_python(on_table(data, n_threads, [&](const TableSource& source) {
      return find_moments(source, center, with_correlations);
    }));
  });
  module.def("table_scores", &table_scores);
  module.def("row_residuals", &row_residuals);
  module.def("fitted_table", &fitted);
  module.def("orthonormalized", [](Matrix columns) {
    require_shape(columns.cols() <= columns.rows());
    const py::gil_scoped_release release;
    orthonormalize(columns);
    return columns;
  });
  module.def("fit_regression", &fit_regression);
  module.def("regression_in_units", &regression_in_units);
}

}  // namespace lsfast

// The compiled passes over a numeric table as Python functions.
#include <cstring>

#include "bindings/table_source.hpp"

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

}  // namespace

void bind_tables(py::module_& module) {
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
  module.def("table_times", [](py::handle data, const Doubles& given, bool transposed,
                               const Doubles& weights, int n_threads) {
    const Scaling scaling = to_scaling(given);
    const Matrix v = to_matrix(weights);
    return on_table(data, n_threads, [&](Source source) {
      return source.times(checked_view(source, scaling, transposed, &v), v);
    });
  });
  module.def("row_residuals", &row_residuals);
  module.def("table_image", [](py::handle data, const Scaling& scaling, bool transposed,
                               const Matrix& v, int n_threads) {
    Image image = on_table(data, n_threads, [&](Source source) {
      return source.image(checked_view(source, scaling, transposed, &v), v);
    });
    return py::make_tuple(std::move(image.back), std::move(image.products));
  });
}

}  // namespace lsfast

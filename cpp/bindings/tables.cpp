// A table whose passes are the methods of a Python object, the compiled passes as Python
// functions of the same form, and what is built on them.
#include "bindings/table_source.hpp"
#include "tables/column_source.hpp"
#include "tables/regression.hpp"

namespace lsfast {
namespace {

class PythonTable final : public TableSource {
 public:
  PythonTable(const py::handle& object, const Shape& shape, int n_threads)
      : TableSource(shape.at(0), shape.at(1)), object_(object), n_threads_(n_threads) {}

  Matrix rows(Index first, Index step, Index count) const override {
    const py::gil_scoped_acquire gil;
    return checked(object_.attr("rows")(first, step, count), count, n_columns);
  }

  ColumnSums column_sums(const Scaling& scaling, bool with_products) const override {
    const py::gil_scoped_acquire gil;
    const py::tuple all = call("column_sums", scaling, with_products);
    return {checked(all[0], n_columns, 1), checked(all[1], n_columns, 1),
            with_products ? checked(all[2], n_columns, n_columns) : Matrix()};
  }

  Matrix cross_products(const TableView& view) const override {
    const py::gil_scoped_acquire gil;
    return checked(call("cross_products", view.scaling, view.transposed), width(view), width(view));
  }

  Matrix times(const TableView& view, const Matrix& v) const override {
    const py::gil_scoped_acquire gil;
    return checked(call("times", view.scaling, view.transposed, v),
                   n_rows + n_columns - width(view), v.cols());
  }

  Image image(const TableView& view, const Matrix& v) const override {
    const py::gil_scoped_acquire gil;
    const py::tuple both = call("image", view.scaling, view.transposed, v);
    return {checked(both[0], width(view), v.cols()), checked(both[1], v.cols(), v.cols())};
  }

  Matrix category_sums(const Coding& coding, const Matrix& x) const override {
    return coded("category_sums", coding, coding.n_categories, 1 + x.cols(), x);
  }

  Matrix shared_answers(const Coding& coding, const Matrix& weights) const override {
    return coded("shared_answers", coding, n_rows, n_rows, weights);
  }

  Matrix pair_counts(const Coding& coding) const override {
    return coded("pair_counts", coding, coding.n_categories, coding.n_categories);
  }

  Matrix category_means(const Coding& coding, const Matrix& y) const override {
    return coded("category_means", coding, n_rows, y.cols(), y);
  }

  Matrix category_image(const Coding& coding, const Matrix& y) const override {
    return coded("category_image", coding, coding.n_categories, y.cols(), y);
  }

 private:
  py::object call(const char* pass, const auto&... arguments) const {
    return object_.attr(pass)(arguments..., n_threads_);
  }

  Index width(const TableView& view) const { return view.transposed ? n_rows : n_columns; }

  static Matrix checked(const py::object& array, Index rows, Index columns) {
    Matrix matrix = array.cast<Matrix>();
    require_shape(matrix.rows() == rows && matrix.cols() == columns);
    return matrix;
  }

  Matrix coded(const char* pass, const Coding& coding, Index rows, Index columns,
               const auto&... more) const {
    const py::gil_scoped_acquire gil;
    const auto as_tuple = py::make_tuple(coding.lowest, coding.categories, coding.n_categories);
    return checked(call(pass, as_tuple, more...), rows, columns);
  }

  const py::handle object_;
  const int n_threads_;
};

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
py::tuple fit_regression(py::handle data, Index p, bool center, bool single, int n_threads) {
  const auto team = make_team(n_threads);
  const auto source = open_table(data, *team);
  require_shape(0 < p && p < source->n_columns);
  Moments moments;
  std::optional<Regression> fit;
  {
    const py::gil_scoped_release release;
    moments = find_moments(*source, center, true);
    if (moments.finite) fit = regress(*source, moments, p, *team);
  }
  if (!fit) return py::make_tuple(py::none(), to_python(std::move(moments)));
  return py::make_tuple(regression_in_units(moments.mean, moments.spread, fit->coefficients,
                                            fit->unexplained, source->n_rows, single),
                        py::none());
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

std::unique_ptr<TableSource> open_table(const py::handle& data, Team& team) {
  if (!py::isinstance<py::list>(data)) {
    return std::make_unique<PythonTable>(data, data.attr("shape").cast<Shape>(), team.size());
  }
  std::vector<Columns> parts;
  Index n_rows = 0, n_columns = 0;
  for (const py::handle item : py::reinterpret_borrow<py::list>(data)) {
    require_shape(py::isinstance<py::array>(item));
    const auto array = py::reinterpret_borrow<py::array>(item);
    const bool matrix = array.ndim() == 2;
    require_shape((matrix || array.ndim() == 1) && array.size() > 0 &&
                  (parts.empty() || array.shape(0) == n_rows));
    n_rows = array.shape(0);
    const Range range{n_columns, n_columns + (matrix ? array.shape(1) : 1)};
    const py::dtype type = array.dtype();
    parts.push_back({static_cast<const char*>(array.data()), array.strides(0),
                     matrix ? array.strides(1) : 0, range, scalar_of(type), is_byte_swapped(type)});
    n_columns = range.end;
  }
  require_shape(!parts.empty());
  return std::make_unique<ColumnSource>(n_rows, std::move(parts), team);
}

Coding to_coding(const py::handle& object) {
  const auto items = object.cast<py::tuple>();
  Coding coding{items[0].cast<std::vector<double>>(), items[1].cast<std::vector<Eigen::VectorXi>>(),
                items[2].cast<Index>()};
  require_shape(coding.lowest.size() == coding.categories.size() && coding.n_categories > 0);
  for (const auto& categories : coding.categories) {
    require_shape((categories.array() < coding.n_categories).all());
  }
  return coding;
}

void bind_tables(py::module_& module) {
  bind_numeric_passes(module);
  module.def("moments", [](py::handle data, bool center, bool with_correlations, int n_threads) {
    return to_python(on_table(data, n_threads, [&](const TableSource& source) {
      return find_moments(source, center, with_correlations);
    }));
  });
  module.def("fit_regression", &fit_regression);
  module.def("regression_in_units", &regression_in_units);
}

}  // namespace lsfast

// Tables from Python: arrays side by side, or an object whose methods are the passes.
#include "bindings/table_source.hpp"

#include <algorithm>

#include "source/table/column_source.hpp"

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

  Vector row_residuals(const Scaling& scaling, const MatrixView& scores,
                       const Matrix& loadings) const override {
    const py::gil_scoped_acquire gil;
    return checked(call("row_residuals", scaling, scores, loadings), n_rows, 1);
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
    const auto as_tuple =
        py::make_tuple(coding.lowest, coding.starts, coding.categories, coding.n_categories);
    return checked(call(pass, as_tuple, more...), rows, columns);
  }

  const py::handle object_;
  const int n_threads_;
};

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
    parts.push_back({.data = static_cast<const char*>(array.data()),
                     .row_stride = array.strides(0),
                     .column_stride = matrix ? array.strides(1) : 0,
                     .range = range,
                     .type = scalar_of(type),
                     .byte_swapped = is_byte_swapped(type)});
    n_columns = range.end;
  }
  require_shape(!parts.empty());
  return std::make_unique<ColumnSource>(n_rows, std::move(parts), team);
}

Coding to_coding(const py::handle& object) {
  const auto items = object.cast<py::tuple>();
  Coding coding{.lowest = items[0].cast<Vector>(),
                .starts = items[1].cast<Eigen::VectorXi>(),
                .categories = items[2].cast<Eigen::VectorXi>(),
                .n_categories = items[3].cast<Index>()};
  const auto& starts = coding.starts;
  require_shape(starts.size() == coding.lowest.size() + 1 && starts(0) == 0 &&
                std::is_sorted(starts.begin(), starts.end()) &&
                starts(starts.size() - 1) == coding.categories.size());
  require_shape(coding.n_categories > 0 && (coding.categories.array() < coding.n_categories).all());
  return coding;
}

}  // namespace lsfast

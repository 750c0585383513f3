// Encoding columns of answers, the compiled passes over their codes, and HOMALS.
#include <cmath>

#include "bindings/run.hpp"
#include "bindings/table_source.hpp"
#include "methods/homals/homals.hpp"
#include "source/table/encoding.hpp"

namespace lsfast {
namespace {

template <class T>
py::array adopt(std::vector<T>&& values) {
  auto owned = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule owner(owned.get(), [](void* p) { delete static_cast<std::vector<T>*>(p); });
  const std::vector<T>& kept = *owned.release();
  return py::array_t<T>(std::ssize(kept), kept.data(), owner);
}

py::tuple to_python(Codes&& codes) {
  return py::make_tuple(
      codes.wide.empty() ? adopt(std::move(codes.narrow)) : adopt(std::move(codes.wide)),
      adopt(std::move(codes.first_rows)));
}

// A vector of any fixed-size type, or a pair of contiguous vectors: bytes, and int64 offsets.
Items to_items(const py::handle& column) {
  if (py::isinstance<py::array>(column)) {
    const auto array = py::reinterpret_borrow<py::array>(column);
    require_shape(array.ndim() == 1 && array.size() > 0);
    const auto* data = static_cast<const char*>(array.data());
    const Index last = std::max<Index>((array.size() - 1) * array.strides(0), 0);
    return {.count = array.size(),
            .data = data,
            .end = data + last + array.itemsize(),
            .size = array.itemsize(),
            .stride = array.strides(0),
            .offsets = nullptr};
  }
  const auto [bytes, offsets] = column.cast<std::pair<py::array, py::array>>();
  const auto* data = static_cast<const char*>(bytes.data());
  const auto* starts = static_cast<const std::int64_t*>(offsets.data());
  require_shape(offsets.itemsize() == 8 && offsets.size() > 1 && starts[0] >= 0 &&
                starts[offsets.size() - 1] <= bytes.nbytes());
  return {.count = offsets.size() - 1,
          .data = data,
          .end = data + bytes.nbytes(),
          .size = 0,
          .stride = 0,
          .offsets = starts};
}

py::list encode_columns(const py::list& columns, int n_threads) {
  std::vector<Items> items;
  for (const py::handle column : columns) items.push_back(to_items(column));
  std::vector<Codes> codes(items.size(), Codes(0));
  if (!items.empty()) {
    const auto team = make_team(n_threads);
    const py::gil_scoped_release release;
    team->run(std::ssize(items), 50.0 * items[0].count * items.size(),
              [&](Index j) { codes[j] = encode(items[j]); });
  }
  py::list encoded;
  for (Codes& column : codes) encoded.append(to_python(std::move(column)));
  return encoded;
}

// By Python's equality, with all NaN alike. Most cells repeat an object that was seen before.
py::tuple encode_objects(const py::array& column) {
  require_shape(column.ndim() == 1 && column.dtype().kind() == 'O');
  const Index count = column.size(), stride = column.strides(0);
  Codes codes(count);
  py::dict known;
  std::vector<std::pair<PyObject*, Index>> recent(1024);
  for (Index i = 0; i < count; ++i) {
    PyObject* cell;
    std::memcpy(&cell, static_cast<const char*>(column.data()) + i * stride, sizeof cell);
    auto& [object, code] = recent[(reinterpret_cast<std::uintptr_t>(cell) >> 4) % 1024];
    if (object != cell) {
      const bool is_nan = PyFloat_Check(cell) && std::isnan(PyFloat_AS_DOUBLE(cell));
      PyObject* key = is_nan ? Py_None : cell;
      if (PyObject* found = PyDict_GetItemWithError(known.ptr(), key)) {
        code = PyLong_AsSsize_t(found);
      } else {
        if (PyErr_Occurred()) throw py::error_already_set();
        code = std::ssize(codes.first_rows);
        known[key] = code;
        codes.first_rows.push_back(i);
      }
      object = cell;
    }
    codes.set(i, code);
  }
  return to_python(std::move(codes));
}

template <class Pass>
auto on_categories(const py::handle& data, const py::handle& tuple, int n_threads, Pass pass) {
  const Coding coding = to_coding(tuple);
  return on_table(data, n_threads, [&](const TableSource& source) {
    require_shape(std::ssize(coding.lowest) == source.n_columns);
    return pass(source, coding);
  });
}

// A pass whose operand has a row for each row of the table, or else for each category.
void bind_pass(py::module_& module, const char* name, bool per_row,
               Matrix (TableSource::*pass)(const Coding&, const Matrix&) const) {
  module.def(name, [=](py::handle data, py::handle coding, const Matrix& operand, int n_threads) {
    return on_categories(data, coding, n_threads, [&](const TableSource& source, const Coding& as) {
      require_shape(per_row ? operand.rows() == source.n_rows
                            : operand.rows() == as.n_categories && operand.cols() > 0);
      return (source.*pass)(as, operand);
    });
  });
}

py::tuple homals(py::handle data, py::handle tuple, const Vector& counts, Index rank,
                 const Matrix& init, double total, const py::kwargs& options) {
  IterativeRun run(options);
  const auto source = in_memory(data) ? std::optional(open_table(data, *run.team)) : std::nullopt;
  const Coding coding = to_coding(tuple);
  const auto image = [&](const Matrix& y) -> Matrix {
    if (source) return source->category_image(coding, y);
    const py::gil_scoped_acquire gil;
    const auto result = data.attr("category_image")(tuple, y, run.team->size()).cast<Matrix>();
    require_shape(result.rows() == y.rows() && result.cols() == y.cols());
    return result;
  };
  require_shape(counts.size() == coding.n_categories && init.rows() == counts.size() &&
                init.cols() <= rank && counts.size() > 3 * (rank + spare_dimensions));
  EigenFit fit = without_gil(
      [&] { return fit_homals(image, counts, rank, init, total, run.search, run.race); });
  return py::make_tuple(std::move(fit.spectrum.values), std::move(fit.spectrum.vectors),
                        lsfast::to_python(fit.report));
}

}  // namespace

void bind_category_passes(py::module_& module) {
  module.def("pair_counts", [](py::handle data, py::handle coding, int n_threads) {
    return on_categories(data, coding, n_threads, std::mem_fn(&TableSource::pair_counts));
  });
  bind_pass(module, "category_sums", true, &TableSource::category_sums);
  bind_pass(module, "category_means", false, &TableSource::category_means);
  bind_pass(module, "category_image", false, &TableSource::category_image);
  bind_pass(module, "shared_answers", false, &TableSource::shared_answers);
}

void bind_categories(py::module_& module) {
  module.def("encode_columns", &encode_columns);
  module.def("encode_objects", &encode_objects);
  module.def("fit_homals", &homals);
}

}  // namespace lsfast

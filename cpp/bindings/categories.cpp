// Encoding columns of answers, and HOMALS.
#include <cmath>

#include "bindings/run.hpp"
#include "optimize/leading_eigen.hpp"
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
  const double work = items.empty() ? 0 : 50.0 * items[0].count * items.size();
  on_team(n_threads, [&](Team& team) {
    team.run(std::ssize(items), work, [&](Index j) { codes[j] = encode(items[j]); });
  });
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

// A HOMALS step takes each object to the mean of its categories, and each category to the mean
// of its objects. On V = D^1/2 Y, with D the category counts, that multiplies by the symmetric
// matrix D^-1/2 G'A^-1 G D^-1/2, whose leading eigenvectors after D^1/2 1 are the solution.
//
// category_image(Y) is the pass that gives G'A^-1 G Y. No category may be empty. `init` holds
// quantifications, or no columns. The loss is `total` times what the eigenvalues lack of 1.
py::tuple homals(py::handle category_image, const Vector& counts, Index rank, const Matrix& init,
                 double total, const py::kwargs& options) {
  IterativeRun run(options);
  require_shape(init.rows() == counts.size() && init.cols() <= rank &&
                counts.size() > 3 * (rank + spare_dimensions));
  const Vector roots = counts.cwiseSqrt();
  const Vector inverse_roots = roots.cwiseInverse();
  const auto step = [&](const Matrix& v) -> Matrix {
    const py::gil_scoped_acquire gil;
    const auto image = category_image(Matrix(inverse_roots.asDiagonal() * v)).cast<Matrix>();
    return inverse_roots.asDiagonal() * image;
  };
  const EigenProblem problem{.times = step,
                             .excluded = roots,
                             .init = roots.asDiagonal() * init,
                             .rank = rank,
                             .total = total,
                             .stopping = run.search.stopping,
                             .seed = run.search.seed};
  auto [spectrum, report] = without_gil([&] { return leading_eigen(problem, run.race); });
  return py::make_tuple(std::move(spectrum.values), std::move(spectrum.vectors),
                        lsfast::to_python(report));
}

}  // namespace

void bind_categories(py::module_& module) {
  module.def("encode_columns", &encode_columns);
  module.def("encode_objects", &encode_objects);
  module.def("fit_homals", &homals);
}

}  // namespace lsfast

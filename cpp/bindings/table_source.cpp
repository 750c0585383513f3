#include "bindings/table_source.hpp"

#include <algorithm>

namespace lsfast {
namespace {

// As for the compiled passes, a vector is one column.
py::list as_matrices(const py::args& arguments) {
  py::list list;
  for (const py::handle each : arguments) {
    const bool is_vector = py::isinstance<py::array>(each) && each.cast<py::array>().ndim() == 1;
    list.append(is_vector ? each.attr("reshape")(-1, 1) : each.cast<py::object>());
  }
  return list;
}

}  // namespace

TableSource open_table(const py::handle& data, Team& team) {
  std::vector<Columns> parts;
  Index n_rows = 0, n_columns = 0;
  for (const py::handle item : data) {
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
  return {n_rows, std::move(parts), team};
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

// Each compiled pass is exported as a function that serves every table. For one that is not in
// memory it calls the method of the same name, less any "table_".
void bind_table_passes(py::module_& module) {
  py::module_ compiled = module.def_submodule("_in_memory");
  bind_tables(compiled);
  bind_category_passes(compiled);
  for (const auto [name, function] : py::dict(compiled.attr("__dict__"))) {
    if (!py::isinstance<py::function>(function)) continue;
    const py::object method = name.attr("removeprefix")("table_");
    module.attr(name) = py::cpp_function([=](py::handle table, const py::args& arguments) {
      return in_memory(table) ? function(table, *arguments)
                              : table.attr(method)(*as_matrices(arguments));
    });
  }
}

}  // namespace lsfast

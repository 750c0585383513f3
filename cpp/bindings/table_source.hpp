// Tables as Python passes them. All of this needs the GIL.
#pragma once

#include "bindings/arrays.hpp"
#include "source/table/table_source.hpp"

namespace lsfast {

// A table in memory is a list of vectors and matrices side by side. Any other table is an object
// whose methods are the passes.
inline bool in_memory(const py::handle& table) { return py::isinstance<py::list>(table); }

// Of a table in memory, which must outlive the source.
TableSource open_table(const py::handle& data, Team& team);

// From a tuple (lowest, starts, categories, n_categories).
Coding to_coding(const py::handle& coding);

// Runs pass(source) without the GIL.
template <class Pass>
auto on_table(const py::handle& data, int n_threads, Pass pass) {
  const auto team = make_team(n_threads);
  const TableSource source = open_table(data, *team);
  const py::gil_scoped_release release;
  return pass(source);
}

}  // namespace lsfast

// Tables as Python passes them. All of this needs the GIL.
#pragma once

#include "bindings/arrays.hpp"
#include "source/table/table_source.hpp"

namespace lsfast {

// `data` is a list of vectors and matrices side by side, or an object that does the passes. It
// must outlive the source.
std::unique_ptr<TableSource> open_table(const py::handle& data, Team& team);

// From a tuple (lowest, starts, categories, n_categories).
Coding to_coding(const py::handle& coding);

// Runs pass(source) without the GIL.
template <class Pass>
auto on_table(const py::handle& data, int n_threads, Pass pass) {
  const auto team = make_team(n_threads);
  const auto source = open_table(data, *team);
  const py::gil_scoped_release release;
  return pass(*source);
}

}  // namespace lsfast

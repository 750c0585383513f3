// Conversions between Python objects and the C++ types. All need the GIL.
#pragma once

#include <pybind11/eigen.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "constraints/constraint.hpp"
#include "optimize/descent.hpp"
#include "source/array/source.hpp"

namespace lsfast {

namespace py = pybind11;
using namespace py::literals;

// `data` is a tuple (array, [(mask, value that hides), ...]), in which weights are a mask that
// hides None; a Listing; or an object that does the passes. It must outlive the source.
std::unique_ptr<Source> open_source(const py::handle& data, Team& team);
std::unique_ptr<Source> python_source(const py::handle& object, int n_threads);

inline void require_shape(bool condition) {
  if (!condition) throw py::value_error("a pass got or gave an array of the wrong shape");
}

// From a list of index vectors, a vector of values, and one of weights or None. Their types are
// any.
CellList to_cell_list(const py::handle& cells, const Shape& shape);
Contents to_contents(const py::handle& object);

Scalar scalar_of(const py::dtype& type);
bool is_byte_swapped(const py::dtype& type);

// A copy of the stack as an array: its axes in ascending order, then one for the width.
py::array to_numpy(const Stack& stack);
// The inverse, for an array over the sorted `axes`. The stack has them in the order given.
Stack to_stack(const py::handle& array, const Axes& axes, Index width);

// Arrays with a length of 1 along their centred axis, or None.
py::list to_python(const Offsets& offsets);
Offsets to_offsets(const py::handle& list);

// For each axis None, a name, a fixed matrix, or a pair of a partly fixed one and one of the first
// two.
Constraints to_constraints(const py::sequence& list);

// A team that answers Ctrl-C.
std::unique_ptr<Team> make_team(int n_threads);
// `callback`, which may be None, must outlive the result.
Race::Callback to_callback(const py::handle& callback);
// Lines go to the logger "lsfast", if it is enabled for DEBUG.
Race::Trace debug_trace();
py::dict to_python(const Report& report);

void bind_monitor(py::module_& module);
void bind_parafac(py::module_& module);
void bind_parafac2(py::module_& module);
void bind_tucker(py::module_& module);
void bind_array_passes(py::module_& module);
void bind_listing(py::module_& module);
void bind_table_passes(py::module_& module);
void bind_categories(py::module_& module);
void bind_trace(py::module_& module);
void bind_factors(py::module_& module);
void bind_sca(py::module_& module);
void bind_indscal(py::module_& module);
void bind_rotation(py::module_& module);

}  // namespace lsfast

// A module that holds nothing but one CPU level's table of kernels. Compiled once per level.
#include <Python.h>

#include "kernels/batches.hpp"
#include "kernels/blocks.hpp"
#include "kernels/columns.hpp"
#include "kernels/products.hpp"
#include "kernels/solver_loops.hpp"
#include "kernels/sparse_loops.hpp"
#include "kernels/standardize.hpp"

namespace lsfast::simd {

template <class T>
constexpr ProductKernels<T> products{.a_b = &combine<T, T, false>,
                                     .a_bt = &combine<T, T, true>,
                                     .at_b = &dots<T, T>,
                                     .widen = &widen<T>,
                                     .scale_columns = &scale_columns<T>};

constinit Kernels table{.f32 = products<float>,
                        .f64 = products<double>,
                        .mixed_a_b = &combine<double, float, false>,
                        .mixed_at_b = &dots<double, float>,
                        .column_dots = &column_dots,
                        .load = &load,
                        .subtract = &subtract,
                        .multiply = &multiply,
                        .hide = &hide,
                        .scan = &scan,
                        .read_as = &read_as,
                        .read_weighted = &read_weighted,
                        .standardize = &standardize,
                        .solvers = &solver_table,
                        .batches = &batch_table,
                        .sparse = &sparse_table};

}  // namespace lsfast::simd

PyMODINIT_FUNC LSFAST_MODULE_INIT() {
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "_kernels", nullptr, -1, nullptr, nullptr, nullptr, nullptr, nullptr};
  PyObject* module = PyModule_Create(&definition);
  PyObject* table = PyCapsule_New(&lsfast::simd::table, "lsfast.kernels", nullptr);
  if (module && PyModule_AddObjectRef(module, "table", table) < 0) Py_CLEAR(module);
  Py_XDECREF(table);
  return module;
}

// A module that holds nothing but one CPU level's table of kernels. Compiled once per level.
#include <Python.h>

#include "kernels/blocks.hpp"
#include "kernels/columns.hpp"
#include "kernels/products.hpp"
#include "kernels/solver_loops.hpp"
#include "kernels/standardize.hpp"

namespace lsfast::simd {

template <class T>
constexpr ProductKernels<T> products{&combine<T, T, false>, &combine<T, T, true>, &dots<T, T>,
                                     &widen<T>, &scale_columns<T>};

constinit Kernels table{products<float>,
                        products<double>,
                        &combine<double, float, false>,
                        &dots<double, float>,
                        &column_dots,
                        &load,
                        &subtract,
                        &multiply,
                        &hide,
                        &scan,
                        &read_as,
                        &standardize,
                        &solver_table};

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

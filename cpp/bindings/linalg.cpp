#include "bindings/arrays.hpp"
#include "dense/signs.hpp"
#include "linalg/unit_regression.hpp"

namespace lsfast {

void bind_linalg(py::module_& module) {
  module.def("column_signs", &column_signs);
  module.def("diagonal_unit_regression", &diagonal_unit_regression);
}

}  // namespace lsfast

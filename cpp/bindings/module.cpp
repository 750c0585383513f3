#include <typeinfo>

#include "bindings/arrays.hpp"
#include "runtime/thread_memory.hpp"

namespace lsfast {
namespace {

// The levels that this CPU and its operating system can run, lowest first.
std::vector<std::string> supported_levels() {
  std::vector<std::string> levels{"baseline"};
#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
  if (HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2")) {
    levels.push_back("x86-64-v3");
    if (HAS("avx512f") && HAS("avx512vl") && HAS("avx512bw") && HAS("avx512dq") &&
        HAS("avx512cd")) {
      levels.push_back("x86-64-v4");
    }
  }
#undef HAS
#endif
  return levels;
}

std::string eigen_version() {
  using std::to_string;
#if defined(EIGEN_PATCH_VERSION)  // From version 5 on, the numbers have moved up one place.
  return to_string(EIGEN_MAJOR_VERSION) + "." + to_string(EIGEN_MINOR_VERSION) + "." +
         to_string(EIGEN_PATCH_VERSION);
#else
  return to_string(EIGEN_WORLD_VERSION) + "." + to_string(EIGEN_MAJOR_VERSION) + "." +
         to_string(EIGEN_MINOR_VERSION);
#endif
}

void report_lack_of_memory(std::exception_ptr failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::bad_alloc& error) {
    if (typeid(error) != typeid(std::bad_alloc)) throw;  // It has a message of its own.
    py::set_error(PyExc_MemoryError, "lsfast could not allocate the workspace for this call");
  } catch (const std::runtime_error&) {
    // pybind11 reports an object that Python could not allocate as a RuntimeError.
    if (!PyErr_ExceptionMatches(PyExc_MemoryError)) throw;
  }
}

// When pybind11 cannot copy cells into a new array, it goes on with a null array. This makes it
// throw NumPy's MemoryError. The table of functions that it changes is this module's own.
void check_array_copies() {
  auto& copy = py::detail::npy_api::get().PyArray_NewCopy_;
  static const auto unchecked = copy;
  copy = [](PyObject* array, int order) {
    if (PyObject* result = unchecked(array, order)) return result;
    throw py::error_already_set();
  };
}

}  // namespace
}  // namespace lsfast

PYBIND11_MODULE(_core, module) {
  using namespace lsfast;
  if (!prepare_thread()) throw std::bad_alloc();
  py::register_local_exception_translator(&report_lack_of_memory);
  check_array_copies();
  module.attr("eigen_version") = eigen_version();
  module.def("supported_levels", &supported_levels);
  module.def("use_kernels",
             [](const py::capsule& table) { kernels = table.get_pointer<Kernels>(); });
  bind_passes(module);
  bind_parafac(module);
  bind_tucker(module);
  bind_tables(module);
  bind_categories(module);
  bind_trace(module);
  bind_factors(module);
  bind_sca(module);
  bind_indscal(module);
  bind_rotation(module);
}

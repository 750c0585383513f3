#include <typeinfo>

#include "bindings/arrays.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace lsfast {
namespace {

#if defined(__x86_64__)
// Whether the leaf of CPUID sets all of `bits` in ECX. Not every compiler has names for these.
bool cpu_reports(unsigned leaf, unsigned bits) {
  unsigned eax, ebx, ecx, edx;
  return __get_cpuid(leaf, &eax, &ebx, &ecx, &edx) && (ecx & bits) == bits;
}
#endif

// The levels that this CPU and its operating system can run, lowest first. A level needs every
// feature that its -march option allows, since a virtual machine may hide any one of them.
std::vector<std::string> supported_levels() {
  std::vector<std::string> levels{"baseline"};
#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
  constexpr unsigned basic_leaf = 1, extended_leaf = 0x80000001;
  const bool v2 = cpu_reports(basic_leaf, bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 |
                                              bit_POPCNT | bit_CMPXCHG16B) &&
                  cpu_reports(extended_leaf, bit_LAHF_LM);
  const bool v3 = v2 && HAS("avx") && HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2") &&
                  cpu_reports(basic_leaf, bit_F16C | bit_MOVBE) &&
                  cpu_reports(extended_leaf, bit_LZCNT);
  const bool v4 = v3 && HAS("avx512f") && HAS("avx512vl") && HAS("avx512bw") && HAS("avx512dq") &&
                  HAS("avx512cd");
#undef HAS
  if (v3) levels.push_back("x86-64-v3");
  if (v4) levels.push_back("x86-64-v4");
#endif
  return levels;
}

void report_lack_of_memory(std::exception_ptr failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::bad_alloc& error) {
    if (typeid(error) != typeid(std::bad_alloc)) throw;  // It has a message of its own.
    py::set_error(PyExc_MemoryError, "lsfast could not allocate the workspace for this call");
  } catch (const std::runtime_error&) {
    // pybind11 reports an array that NumPy could not allocate as a RuntimeError.
    if (!PyErr_ExceptionMatches(PyExc_MemoryError)) throw;
  }
}

}  // namespace
}  // namespace lsfast

PYBIND11_MODULE(_core, module) {
  using namespace lsfast;
  py::register_local_exception_translator(&report_lack_of_memory);
  module.attr("eigen_version") = LSFAST_EIGEN_VERSION;
  module.def("supported_levels", &supported_levels);
  module.def("use_kernels",
             [](const py::capsule& table) { kernels = table.get_pointer<Kernels>(); });
  bind_array_passes(module);
  bind_listing(module);
  bind_monitor(module);
  bind_parafac(module);
  bind_parafac2(module);
  bind_tucker(module);
  bind_table_passes(module);
  bind_categories(module);
  bind_trace(module);
  bind_factors(module);
  bind_sca(module);
  bind_indscal(module);
  bind_rotation(module);
}

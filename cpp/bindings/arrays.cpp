#include "bindings/arrays.hpp"

#include <bit>

#include "source/array/array_source.hpp"
#include "source/sparse/sparse_source.hpp"

namespace lsfast {
namespace {

Strided strided(const py::array& array) {
  return {static_cast<const char*>(array.data()),
          {array.strides(), array.strides() + array.ndim()}};
}

}  // namespace

Scalar scalar_of(const py::dtype& type) {
  const int size = std::countr_zero(static_cast<unsigned>(type.itemsize()));
  const auto after = [](Scalar first, int steps) {
    return Scalar(static_cast<int>(first) + steps);
  };
  switch (type.kind()) {
    case 'b':
      return Scalar::b1;
    case 'i':
      return after(Scalar::i1, 2 * size);
    case 'u':
      return after(Scalar::u1, 2 * size);
    case 'f':
      return type.itemsize() > 8 ? Scalar::long_double : after(Scalar::f2, size - 1);
    default:
      throw py::type_error("the array must hold real numbers");
  }
}

bool is_byte_swapped(const py::dtype& type) {
  return type.byteorder() == (std::endian::native == std::endian::little ? '>' : '<');
}

std::unique_ptr<Source> open_source(const py::handle& data, Team& team) {
  if (py::isinstance<Listing>(data)) {
    return std::make_unique<SparseSource>(data.cast<const Listing&>(), team);
  }
  if (!py::isinstance<py::tuple>(data)) return python_source(data, team.size());
  const auto [cells, masks] =
      data.cast<std::pair<py::array, std::vector<std::pair<py::array, std::optional<bool>>>>>();
  const py::dtype type = cells.dtype();
  Array array{.shape = {cells.shape(), cells.shape() + cells.ndim()},
              .cells = strided(cells),
              .type = scalar_of(type),
              .cell_bytes = type.itemsize(),
              .byte_swapped = is_byte_swapped(type)};
  for (const auto& [flags, hides] : masks) {
    require_shape(array.shape == Shape(flags.shape(), flags.shape() + flags.ndim()));
    if (hides) {
      if (flags.itemsize() != 1) throw py::value_error("a mask must be boolean");
      array.masks.push_back({strided(flags), *hides});
    } else {
      array.weights = {strided(flags), scalar_of(flags.dtype()), is_byte_swapped(flags.dtype())};
    }
  }
  return std::make_unique<ArraySource>(std::move(array), team);
}

py::array to_numpy(const Stack& stack) {
  Axes sorted = stack.axes;
  std::ranges::sort(sorted);
  const Shape all_strides = strides_of(stack, sorted.back() + 1).strides;
  Shape shape, strides = lengths_of(all_strides, sorted);
  for (int axis : sorted) shape.push_back(stack.length(axis));
  shape.push_back(stack.width());
  strides.push_back(stack.values.rows() * sizeof(double));
  // pybind11's own copy would hide a lack of memory.
  py::array_t<double> array(shape, strides);
  std::copy_n(stack.values.data(), stack.values.size(), array.mutable_data());
  return array;
}

Stack to_stack(const py::handle& object, const Axes& axes, Index width) {
  const auto array = object.cast<py::array_t<double, py::array::f_style | py::array::forcecast>>();
  require_shape(array.ndim() == std::ssize(axes) + 1 && array.shape(array.ndim() - 1) == width);
  Stack stack{axes,
              {array.shape(), array.shape() + axes.size()},
              Eigen::Map<const Matrix>(array.data(), array.size() / width, width)};
  std::ranges::sort(stack.axes);
  return stack.axes == axes ? stack : permute(stack, axes);
}

py::list to_python(const Offsets& offsets) {
  py::list list;
  for (std::size_t axis = 0; axis < offsets.size(); ++axis) {
    if (offsets[axis].values.size() == 0) {
      list.append(py::none());
    } else {
      list.append(py::module_::import("numpy").attr("moveaxis")(to_numpy(offsets[axis]), -1, axis));
    }
  }
  return list;
}

Offsets to_offsets(const py::handle& list) {
  Offsets offsets(py::len(list));
  const int n_axes = static_cast<int>(offsets.size());
  for (int axis = 0; axis < n_axes; ++axis) {
    const py::object entry = list[py::int_(axis)];
    if (entry.is_none()) continue;
    const auto array = entry.cast<py::array_t<double, py::array::c_style | py::array::forcecast>>();
    if (array.ndim() != n_axes) throw py::value_error("offsets must have the array's axes");
    const Axes axes = except(c_layout(n_axes), {axis});
    offsets[axis] = {axes, lengths_of({array.shape(), array.shape() + n_axes}, axes),
                     Eigen::Map<const Vector>(array.data(), array.size())};
  }
  return offsets;
}

std::unique_ptr<Team> make_team(int n_threads) {
  return std::make_unique<Team>(n_threads, [] {
    const py::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
}

Race::Callback to_callback(const py::handle& callback) {
  if (callback.is_none()) return {};
  return [callback](Index iteration, double loss) {
    const py::gil_scoped_acquire gil;
    return callback(iteration, loss).cast<bool>();
  };
}

Race::Trace debug_trace() {
  const auto logger = [] { return py::module_::import("logging").attr("getLogger")("lsfast"); };
  constexpr int debug_level = 10;
  if (!logger().attr("isEnabledFor")(debug_level).cast<bool>()) return {};
  return [logger](const std::string& line) {
    const py::gil_scoped_acquire gil;
    logger().attr("debug")(line);
  };
}

py::dict to_python(const Report& report) {
  // In the order of Ending.
  static constexpr const char* endings[]{"running",  "converged", "diverging",
                                         "max_iter", "dropped",   "stopped"};
  const auto array = [](const std::vector<double>& values) {
    return py::array_t<double>(std::ssize(values), values.data());
  };
  return py::dict("loss"_a = report.loss, "explained"_a = report.explained,
                  "ending"_a = endings[static_cast<int>(report.ending)],
                  "history"_a = array(report.history),
                  "start_losses"_a = array(report.start_losses));
}

}  // namespace lsfast

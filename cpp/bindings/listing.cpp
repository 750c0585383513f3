// Sparse arrays, sorted once for any number of passes and fits.
#include "source/sparse/listing.hpp"

#include "bindings/run.hpp"

namespace lsfast {
namespace {

// In the order of Unlisted.
const std::vector<std::string> unlisted_names{"none", "zero", "missing"};

Unlisted unlisted_named(const std::string& name) {
  return Unlisted(std::ranges::find(unlisted_names, name) - unlisted_names.begin());
}

// Converts `count` entries of a vector to doubles.
void load(const py::array& vector, Index first, Index count, double* to) {
  const Index column = first * vector.strides(0);
  const Run run{.offset = 0, .row = 0, .length = count};
  const Gather gather{.base = static_cast<const char*>(vector.data()),
                      .columns = &column,
                      .n_columns = 1,
                      .runs = &run,
                      .n_runs = 1,
                      .stride = vector.strides(0)};
  kernels->load(gather, scalar_of(vector.dtype()), is_byte_swapped(vector.dtype()), 1, to, count);
}

void load_indices(const py::array& vector, Index length, Column<CellIndex>& to) {
  constexpr Index batch = 4096;
  Vector buffer(batch);
  for (Index first = 0; first < vector.size(); first += batch) {
    auto part = buffer.head(std::min(batch, vector.size() - first));
    load(vector, first, part.size(), part.data());
    if (part.minCoeff() < 0 || part.maxCoeff() >= length) {
      throw py::value_error("a sparse array lists a cell outside its shape");
    }
    to.segment(first, part.size()) = part.cast<CellIndex>();
  }
}

py::tuple to_python(const CellList& cells) {
  py::list indices;
  for (const Column<CellIndex>& along : cells.indices) {
    indices.append(Column<CellIndex>(along.head(cells.size)));
  }
  const auto copy = [&](const Vector& numbers) {
    return py::cast(Vector(numbers.head(cells.size)));
  };
  return py::make_tuple(indices, copy(cells.values),
                        cells.weighted() ? copy(cells.weights) : py::none());
}

std::unique_ptr<Listing> make_listing(const py::tuple& cells, Shape shape,
                                      const std::string& absent, const py::object& zero_weights,
                                      const std::string& name, const py::function& place,
                                      int n_threads) {
  const Axes layout = c_layout(static_cast<int>(shape.size()));
  Stack weights;
  if (!zero_weights.is_none()) {
    weights = to_stack(zero_weights[py::make_tuple(py::ellipsis(), py::none())], layout, 1);
    for (int axis : layout) {
      require_shape(weights.length(axis) == 1 || weights.length(axis) == shape[axis]);
    }
  }
  CellList list = to_cell_list(cells, shape);
  const CellNamer namer = [&](const Shape& index) {
    const py::gil_scoped_acquire gil;
    return place(index).cast<std::string>();
  };
  return on_team(n_threads, [&](Team& team) {
    return std::make_unique<Listing>(std::move(list), std::move(shape), unlisted_named(absent),
                                     std::move(weights), name, team, namer);
  });
}

}  // namespace

CellList to_cell_list(const py::handle& cells, const Shape& shape) {
  const auto [indices, values, weights] =
      cells.cast<std::tuple<std::vector<py::array>, py::array, std::optional<py::array>>>();
  const Index size = values.size();
  const auto checked = [&](const py::array& vector) -> const py::array& {
    require_shape(vector.ndim() == 1 && vector.size() == size);
    return vector;
  };
  require_shape(indices.size() == shape.size() && shape.size() <= most_axes);
  CellList list(static_cast<int>(shape.size()), size, weights.has_value());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    require_shape(shape[axis] <= std::numeric_limits<CellIndex>::max());
    load_indices(checked(indices[axis]), shape[axis], list.indices[axis]);
  }
  load(checked(values), 0, size, list.values.data());
  if (weights) load(checked(*weights), 0, size, list.weights.data());
  return list;
}

Contents to_contents(const py::handle& object) {
  const auto [unlisted, n_listed, n_weightless, weighted] =
      object.cast<std::tuple<std::string, Index, double, bool>>();
  return {unlisted_named(unlisted), n_listed, n_weightless, weighted};
}

void bind_listing(py::module_& module) {
  module.attr("trusted_weight") = trusted_weight;
  module.attr("invalid_weights") = invalid_weights;
  py::class_<Listing>(module, "Listing")
      .def(py::init(&make_listing))
      .def_property_readonly("contents", [](const Listing& listing) {
        const Contents all = listing.contents();
        return std::tuple(unlisted_names[static_cast<int>(all.unlisted)], all.n_listed,
                          all.n_weightless, all.weighted);
      });
  module.def("list_observed", [](py::handle data, int n_threads) {
    return to_python(on_array(data, n_threads, [](const Source& source, Team&) {
      return source.list_observed(source.size() - source.scan({}).n_missing).value();
    }));
  });
}

}  // namespace lsfast

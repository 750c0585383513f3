#include "source/sparse/listing.hpp"

#include <array>
#include <cmath>
#include <stdexcept>

#include "source/array/block_reader.hpp"

namespace lsfast {
namespace {

// In multiply-adds, about what it takes to move a cell to its place.
constexpr double moving_work = 100;
constexpr Index batch_cells = 1024;

template <class T>
void scatter(const Column<T>& from, Range cells, const Index* places, Column<T>& to) {
  if (from.size() == 0 || to.size() == 0) return;
  for (Index c = cells.begin; c < cells.end; ++c) to[places[c - cells.begin]] = from[c];
}

// A stable counting sort. Its result does not depend on how it is shared out.
SortedCells sorted_along(const SortedCells& from, int axis, const Shape& shape, Team& team) {
  const int n_axes = static_cast<int>(shape.size());
  SortedCells to(n_axes, from.size, from.weighted(), axis);
  to.axis = axis;
  const Column<CellIndex>& keys = from.indices[axis];
  // Each part has a counter for every slice.
  const Index n_parts = std::clamp<Index>(from.size / (8 * shape[axis]), 1, team.size());
  std::vector<std::vector<Index>> next(n_parts);
  team.run(n_parts, moving_work * from.size, [&](Index part) {
    next[part].resize(shape[axis]);
    const Range mine = share_of(from.size, part, n_parts);
    for (Index c = mine.begin; c < mine.end; ++c) ++next[part][keys[c]];
  });
  for (Index i = 0, place = 0; i < shape[axis]; ++i) {
    const Index start = place;
    for (std::vector<Index>& counters : next) place += std::exchange(counters[i], place);
    if (place == start) continue;
    to.slices.push_back(static_cast<CellIndex>(i));
    to.starts.push_back(start);
  }
  to.starts.push_back(from.size);

  team.run(n_parts, moving_work * from.size, [&](Index part) {
    const Range mine = share_of(from.size, part, n_parts);
    Index segment = from.axis < 0 ? 0 : from.segment_of(mine.begin);
    std::array<Index, batch_cells> places;
    for (Index first = mine.begin; first < mine.end; first += batch_cells) {
      team.check_cancelled();
      const Range cells{first, std::min(first + batch_cells, mine.end)};
      for (Index c = first; c < cells.end; ++c) places[c - first] = next[part][keys[c]]++;
      for (int other = 0; other < n_axes; ++other) {
        scatter(from.indices[other], cells, places.data(), to.indices[other]);
      }
      scatter(from.values, cells, places.data(), to.values);
      scatter(from.weights, cells, places.data(), to.weights);
      for (Index c = first; c < cells.end && from.axis >= 0; ++c) {
        segment += c == from.starts[segment + 1];
        to.indices[from.axis][places[c - first]] = from.slices[segment];
      }
    }
  });
  return to;
}

// Compares two cells by their indices along the axes from `first_axis` on.
int compare(const CellList& cells, int first_axis, Index a, Index b) {
  for (std::size_t axis = first_axis; axis < cells.indices.size(); ++axis) {
    const CellIndex difference = cells.indices[axis][a] - cells.indices[axis][b];
    if (difference != 0) return difference;
  }
  return 0;
}

bool is_in_order(const CellList& cells) {
  for (Index c = 1; c < cells.size; ++c) {
    if (compare(cells, 0, c - 1, c) > 0) return false;
  }
  return true;
}

// Merges the repeated cells of a list that is sorted along axis 0, and settles the missing ones.
class Tidying {
 public:
  Tidying(SortedCells& cells, Unlisted unlisted, const std::string& name, const CellNamer& place)
      : cells_(cells), unlisted_(unlisted), name_(name), place_(place) {}

  void run() {
    const std::vector<CellIndex> slices = std::exchange(cells_.slices, {});
    const std::vector<Index> starts = std::exchange(cells_.starts, {});
    for (std::size_t s = 0; s < slices.size(); ++s) {
      const Index start = n_kept_;
      slice_ = slices[s];
      for (Index c = starts[s], end; c < starts[s + 1]; c = end) {
        for (end = c + 1; end < starts[s + 1] && compare(cells_, 1, c, end) == 0;) ++end;
        keep(c, end);
      }
      if (n_kept_ == start) continue;
      cells_.slices.push_back(slice_);
      cells_.starts.push_back(start);
    }
    cells_.starts.push_back(n_kept_);
    cells_.size = n_kept_;
  }

 private:
  // The entries from `first` up to `end` are one cell.
  void keep(Index first, Index end) {
    if (end > first + 1 && unlisted_ == Unlisted::missing) {
      refuse(name_ + " lists the cell at " + place(first) +
             " more than once. With absent='missing' each cell is one measurement: keep one, or "
             "take their mean and give their number as cell_weights");
    }
    double value = cells_.values[first];
    for (Index c = first + 1; c < end; ++c) value += cells_.values[c];
    const double weight = cells_.weighted() ? cells_.weights[first] : 1;
    const bool missing = std::isnan(value) || weight == 0;
    if (missing && unlisted_ == Unlisted::missing) return;
    if (!missing && std::isinf(value)) refuse(name_ + " is infinite at " + place(first));
    if (!missing && !(weight > 0 && std::isfinite(weight))) {
      refuse(std::string(invalid_weights) + ". The cell at " + place(first) + " has " +
             (std::isnan(weight) ? "no weight, or NaN" : std::to_string(weight)));
    }
    if (missing && !cells_.weighted()) cells_.weights.setOnes(cells_.size);
    if (n_kept_ < first) cells_.copy_cell(first, n_kept_);
    cells_.values[n_kept_] = missing ? 0 : value;
    if (missing) cells_.weights[n_kept_] = 0;
    ++n_kept_;
  }

  std::string place(Index cell) const {
    Shape index{slice_};
    for (std::size_t axis = 1; axis < cells_.indices.size(); ++axis) {
      index.push_back(cells_.indices[axis][cell]);
    }
    return place_(index);
  }

  [[noreturn]] static void refuse(const std::string& why) { throw std::invalid_argument(why); }

  SortedCells& cells_;
  const Unlisted unlisted_;
  const std::string& name_;
  const CellNamer& place_;
  CellIndex slice_ = 0;
  Index n_kept_ = 0;
};

}  // namespace

std::string index_text(const Shape& index) {
  std::string text;
  for (Index along : index) text += (text.empty() ? "" : ", ") + std::to_string(along);
  return "index (" + text + ")";
}

CellList::CellList(int n_axes, Index size, bool weighted, int skipped)
    : size(size), indices(n_axes), values(size), weights(weighted ? size : 0) {
  for (int axis = 0; axis < n_axes; ++axis) {
    if (axis == skipped) continue;
    indices[axis].resize(size + look_ahead);
    indices[axis].tail(look_ahead).setZero();
  }
}

void CellList::copy_cell(Index from, Index to) {
  for (Column<CellIndex>& along : indices) {
    if (along.size() > 0) along[to] = along[from];
  }
  values[to] = values[from];
  if (weighted()) weights[to] = weights[from];
}

Index SortedCells::segment_of(Index cell) const {
  return std::ranges::upper_bound(starts, cell) - starts.begin() - 1;
}

// Sorting along the last axis, then the one before and so on, puts the cells in order whatever
// theirs was. Going round once more gives the other lists.
Listing::Listing(CellList cells, Shape shape_, Unlisted unlisted, Stack zero_weights_,
                 const std::string& name, Team& team, const CellNamer& place)
    : shape(std::move(shape_)),
      unlisted(unlisted),
      zero_weights(std::move(zero_weights_)),
      by_axis(shape.size()),
      weighted(cells.weighted() || zero_weights.values.size() > 0) {
  const int last = static_cast<int>(shape.size()) - 1;
  SortedCells& first = by_axis[0];
  static_cast<CellList&>(first) = std::move(cells);
  for (int axis = is_in_order(first) ? 0 : last; axis >= 0; --axis) {
    first = sorted_along(first, axis, shape, team);
  }
  Tidying(first, unlisted, name, place).run();
  for (int axis = last; axis > 0; --axis) {
    by_axis[axis] = sorted_along(by_axis[axis == last ? 0 : axis + 1], axis, shape, team);
  }
}

Contents Listing::contents() const {
  const Matrix& weights = zero_weights.values;
  const double n_weightless = (weights.array() == 0).count();
  return {.unlisted = unlisted,
          .n_listed = size(),
          .n_weightless = n_weightless * (volume(shape) / std::max<Index>(weights.size(), 1)),
          .weighted = weighted};
}

}  // namespace lsfast

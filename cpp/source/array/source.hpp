// All that a solver may ask of its data: a few passes, each a sum over blocks.
#pragma once

#include <optional>

#include "source/array/stack.hpp"
#include "source/sparse/cell_list.hpp"

namespace lsfast {

// Entry n, unless empty, is constant along axis n: a stack of one array over the other axes.
using Offsets = std::vector<Stack>;
// Entry n, unless empty, has one multiplier for each slice of axis n.
using Scales = std::vector<Vector>;

// How a pass reads a cell x. Its value is z = (x * unit - sum of offsets) * product of scales.
//
// Where cells have weights w, one of weight 0 is missing. Each reading is multiplied by w, and so
// is each square in a sum of squares; the imputed one is m + gain min(w / trusted_weight, 1) (z -
// m).
struct Cells {
  Reading reading = Reading::values;
  double unit = 1;
  double weight_unit = 1;  // multiplies the weights
  const Offsets* offsets = nullptr;
  const Scales* scales = nullptr;
  // For residuals and imputed: the model is the sum over r of the outer product of the columns r.
  const Factors* model = nullptr;
  double gain = 1;
  bool squared = false;           // Square the reading.
  bool complete = false;          // Values are read as they are, so a missing one gives NaN.
  bool single_precision = false;  // The result may have the accuracy of float32.

  Cells as(Reading other, const Factors* of_model = nullptr) const {
    Cells cells = *this;
    cells.reading = other;
    cells.model = of_model;
    return cells;
  }
};

struct AxisProducts {
  // Entry n is the MTTKRP of axis n: the data contracted with every factor but the n-th.
  Factors products;
  // Of the cells as read; only for residuals.
  double sum_squares = 0;
};

// With k the product of the other factors' rows, each slice's sums over its observed cells.
struct SliceEquations {
  Matrix right;  // of w z k
  Matrix grams;  // of the lower triangle of w k k', column by column
};

// What the cells are that a sparse array does not list. A dense array has none.
enum class Unlisted { none, zero, missing };

// Which cells a source holds, and how they count.
struct Contents {
  Unlisted unlisted = Unlisted::none;
  Index n_listed = 0;
  // The unlisted zeros that are missing all the same, as their weight is 0.
  double n_weightless = 0;
  bool weighted = false;
};

inline constexpr const char* invalid_weights =
    "cell_weights must be finite and non-negative wherever a cell is observed; give a cell the "
    "weight 0 to leave it out";

class Source {
 public:
  Source(Shape shape, Axes layout, Index cell_bytes, Contents contents)
      : shape(std::move(shape)),
        layout(std::move(layout)),
        cell_bytes(cell_bytes),
        contents(contents) {}
  virtual ~Source() = default;

  // For Reading::values, over the observed cells; otherwise over all cells as read. The count
  // of missing cells is among those that are stored. The largest observed reading is a weight.
  virtual Scan scan(const Cells& cells) const = 0;

  // Contracts the axes of `weights` with each of its arrays. `out`, whose memory is reused, is
  // over the remaining axes in layout order.
  virtual void contract(const Cells& cells, const Stack& weights, Stack& out) const = 0;

  // The same with the Khatri-Rao product of the factors of `axes` as weights. Over all axes but
  // one, this is the matricised tensor times Khatri-Rao product (MTTKRP).
  virtual void contract(const Cells& cells, const Factors& factors, const Axes& axes,
                        Stack& out) const = 0;

  virtual AxisProducts axis_products(const Cells& cells, const Factors& factors) const = 0;

  // For each axis of `kept`, the data times the transposed bases of all other axes: one array in
  // C order.
  virtual std::vector<Stack> project(const Cells& cells, const Factors& bases,
                                     const Axes& kept) const = 0;

  // X X', for X the unfolding along `axis`. It only gives a better start, so just the sources in
  // memory offer it.
  virtual Matrix axis_gram(const Cells&, int /*axis*/) const { return {}; }

  // Both halves of each slice's normal equations in one pass, without pairs of columns. Only listed
  // cells in memory offer this; the others give empty matrices.
  virtual SliceEquations slice_equations(const Cells&, const Factors&, int /*axis*/) const {
    return {};
  }

  // X X' times a basis, for X the unfolding along `axis`, without the diagonal of X X': among few
  // cells that is mostly noise. It too gives only a better start, for listed cells in memory.
  virtual Matrix hollow_gram_times(const Cells&, const Matrix& /*basis*/, int /*axis*/) const {
    return {};
  }

  // The observed cells of a dense array, of which there are `count`, with their own values and
  // weights. None if they are more than may be held.
  virtual std::optional<CellList> list_observed(Index /*count*/) const { return {}; }

  // Whether passes may run on several threads at once.
  virtual bool in_memory() const { return false; }
  // The relative error of a product under Cells::single_precision.
  virtual double rounding() const { return epsilon; }

  int n_axes() const { return static_cast<int>(shape.size()); }
  bool is_sparse() const { return contents.unlisted != Unlisted::none; }
  // Whether cells may count differently although no stored one is missing.
  bool is_uneven() const { return contents.weighted || contents.unlisted == Unlisted::missing; }
  // The cells that a pass visits; and those of the shape, which may be too many for an Index.
  Index size() const { return is_sparse() ? contents.n_listed : cell_count(shape); }
  double n_cells() const { return volume(shape); }

  // The doubles that one intermediate result may take: 8% of a large array.
  Index workspace() const { return std::max<Index>(size() * cell_bytes / 8 * 0.0801, 5'000'000); }
  // The doubles that a pass should take or give, unless they are as few as a factor's.
  virtual Index result_limit() const { return workspace(); }
  // The lengths of the pieces over which a pass sums.
  virtual Shape block_shape() const { return shape; }

  const Shape shape;
  const Axes layout;  // from the fastest-varying axis to the slowest
  const Index cell_bytes;
  const Contents contents;
};

}  // namespace lsfast

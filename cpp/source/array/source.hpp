// All that a solver may ask of its data: a few passes, each a sum over blocks.
#pragma once

#include "source/array/stack.hpp"

namespace lsfast {

// Entry n, unless empty, is constant along axis n: a stack of one array over the other axes.
using Offsets = std::vector<Stack>;
// Entry n, unless empty, has one multiplier for each slice of axis n.
using Scales = std::vector<Vector>;

// How a pass reads a cell x. Its value is z = (x * unit - sum of offsets) * product of scales.
struct Cells {
  Reading reading = Reading::values;
  double unit = 1;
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

class Source {
 public:
  Source(Shape shape, Axes layout, Index cell_bytes)
      : shape(std::move(shape)), layout(std::move(layout)), cell_bytes(cell_bytes) {}
  virtual ~Source() = default;

  // For Reading::values, over the observed cells; otherwise over all cells as read.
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

  // Whether passes may run on several threads at once.
  virtual bool in_memory() const { return false; }
  // The relative error of a product under Cells::single_precision.
  virtual double rounding() const { return epsilon; }

  int n_axes() const { return static_cast<int>(shape.size()); }
  Index size() const { return cell_count(shape); }

  // The doubles that one intermediate result may take: 8% of a large array.
  Index workspace() const { return std::max<Index>(size() * cell_bytes / 8 * 0.0801, 5'000'000); }
  // The doubles that a pass should take or give, unless they are as few as a factor's.
  virtual Index result_limit() const { return workspace(); }
  // The lengths of the pieces over which a pass sums.
  virtual Shape block_shape() const { return shape; }

  const Shape shape;
  const Axes layout;  // from the fastest-varying axis to the slowest
  const Index cell_bytes;
};

}  // namespace lsfast

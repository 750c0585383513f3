// The passes over an array in memory. Shape and layout alone fix how each is cut into tasks, and
// so the order of every sum: the number of threads changes no bit.
#pragma once

#include "source/array/block_reader.hpp"

namespace lsfast {

class ArraySource final : public Source {
 public:
  // The array, or the stack of one array, must outlive the source.
  ArraySource(Array array, Team& team);
  // Axes that the stack lacks have length 1.
  ArraySource(const Stack& stack, int n_axes, Team& team);

  Scan scan(const Cells& cells) const override;
  void contract(const Cells& cells, const Stack& weights, Stack& out) const override;
  void contract(const Cells& cells, const Factors& factors, const Axes& axes,
                Stack& out) const override;
  AxisProducts axis_products(const Cells& cells, const Factors& factors) const override;
  std::vector<Stack> project(const Cells& cells, const Factors& bases,
                             const Axes& kept) const override;
  Matrix axis_gram(const Cells& cells, int axis) const override;
  std::optional<CellList> list_observed(Index count) const override;
  bool in_memory() const override { return true; }
  double rounding() const override { return array_.type == Scalar::f4 ? 0x1p-23 : epsilon; }

 private:
  std::vector<Stack> project_at_once(const Cells& cells, const Factors& bases,
                                     const Axes& kept) const;

  const Array array_;
  // The most nearly square matrix view that follows the layout.
  const Unfolding square_;
  Team& team_;
};

}  // namespace lsfast

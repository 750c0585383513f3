#include "dense/batch.hpp"

#include <cstdint>

namespace lsfast {
namespace {

// Which of (i, j, l) run along the rows and the columns of an operand.
enum class Role { left, right, cells, columns };

BatchOperand operand(const BatchView& x, Role role) {
  const Index entries = x.row_step == 0 ? x.cols : x.rows * x.cols;
  BatchOperand steps{x.data, x.n_groups > 1 ? entries : 0, 0, 0, 0};
  if (role == Role::left || role == Role::cells) steps.i_step = x.row_step;
  if (role == Role::right || role == Role::columns) steps.l_step = x.row_step;
  (role == Role::left ? steps.l_step : steps.j_step) = x.col_step;
  return steps;
}

void run(Batch& c, Index depth, const BatchOperand& a, const BatchOperand& b, double sign,
         bool accumulate) {
  kernels->batches->product({.n_groups = c.n_groups,
                             .m = c.rows,
                             .n = c.cols,
                             .depth = depth,
                             .a = a,
                             .b = b,
                             .c = c.entries().data(),
                             .sign = sign,
                             .accumulate = accumulate});
}

}  // namespace

Batch::Batch(Index n_groups, Index rows, Index cols)
    : n_groups(n_groups),
      rows(rows),
      cols(cols),
      storage_((n_groups * rows * cols + 1) * batch_lanes) {
  const auto place = reinterpret_cast<std::uintptr_t>(storage_.data()) / sizeof(double);
  data_ = storage_.data() + (batch_lanes - place % batch_lanes);
}

Batch Batch::zeros(Index count, Index rows, Index cols) {
  Batch batch(ceil_div(count, batch_lanes), rows, cols);
  batch.entries().setZero();
  return batch;
}

Batch Batch::shared(const Matrix& matrix) {
  Batch batch(1, matrix.rows(), matrix.cols());
  for (Index entry = 0; entry < matrix.size(); ++entry) {
    std::fill_n(&batch.at(0, entry), batch_lanes, matrix(entry));
  }
  return batch;
}

Batch Batch::of_rows(const MatrixView& matrix) {
  Batch batch = zeros(matrix.rows(), 1, matrix.cols());
  for (Index j = 0; j < matrix.cols(); ++j) {
    for (Index k = 0; k < matrix.rows(); ++k) batch.at(k, j) = matrix(k, j);
  }
  return batch;
}

double& Batch::at(Index k, Index entry) const {
  return data_[(k / batch_lanes * rows * cols + entry) * batch_lanes + k % batch_lanes];
}

Matrix Batch::get(Index k) const {
  return Matrix::NullaryExpr(rows, cols, [&](Index i, Index j) { return at(k, i + rows * j); });
}

void Batch::set(Index k, const Matrix& matrix) {
  for (Index entry = 0; entry < matrix.size(); ++entry) at(k, entry) = matrix(entry);
}

Matrix Batch::to_rows(Index count) const {
  Matrix matrix(count, cols);
  for (Index j = 0; j < cols; ++j) {
    for (Index k = 0; k < count; ++k) matrix(k, j) = at(k, j);
  }
  return matrix;
}

Matrix Batch::sum() const {
  using Lanes = Eigen::Array<double, batch_lanes, 1>;
  Matrix total(rows, cols);
  for (Index entry = 0; entry < total.size(); ++entry) {
    Lanes lanes = Lanes::Zero();
    for (Index group = 0; group < n_groups; ++group) {
      lanes += Lanes::Map(data_ + (group * total.size() + entry) * batch_lanes);
    }
    total(entry) = lanes.sum();
  }
  return total;
}

Batch product(const BatchView& a, const BatchView& b) {
  Batch c(std::max(a.n_groups, b.n_groups), a.rows, b.cols);
  run(c, a.cols, operand(a, Role::left), operand(b, Role::right), 1, false);
  return c;
}

void add_product(Batch& c, double sign, const BatchView& a, const BatchView& b) {
  run(c, a.cols, operand(a, Role::left), operand(b, Role::right), sign, true);
}

Batch times_cells(const BatchView& a, const BatchView& b) {
  Batch c(std::max(a.n_groups, b.n_groups), a.rows, a.cols);
  run(c, 1, operand(a, Role::cells), operand(b, Role::cells), 1, false);
  return c;
}

void add_cells(Batch& c, double sign, const BatchView& a, const BatchView& b) {
  run(c, 1, operand(a, Role::cells), operand(b, Role::cells), sign, true);
}

Batch column_dots(const BatchView& a, const BatchView& b) {
  Batch c(std::max(a.n_groups, b.n_groups), 1, a.cols);
  run(c, a.rows, operand(a, Role::columns), operand(b, Role::columns), 1, false);
  return c;
}

Batch row_sums(const BatchView& a) { return product(a, Batch::shared(Matrix::Ones(a.cols, 1))); }

BatchSvd::BatchSvd(Batch a) : right(a.n_groups, a.cols, a.cols) {
  // As a share of the matrix's sum of squares.
  constexpr double rounding = 1e-30;
  const Batch ones = Batch::shared(Matrix::Ones(a.cols, a.cols));
  run(right, 1, operand(Batch::shared(Matrix::Identity(a.cols, a.cols)), Role::cells),
      operand(ones, Role::cells), 1, false);
  kernels->batches->orthogonalize(a.n_groups, a.rows, a.cols, a.entries().data(),
                                  right.entries().data());
  values = column_dots(a, a);
  Batch inverse = product(values, ones);
  const auto real = (values.entries() > rounding * inverse.entries()).eval();
  values.entries() = real.select(values.entries().sqrt(), 0.0);
  inverse.entries() = real.select(values.entries().inverse(), 0.0);
  left = times_columns(a, inverse);
}

}  // namespace lsfast

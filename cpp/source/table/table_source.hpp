// All that a method may ask of a table of samples by variables. Like the passes over an array,
// each is a sum over blocks, and a Python object may do them instead.
#pragma once

#include "dense/matrix.hpp"

namespace lsfast {

// How a pass reads cell x of variable j: z = (x - shift) * unit + offset, with these in row j.
// A mean needs both shift and offset, since one double cannot hold it where it dwarfs the spread.
using Scaling = Eigen::Matrix<double, Eigen::Dynamic, 3>;
enum ScalingColumn { shift_column, unit_column, offset_column };

// The matrix M that a pass works on: the table as read, Z, or for a wide table its transpose.
struct TableView {
  const Scaling& scaling;
  bool transposed = false;
};

struct ColumnSums {
  Vector sums, squares;
  Matrix products;  // Z'Z, if asked for
};

// With S = M V: M'S and S'S.
struct Image {
  Matrix back, products;
};

// How a pass reads a table of whole numbers as the indicator matrix G of its categories: cell x
// of variable j is in category categories[starts[j] + x - lowest[j]], or missing if that is
// negative or x is NaN.
struct Coding {
  Vector lowest;
  Eigen::VectorXi starts, categories;
  Index n_categories;
};

class TableSource {
 public:
  TableSource(Index n_rows, Index n_columns) : n_rows(n_rows), n_columns(n_columns) {}
  virtual ~TableSource() = default;

  // The stored values in rows first, first + step, ...
  virtual Matrix rows(Index first, Index step, Index count) const = 0;

  virtual ColumnSums column_sums(const Scaling& scaling, bool with_products) const = 0;
  // M'M
  virtual Matrix cross_products(const TableView& view) const = 0;
  // M V
  virtual Matrix times(const TableView& view, const Matrix& v) const = 0;
  virtual Image image(const TableView& view, const Matrix& v) const = 0;
  // Each row's sum of squares in Z - scores loadings', over the cells where that is not NaN.
  virtual Vector row_residuals(const Scaling& scaling, const MatrixView& scores,
                               const Matrix& loadings) const = 0;

  // G'(1 | X), where X may have no columns
  virtual Matrix category_sums(const Coding& coding, const Matrix& x) const = 0;
  // G diag(weights) G', for a table with few rows
  virtual Matrix shared_answers(const Coding& coding, const Matrix& weights) const = 0;
  // G'A^-1 G, with A the diagonal matrix of each row's number of answers.
  virtual Matrix pair_counts(const Coding& coding) const = 0;
  // A^-1 G Y: each row's mean over its categories, or NaN if it has none.
  virtual Matrix category_means(const Coding& coding, const Matrix& y) const = 0;
  // G'A^-1 G Y
  virtual Matrix category_image(const Coding& coding, const Matrix& y) const = 0;

  const Index n_rows, n_columns;
};

}  // namespace lsfast

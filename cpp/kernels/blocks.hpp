// Turning a block of a strided array of any type into the doubles that a pass works on.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <utility>

#include "kernels/lanes.hpp"

namespace lsfast::simd {

template <class In, bool Swapped>
EIGEN_ALWAYS_INLINE In read_unaligned(const char* from) {
  char bytes[sizeof(In)];
  Swapped ? std::reverse_copy(from, from + sizeof(In), bytes)
          : std::copy_n(from, sizeof(In), bytes);
  In value;
  std::memcpy(static_cast<void*>(&value), bytes, sizeof(In));
  return value;
}

// cell = op(cell, the array's element). Constant strides let the compiler vectorise.
template <class In, bool Swapped = false, class Op>
void update_cells(const Gather& gather, double* block, Index ld, Op op) {
  const auto walk = [&](auto stride) {
    for (Index j = 0; j < gather.n_columns; ++j) {
      for (const Run* run = gather.runs; run < gather.runs + gather.n_runs; ++run) {
        const char* __restrict from = gather.base + gather.columns[j] + run->offset;
        double* __restrict to = block + j * ld + run->row;
        const Index length = run->length;
        for (Index i = 0; i < length; ++i) {
          to[i] = op(to[i], read_unaligned<In, Swapped>(from + i * stride));
        }
      }
    }
  };
  if constexpr (!Swapped) {
    if (gather.stride == sizeof(In)) return walk(std::integral_constant<Index, sizeof(In)>{});
    if (gather.stride == 0) return walk(std::integral_constant<Index, 0>{});
  }
  walk(gather.stride);
}

template <class In>
void load_as(const Gather& gather, bool byte_swapped, double unit, double* block, Index ld) {
  const auto convert = [unit](double, In value) { return static_cast<double>(value) * unit; };
  if (sizeof(In) > 1 && byte_swapped) return update_cells<In, true>(gather, block, ld, convert);
  update_cells<In>(gather, block, ld, convert);
}

// NumPy reads any nonzero byte as true.
struct Boolean {
  std::uint8_t byte;
  explicit operator double() const { return byte != 0; }
};

inline void load(const Gather& gather, Scalar type, bool byte_swapped, double unit, double* block,
                 Index ld) {
  // In the order of Scalar.
  static constexpr std::array loaders{
      &load_as<Boolean>,       &load_as<std::int8_t>,   &load_as<std::uint8_t>,
      &load_as<std::int16_t>,  &load_as<std::uint16_t>, &load_as<std::int32_t>,
      &load_as<std::uint32_t>, &load_as<std::int64_t>,  &load_as<std::uint64_t>,
      &load_as<Eigen::half>,   &load_as<float>,         &load_as<double>,
      &load_as<long double>};
  loaders[static_cast<int>(type)](gather, byte_swapped, unit, block, ld);
}

inline void subtract(const Gather& gather, double* block, Index ld) {
  update_cells<double>(gather, block, ld, [](double cell, double offset) { return cell - offset; });
}

inline void multiply(const Gather& gather, double* block, Index ld) {
  update_cells<double>(gather, block, ld, [](double cell, double scale) { return cell * scale; });
}

inline void hide(const Gather& gather, bool where, double* block, Index ld) {
  update_cells<std::uint8_t>(gather, block, ld, [where](double cell, std::uint8_t flag) {
    // Setting every bit gives a NaN without a branch.
    const std::uint64_t hidden = -static_cast<std::uint64_t>((flag != 0) == where);
    return std::bit_cast<double>(std::bit_cast<std::uint64_t>(cell) | hidden);
  });
}

inline void scan(Index m, Index n, const double* block, Index ld, Scan& total) {
  const auto one = pset1<Packet<double>>(1);
  auto squares = pzero(one), other = squares, largest = squares, missing = squares;
  for (Index j = 0; j < n; ++j, block += ld) {
    for_each_packet<double>(m, [&](Index i, const auto& lanes) {
      __builtin_prefetch(block + i + 512);
      const auto cells = lanes.load(block + i);
      const auto observed = pcmp_eq(cells, cells), values = pand(cells, observed);
      squares = std::exchange(other, pmadd(values, values, squares));
      largest = pmax(largest, pabs(values));
      missing = padd(missing, pandnot(one, observed));
    });
  }
  total.sum_squares += predux(padd(squares, other));
  total.max_abs = std::max(total.max_abs, predux_max(largest));
  total.n_missing += static_cast<Index>(predux(missing));
}

template <Reading As>
double read_block(double gain, Index m, Index n, const double* block, Index ld, double* model,
                  Index ld_model) {
  const auto one = pset1<Packet<double>>(1), gains = pset1<Packet<double>>(gain);
  auto squares = pzero(one), other = squares;
  for (Index j = 0; j < n; ++j, block += ld, model += ld_model) {
    for_each_packet<double>(m, [&](Index i, const auto& lanes) {
      auto cells = lanes.load(block + i);
      const auto observed = pcmp_eq(cells, cells);
      if constexpr (As == Reading::values) {
        cells = pand(cells, observed);
      } else if constexpr (As == Reading::observed) {
        cells = pand(one, observed);
      } else {
        const auto fitted = lanes.load(model + i);
        cells = pand(psub(cells, fitted), observed);
        if constexpr (As == Reading::imputed) cells = pmadd(gains, cells, fitted);
      }
      lanes.store(model + i, cells);
      squares = std::exchange(other, pmadd(cells, cells, squares));
    });
  }
  return predux(padd(squares, other));
}

inline double read_as(Reading reading, double gain, Index m, Index n, const double* block, Index ld,
                      double* model, Index ld_model) {
  // In the order of Reading.
  static constexpr std::array readers{&read_block<Reading::values>, &read_block<Reading::observed>,
                                      &read_block<Reading::residuals>,
                                      &read_block<Reading::imputed>};
  return readers[static_cast<int>(reading)](gain, m, n, block, ld, model, ld_model);
}

template <Reading As>
bool read_weighted_as(const WeightedBlock& given, Scan& total) {
  const WeightedBlock p = given;
  const auto one = pset1<Packet<double>>(1), gain = pset1<Packet<double>>(p.gain);
  const auto unit = pset1<Packet<double>>(p.weight_unit);
  const auto trust = pset1<Packet<double>>(1 / trusted_weight);
  const auto zero = pzero(one), most = pset1<Packet<double>>(std::numeric_limits<double>::max());
  auto squares = zero, largest = zero, n_observed = zero, invalid = zero;
  for (Index j = 0; j < p.n; ++j) {
    for_each_packet<double>(p.m, [&](Index i, const auto& lanes) {
      double* out = p.out + j * p.ld + i;
      __builtin_prefetch(p.values + (j + 2) * p.ld_values + i);
      __builtin_prefetch(p.weights + (j + 2) * p.ld_weights + i);
      auto cells = lanes.load(p.values + j * p.ld_values + i);
      auto weights = pmul(unit, lanes.load(p.weights + j * p.ld_weights + i));
      const auto observed = pandnot(pcmp_eq(cells, cells), pcmp_eq(weights, zero));
      const auto valid = pand(pcmp_lt(zero, weights), pcmp_le(weights, most));
      invalid = por(invalid, pandnot(observed, valid));
      n_observed = padd(n_observed, pand(one, observed));
      weights = pand(weights, observed);
      if constexpr (As == Reading::observed) cells = one;
      if constexpr (As == Reading::residuals || As == Reading::imputed) {
        cells = psub(cells, lanes.load(out));
      }
      cells = pand(cells, observed);
      if constexpr (As == Reading::imputed) {
        cells = pmadd(pmul(gain, pmin(pmul(weights, trust), one)), cells, lanes.load(out));
        weights = one;
      }
      const auto weighted = pmul(weights, cells), square = pmul(weighted, cells);
      lanes.store(out, p.squared ? square : weighted);
      squares = padd(squares, square);
      largest = pmax(largest, As == Reading::observed ? weights : pabs(cells));
    });
  }
  total.sum_squares += predux(squares);
  total.max_abs = std::max(total.max_abs, predux_max(largest));
  total.n_missing += p.m * p.n - static_cast<Index>(predux(n_observed));
  return predux(pand(one, invalid)) == 0;
}

inline bool read_weighted(const WeightedBlock& block, Scan& total) {
  // In the order of Reading.
  static constexpr std::array readers{
      &read_weighted_as<Reading::values>, &read_weighted_as<Reading::observed>,
      &read_weighted_as<Reading::residuals>, &read_weighted_as<Reading::imputed>};
  return readers[static_cast<int>(block.reading)](block, total);
}

}  // namespace lsfast::simd

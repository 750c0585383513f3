// One SIMD register of T at the level being compiled: Eigen's packet, plus partial access.
#pragma once

#include <Eigen/Core>
#include <cstring>

#include "kernels/table.hpp"

namespace lsfast::simd {

using namespace Eigen::internal;

#if defined(EIGEN_VECTORIZE_AVX512) || defined(__aarch64__)
inline constexpr int n_registers = 32;
#else
inline constexpr int n_registers = 16;
#endif

template <class T>
using Packet = typename packet_traits<T>::type;

template <class T>
inline constexpr int width = packet_traits<T>::size;

// Reads and writes the first `count` lanes only; the others read as zero. Floats can be read
// into lanes of doubles.
template <class T>
class FirstLanes {
 public:
#if defined(EIGEN_VECTORIZE_AVX512)
  explicit FirstLanes(Index count) : mask_(static_cast<__mmask16>((1u << count) - 1)) {}
  Packet<T> load(const float* from) const {
    if constexpr (sizeof(T) == 4) {
      return _mm512_maskz_loadu_ps(mask_, from);
    } else {
      return _mm512_cvtps_pd(_mm256_maskz_loadu_ps(mask_, from));
    }
  }
  __m512d load(const double* from) const { return _mm512_maskz_loadu_pd(mask_, from); }
  void store(float* to, __m512 value) const { _mm512_mask_storeu_ps(to, mask_, value); }
  void store(double* to, __m512d value) const { _mm512_mask_storeu_pd(to, mask_, value); }

 private:
  __mmask16 mask_;
#elif defined(EIGEN_VECTORIZE_AVX2)
  explicit FirstLanes(Index count)
      : mask_(first_words(count * sizeof(T) / 4)), float_mask_(first_words(count)) {}
  Packet<T> load(const float* from) const {
    if constexpr (sizeof(T) == 4) {
      return _mm256_maskload_ps(from, mask_);
    } else {
      return _mm256_cvtps_pd(_mm_maskload_ps(from, _mm256_castsi256_si128(float_mask_)));
    }
  }
  __m256d load(const double* from) const { return _mm256_maskload_pd(from, mask_); }
  void store(float* to, __m256 value) const { _mm256_maskstore_ps(to, mask_, value); }
  void store(double* to, __m256d value) const { _mm256_maskstore_pd(to, mask_, value); }

 private:
  static __m256i first_words(Index count) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)),
                              _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
  }
  __m256i mask_, float_mask_;
#else
  explicit FirstLanes(Index count) : count_(count) {}
  template <class From>
  Packet<T> load(const From* from) const {
    T lanes[width<T>];
    for (int i = 0; i < width<T>; ++i) lanes[i] = i < count_ ? from[i] : T(0);
    return ploadu<Packet<T>>(lanes);
  }
  void store(T* to, Packet<T> value) const {
    T lanes[width<T>];
    pstoreu(lanes, value);
    for (int i = 0; i < width<T>; ++i) {
      if (i < count_) to[i] = lanes[i];
    }
  }

 private:
  Index count_;
#endif
};

template <class T>
struct AllLanes {
  Packet<T> load(const T* from) const { return ploadu<Packet<T>>(from); }
  Packet<T> load(const float* from) const
    requires(sizeof(T) == 8)
  {
#if defined(EIGEN_VECTORIZE_AVX512)
    return _mm512_cvtps_pd(_mm256_loadu_ps(from));
#elif defined(EIGEN_VECTORIZE_AVX2)
    return _mm256_cvtps_pd(_mm_loadu_ps(from));
#else
    return FirstLanes<T>(width<T>).load(from);
#endif
  }
  void store(T* to, Packet<T> value) const { pstoreu(to, value); }
};

// Stops the compiler from folding a load into each of its uses, which would repeat the load.
template <class P>
EIGEN_ALWAYS_INLINE P in_register(P packet) {
#if defined(EIGEN_VECTORIZE_AVX)
  asm("" : "+v"(packet));
#endif
  return packet;
}

// to[i] = the sum of the lanes of packets[i], or to[i] += that.
template <class T, int N>
EIGEN_ALWAYS_INLINE void store_totals(const Packet<T> (&packets)[N], T* to, bool accumulate) {
#if defined(EIGEN_VECTORIZE_AVX512)
  // Four sums share their shuffles, at a third of the cost of four apart.
  if constexpr (N == 4 && sizeof(T) == 8) {
    const auto pairs = [](__m512d a, __m512d b) {
      return padd(_mm512_unpacklo_pd(a, b), _mm512_unpackhi_pd(a, b));
    };
    const __m512d ab = pairs(packets[0], packets[1]), cd = pairs(packets[2], packets[3]);
    const __m512i even = _mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13);
    const __m512i odd = _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15);
    const __m512d halves =
        padd(_mm512_permutex2var_pd(ab, even, cd), _mm512_permutex2var_pd(ab, odd, cd));
    const __m256d totals = padd(_mm512_castpd512_pd256(halves), _mm512_extractf64x4_pd(halves, 1));
    return _mm256_storeu_pd(to, accumulate ? padd(totals, _mm256_loadu_pd(to)) : totals);
  }
#endif
  for (int i = 0; i < N; ++i) to[i] = predux(packets[i]) + (accumulate ? to[i] : T(0));
}

// Calls body(i, lanes) for each register's worth of n elements.
template <class T, class Body>
EIGEN_ALWAYS_INLINE void for_each_packet(Index n, Body body) {
  Index i = 0;
  for (; i + width<T> <= n; i += width<T>) body(i, AllLanes<T>{});
  if (i < n) body(i, FirstLanes<T>(n - i));
}

}  // namespace lsfast::simd

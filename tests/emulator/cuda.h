// What the CUDA C++ from cupyx.jit needs in order to compile for the host.
#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#define STD std
#define __device__ static inline
#define __global__

// These are in runtime.cpp. The first four are constant within a fiber.
extern "C" {
__attribute__((const)) unsigned current_lane(), lane_count(), current_block(), block_count();
void wait_at_barrier(int line);
void access_atomically(void* address, int size);
}

struct Dim { unsigned x; };
#define threadIdx (Dim{current_lane()})
#define blockDim (Dim{lane_count()})
#define blockIdx (Dim{current_block()})
#define gridDim (Dim{block_count()})
#define __syncthreads() wait_at_barrier(__LINE__)

// As cupy/carray.cuh has it for contiguous arrays.
template <class T, int Axes, bool IsContiguous, bool IsSmall, int CoreAxes = 0> struct CArray {
  static_assert(Axes == 1 && IsContiguous);
  T* data;
  T& operator[](ptrdiff_t index) const { return data[index]; }
};

// Their accesses are not instrumented, so no other lane gets a turn between the read and the write.
#define UNINTERRUPTED __attribute__((no_sanitize("thread", "undefined"), noinline)) static
#define ATOMICS(T)                                  \
  UNINTERRUPTED T atomicAdd(T* entry, T amount) {   \
    access_atomically(entry, sizeof(T));            \
    T before = *entry;                              \
    *entry = before + amount;                       \
    return before;                                  \
  }                                                 \
  UNINTERRUPTED T atomicMin(T* entry, T value) {    \
    access_atomically(entry, sizeof(T));            \
    T before = *entry;                              \
    if (value < before) *entry = value;             \
    return before;                                  \
  }
ATOMICS(int)
ATOMICS(unsigned)
ATOMICS(unsigned long long)

__device__ int __popcll(unsigned long long word) { return __builtin_popcountll(word); }
__device__ double __dmul_rn(double first, double second) { return first * second; }
__device__ unsigned long long __brevll(unsigned long long word) {
    unsigned long long reversed = 0;
    for (int bit = 0; bit < 64; bit++) reversed |= (word >> bit & 1) << (63 - bit);
    return reversed;
}
__device__ int __clzll(long long word) { return word ? __builtin_clzll(word) : 64; }

// Mixed types do not compile, on purpose.
template <class T> __device__ T min(T a, T b) { return a < b ? a : b; }
template <class T> __device__ T max(T a, T b) { return a > b ? a : b; }

template <class T> __device__ T _floor_divide(T dividend, T divisor) {
  if (divisor == 0) return 0;
  T quotient = dividend / divisor;
  if constexpr (std::is_signed_v<T>) quotient -= ((dividend < 0) != (divisor < 0)) && quotient * divisor != dividend;
  return quotient;
}

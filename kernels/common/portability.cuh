// What CUDA and HIP spell differently. It includes nothing: NVRTC and hipRTC may have no headers.

#if !defined(__HIP__)
#define WARP_SIZE 32
#elif defined(__AMDGCN_WAVEFRONT_SIZE)
#define WARP_SIZE __AMDGCN_WAVEFRONT_SIZE
#elif defined(__GFX8__) || defined(__GFX9__)  // newer ROCm drops the macro above
#define WARP_SIZE 64
#else
#define WARP_SIZE 32
#endif

#define DEVICE static __device__ __forceinline__

typedef long long int64;

// Shuffles. Every lane of the warp that is still running must take part.
#if defined(__HIP__)
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl(value, lane); }
template <class T> DEVICE T shuffle_xor(T value, int bits) { return __shfl_xor(value, bits); }
template <class T> DEVICE T shuffle_up(T value, int by) { return __shfl_up(value, by); }
#else
template <class T> DEVICE T shuffle(T value, int lane) { return __shfl_sync(~0u, value, lane); }
template <class T> DEVICE T shuffle_xor(T value, int bits) {
  return __shfl_xor_sync(~0u, value, bits);
}
template <class T> DEVICE T shuffle_up(T value, int by) { return __shfl_up_sync(~0u, value, by); }
#endif

// N neighbours, aligned so that copying a Pack of up to 16 bytes is one instruction.
template <class T, int N> struct alignas(sizeof(T) * N) Pack {
  T at[N];
};

// The 16-bit floats are storage only: compute in float, and round to nearest even on the way back.
struct Half {
  unsigned short bits;
};
struct BFloat16 {
  unsigned short bits;
};

[[maybe_unused]] DEVICE float to_float(float value) { return value; }

[[maybe_unused]] DEVICE float to_float(BFloat16 value) { return __uint_as_float((unsigned)value.bits << 16); }

[[maybe_unused]] DEVICE float to_float(Half value) {
#if defined(__CUDA_ARCH__) && !defined(__HIP__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#else
  return (float)__builtin_bit_cast(_Float16, value.bits);
#endif
}

template <class T> __device__ __forceinline__ T from_float(float value) { return value; }

template <> __device__ __forceinline__ Half from_float<Half>(float value) {
  Half narrow;
#if defined(__CUDA_ARCH__) && !defined(__HIP__)
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
#else
  narrow.bits = __builtin_bit_cast(unsigned short, (_Float16)value);
#endif
  return narrow;
}

template <> __device__ __forceinline__ BFloat16 from_float<BFloat16>(float value) {
  BFloat16 narrow;
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(value));
#else
  const unsigned bits = __float_as_uint(value);
  narrow.bits = value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
  return narrow;
}

// The RCCL double's arithmetic.
#pragma once
#include <cmath>
#include <cstdint>
#include <vector>

#include "rocm.h"

using Bytes = std::vector<char>;

// A 16-bit float that rounds after every operation, as a GPU's does.
template <int FRACTION, int BIAS>
struct Small {
  uint16_t bits;
  Small(double value) {
    int exponent = value == 0 ? 1 - BIAS : std::max(ilogb(value), 1 - BIAS);
    long steps = lrint(ldexp(fabs(value), FRACTION - exponent));
    bits = (value < 0) << 15 | (((exponent + BIAS - 1) << FRACTION) + steps);
  }
  operator double() const {
    int exponent = (bits & 0x7fff) >> FRACTION, fraction = bits & ((1 << FRACTION) - 1);
    double size = ldexp(fraction + (exponent ? 1 << FRACTION : 0), std::max(exponent, 1) - BIAS - FRACTION);
    return bits >> 15 ? -size : size;
  }
};

template <class T>
struct Arithmetic {
  static void scale(Bytes& share, const void* factor) {
    T* values = reinterpret_cast<T*>(share.data());
    for (size_t i = 0; i < share.size() / sizeof(T); i++) values[i] = T(values[i] * *static_cast<const T*>(factor));
  }

  static void fold(std::vector<Bytes>& shares, void* output, ncclRedOp_t op) {
    const bool scales_first = op == ncclAvg && !std::is_integral_v<T>;
    for (size_t i = 0; i < shares[0].size() / sizeof(T); i++) {
      auto share = [&](size_t rank) {
        T value = reinterpret_cast<T*>(shares[rank].data())[i];
        return scales_first ? T(value * T(1.0 / shares.size())) : value;
      };
      T total = share(0);
      for (size_t rank = 1; rank < shares.size(); rank++) {
        T next = share(rank);
        if (op == ncclMax || op == ncclMin) total = (next > total) == (op == ncclMax) ? next : total;
        else total = op == ncclProd ? T(total * next) : T(total + next);
      }
      static_cast<T*>(output)[i] = op == ncclAvg && !scales_first ? T(total / T(shares.size())) : total;
    }
  }
};

template <class Action>
void with_arithmetic(ncclDataType_t type, Action action) {
  switch (type) {
    case ncclInt8: return action(Arithmetic<int8_t>());
    case ncclUint8: return action(Arithmetic<uint8_t>());
    case ncclInt32: return action(Arithmetic<int32_t>());
    case ncclUint32: return action(Arithmetic<uint32_t>());
    case ncclInt64: return action(Arithmetic<int64_t>());
    case ncclUint64: return action(Arithmetic<uint64_t>());
    case ncclFloat16: return action(Arithmetic<Small<10, 15>>());
    case ncclFloat32: return action(Arithmetic<float>());
    case ncclFloat64: return action(Arithmetic<double>());
    default: return action(Arithmetic<Small<7, 127>>());
  }
}

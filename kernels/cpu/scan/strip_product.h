// A product of one row in a skewed scan, computed one strip of its gates at a time; see skewing.h.
#pragma once

#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/scan/addresses.h"
#include "kernels/simd/matmul.h"
#include "kernels/simd/skewed_product.h"

namespace treadle {

// Where a pass has come to.
struct Turn {
  std::byte* const* bases;
  std::byte* const* next_bases;  // null in the last pass
  Interval strip;
  bool first_pass;
  bool backwards;
  bool shared;  // whether other strips of the pass may be running
};

// Its scratch holds a head, the sums that wait for the next pass, and then any weights that it has
// packed.
class StripProduct {
 public:
  StripProduct(const work::Matmul& product, int64_t units, bool is_recurrent);

  // Returns the bytes of its scratch.
  int64_t prepare(InnerPreparation& preparation);

  // Once in each run, before the first turn.
  void begin(std::byte* const* bases, const ScanAddresses::Operands& operands,
             float* scratch) const;

  void run(const Turn& turn, const ScanAddresses::Operands& operands, float* scratch) const;

 private:
  // Weights as [strip][gate][depth][the strip's units, up to a whole vector].
  struct Layout {
    int64_t floats() const { return gates * depth * round_up(units, microkernels.lanes); }
    int64_t strip_at(int64_t unit) const { return gates * depth * unit; }

    template <class Visit>
    void for_each_block(const Visit& visit) const;
    void pack(const float* weights, float* packed) const;
    void rearrange(float* weights) const;  // packs them in place, if all strips are whole
    void unpack(const float* packed, float* weights) const;

    int64_t depth;
    int64_t gates;
    int64_t units;
    simd::SkewedMicrokernels microkernels;
    decltype(simd::MatmulMicrokernels::copy) copy;
  };

  // Its first float is 1 if the first pass has no terms but zeros.
  static constexpr int64_t kHead = 16;

  enum class Finite : uint8_t { kUnknown, kNo, kYes };

  bool has_finite_weights() const;

  // With the head.
  int64_t partial_floats() const {
    return kHead + layout_.gates * round_up(layout_.units, layout_.microkernels.columns);
  }

  Layout layout_;
  Epilogue epilogue_;
  bool is_recurrent_;
  const float* packed_ = nullptr;
  mutable Finite finite_ = Finite::kUnknown;  // atomic. Few chunks ever have to know.
};

}  // namespace treadle

#pragma once

#include <vector>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/work/work.h"

namespace treadle {

// Where the operands of a cell lie in each pass of its scan: at an offset from one of a few bases,
// and only those move. Two neighbouring passes share no temporary and no output.
class ScanAddresses {
 public:
  struct Address {
    size_t base;
    int64_t offset;
  };

  // A step's outputs, and then its inputs.
  struct Operands {
    void fill(std::byte* const* bases, void** operands) const {
      for (const auto [base, offset] : addresses) *operands++ = bases[base] + offset;
    }

    template <class T = std::byte>
    T* at(std::byte* const* bases, size_t operand) const {
      return reinterpret_cast<T*>(bases[addresses[operand].base] + addresses[operand].offset);
    }

    std::vector<Address> addresses;
    size_t outputs;
    std::vector<int> invariants;  // for each input, that of the scan if it never moves, or -1
  };

  // Unless `overlaps`, a pass begins only when the one before has ended, and takes its temporaries.
  ScanAddresses(const work::Scan& scan, bool overlaps);

  Operands operands_of(const work::ScanStep& step) const;

  // One for each input, one for each output, and one for the temporaries.
  size_t bases() const { return inputs_.size() + outputs_.size() + 1; }

  // What it takes at the start of the step's scratch.
  int64_t scratch_bytes() const { return scratch_bytes_; }

  void find_bases(const KernelContext& context, int64_t pass, std::byte** bases) const;

 private:
  static constexpr int64_t kStacked = -1;

  struct Output {
    int64_t stride;
    int64_t spare;  // in the scratch
  };

  Address address_of(const work::ScanStep::Operand& operand) const;

  int64_t passes_;
  std::vector<work::Scan::Input> inputs_;
  std::vector<Output> outputs_;
  int64_t odd_temporaries_;
  int64_t scratch_bytes_;
};

}  // namespace treadle

#include "kernels/cpu/scan/addresses.h"

namespace treadle {

using Space = work::ScanStep::Operand::Space;

ScanAddresses::ScanAddresses(const work::Scan& scan, bool overlaps)
    : passes_(scan.passes),
      inputs_(scan.inputs),
      odd_temporaries_(overlaps ? scan.temporary_bytes : 0),
      scratch_bytes_(odd_temporaries_ + scan.temporary_bytes) {
  for (const auto& [item, stacked] : scan.outputs) {
    const auto bytes = static_cast<int64_t>(item.bytes());
    outputs_.push_back({stacked ? bytes : 0, stacked ? kStacked : scratch_bytes_});
    if (!stacked) scratch_bytes_ += round_up(bytes, Buffer::kAlignment);
  }
}

ScanAddresses::Address ScanAddresses::address_of(const work::ScanStep::Operand& operand) const {
  const size_t first = operand.space == Space::kInput    ? 0
                       : operand.space == Space::kOutput ? inputs_.size()
                                                         : bases() - 1;
  return {first + operand.index, operand.offset};
}

ScanAddresses::Operands ScanAddresses::operands_of(const work::ScanStep& step) const {
  Operands operands{.outputs = step.outputs.size()};
  operands.addresses.reserve(step.outputs.size() + step.inputs.size());
  operands.invariants.reserve(step.inputs.size());
  for (const auto& output : step.outputs) operands.addresses.push_back(address_of(output));
  for (const auto& input : step.inputs) {
    operands.addresses.push_back(address_of(input));
    const bool stays = input.space == Space::kInput && inputs_[input.index].stride == 0 &&
                       inputs_[input.index].carried < 0;
    operands.invariants.push_back(stays ? input.index : -1);
  }
  return operands;
}

void ScanAddresses::find_bases(const KernelContext& context, int64_t pass,
                               std::byte** bases) const {
  // A state goes back and forth between its output and a spare, and ends in the output.
  const auto output = [&](int index, int64_t of_pass) {
    const auto [stride, spare] = outputs_[index];
    const bool in_spare = spare != kStacked && (passes_ - of_pass) % 2 == 0;
    return in_spare ? context.scratch() + spare : context.output(index) + of_pass * stride;
  };
  for (int i = 0; const auto [stride, carried] : inputs_) {
    *bases++ = carried >= 0 && pass > 0
                   ? output(carried, pass - 1)
                   : static_cast<std::byte*>(context.inputs[i]) + pass * stride;
    ++i;
  }
  for (int i = 0; i < std::ssize(outputs_); ++i) *bases++ = output(i, pass);
  *bases = context.scratch() + pass % 2 * odd_temporaries_;
}

}  // namespace treadle

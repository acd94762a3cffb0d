#include "kernels/cpu/scan/strip_product.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "graph/ir/weight_cache.h"
#include "kernels/cpu/base/finite.h"
#include "kernels/cpu/base/permute_blocks.h"

namespace treadle {
namespace {

// Among the operands, the inputs follow the one output.
constexpr int kOutput = 0;
constexpr int kInputs = 1;
constexpr int kRow = 0;
constexpr int kWeights = 1;

}  // namespace

// Calls visit(offset in the plain weights, offset in the packed, columns, packed row's length).
template <class Visit>
void StripProduct::Layout::for_each_block(const Visit& visit) const {
  for (int64_t unit = 0; unit < units; unit += microkernels.columns) {
    const int64_t columns = std::min(microkernels.columns, units - unit);
    const int64_t width = round_up(columns, microkernels.lanes);
    for (int64_t gate = 0; gate < gates; ++gate) {
      visit(gate * units + unit, strip_at(unit) + gate * depth * width, columns, width);
    }
  }
}

void StripProduct::Layout::pack(const float* weights, float* packed) const {
  for_each_block([&](int64_t plain, int64_t block, int64_t columns, int64_t width) {
    if (columns < width) std::fill_n(packed + block, depth * width, 0);
    copy({weights + plain, gates * units, 1}, depth, columns, packed + block, width);
  });
}

// Each row of a strip's gate moves as a whole.
void StripProduct::Layout::rearrange(float* weights) const {
  const int64_t columns = microkernels.columns;
  const int64_t strips = units / columns;
  std::vector<int32_t> sources;
  sources.reserve(strips * gates * depth);
  for_each_block([&](int64_t plain, int64_t /*block*/, int64_t /*columns*/, int64_t /*width*/) {
    const int64_t first = plain / columns;
    for (int64_t k = 0; k < depth; ++k) {
      sources.push_back(static_cast<int32_t>(first + k * gates * strips));
    }
  });
  permute_blocks(weights, columns * sizeof(float), sources);
}

void StripProduct::Layout::unpack(const float* packed, float* weights) const {
  for_each_block([&](int64_t plain, int64_t block, int64_t columns, int64_t width) {
    copy({packed + block, width, 1}, depth, columns, weights + plain, gates * units);
  });
}

StripProduct::StripProduct(const work::Matmul& product, int64_t units, bool is_recurrent)
    : layout_{product.k, product.n / units, units, simd::skewed_microkernels(),
              simd::matmul_microkernels(DType::kFloat32).copy},
      epilogue_(product.epilogue),
      is_recurrent_(is_recurrent) {}

int64_t StripProduct::prepare(InnerPreparation& preparation) {
  const size_t bytes = layout_.floats() * sizeof(float);
  Packing::Unpack unpack;
  if (bytes >= WeightCache::kLeastEvictedBytes) {
    unpack = [layout = layout_](const void* packed, void* weights) {
      layout.unpack(static_cast<const float*>(packed), static_cast<float*>(weights));
    };
  }
  const std::string format = fmt::format("strips {} {} {} {}", layout_.microkernels.lanes,
                                         layout_.depth, layout_.gates, layout_.units);
  const auto pack = [&](const void* weights, void* packed, const KernelContext&) {
    layout_.pack(static_cast<const float*>(weights), static_cast<float*>(packed));
  };
  Packing packing{format, bytes, pack, std::move(unpack)};
  if (packing.unpack && layout_.units % layout_.microkernels.columns == 0) {
    packing.rearrange = [this](void* weights) { layout_.rearrange(static_cast<float*>(weights)); };
  }
  packed_ = static_cast<const float*>(preparation.pack(kWeights, packing));
  return (partial_floats() + (packed_ != nullptr ? 0 : layout_.floats())) * int64_t{sizeof(float)};
}

bool StripProduct::has_finite_weights() const {
  const std::atomic_ref finite(finite_);
  if (packed_ != nullptr && finite == Finite::kUnknown) {
    finite = all_finite(packed_, layout_.floats()) ? Finite::kYes : Finite::kNo;
  }
  return finite == Finite::kYes;
}

void StripProduct::begin(std::byte* const* bases, const ScanAddresses::Operands& operands,
                         float* scratch) const {
  const auto starts_at_zero = [&] {
    const auto* const row = operands.at<float>(bases, kInputs + kRow);
    return std::all_of(row, row + layout_.depth, [](float value) { return value == 0; });
  };
  scratch[0] = is_recurrent_ && starts_at_zero() && has_finite_weights() ? 1 : 0;
  if (packed_ != nullptr) return;
  layout_.pack(operands.at<float>(bases, kInputs + kWeights), scratch + partial_floats());
}

void StripProduct::run(const Turn& turn, const ScanAddresses::Operands& operands,
                       float* scratch) const {
  std::array<void*, kInputs + 2 + Epilogue::kMaxPostOps> table;
  operands.fill(turn.bases, table.data());
  const float* weights = packed_ != nullptr ? packed_ : scratch + partial_floats();
  const auto [begin, end] = turn.strip;
  simd::SkewedStrip strip{.row = operands.at<float>(turn.bases, kInputs + kRow),
                          .once = {0, layout_.depth},
                          .weights = weights + layout_.strip_at(begin),
                          .depth = layout_.depth,
                          .columns = end - begin,
                          .gates = layout_.gates,
                          .partial = scratch + kHead + layout_.gates * begin,
                          .output = operands.at<float>(turn.bases, kOutput),
                          .column = begin,
                          .gate_stride = layout_.units,
                          .epilogue = &epilogue_,
                          .inputs = &table[kInputs]};
  if (is_recurrent_) {
    strip.twice = {0, begin};
    strip.once = turn.strip;
    strip.earlier = {end, layout_.depth};
    if (turn.backwards) std::swap(strip.twice, strip.earlier);
    strip.resumes = !turn.shared && !turn.first_pass;
    if (!turn.shared && turn.next_bases != nullptr) {
      strip.next_row = operands.at<float>(turn.next_bases, kInputs + kRow);
    }
    if (turn.first_pass && scratch[0] == 1) {
      strip.earlier = strip.once = {};
      if (strip.next_row == nullptr) strip.twice = {};
    }
  }
  layout_.microkernels.multiply(strip);
}

}  // namespace treadle

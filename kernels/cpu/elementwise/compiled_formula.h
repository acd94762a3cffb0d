// A formula, compiled to the calls that compute one tile.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/cpu/base/kernel_context.h"
#include "kernels/cpu/elementwise/loops.h"
#include "kernels/cpu/elementwise/tile_grid.h"
#include "kernels/simd/chain.h"
#include "kernels/simd/gate.h"

namespace treadle {

class CompiledFormula {
 public:
  // Where a tile of something lies: in an input, the output, or a register in a worker's scratch.
  using Location = uint8_t;
  static constexpr Location kOutput = Formula::kMaxInputs;
  static constexpr Location kFirstRegister = kOutput + 1;
  // An input takes a register for each run of axes that it is broadcast along.
  static constexpr int kMaxRegisters =
      Formula::kMaxInputs * Shape::kMaxRank / 2 + Formula::kMaxInstructions;
  using Addresses = std::array<void*, kFirstRegister + kMaxRegisters>;

  CompiledFormula(const Formula& formula, const TileGrid& grid);

  // Rough nanoseconds for this many elements, with the operands in cache.
  double cost(int64_t elements) const {
    return element_cost_ * static_cast<double>(elements) +
           5 * static_cast<double>(calls_.size() + spreads_.size());
  }

  void bind_registers(Worker& worker, Addresses& addresses) const {
    std::byte* scratch = worker.scratch(num_registers_ * register_bytes_);
    for (size_t i = 0; i < num_registers_; ++i) {
      addresses[kFirstRegister + i] = scratch + i * register_bytes_;
    }
  }

  // `moved` has a bit for each input whose part is not that of the tile before.
  void run(const Addresses& at, size_t rows, size_t count, uint32_t moved) const {
    is_one_chain_ ? chain_(links_, at.data(), 1, count) : run_calls(at, rows, count, moved);
  }

 private:
  class Compiler;

  void run_calls(const Addresses& at, size_t rows, size_t count, uint32_t moved) const {
    for (const Spread& spread : spreads_) {
      if ((moved >> spread.input & 1) == 0) continue;
      const size_t blocks = spread.blocks * (spread.blocks_per_row ? rows : 1);
      spread.repeat(at[spread.to], at[spread.from], blocks, spread.bytes, spread.times);
    }
    const simd::Link* links = links_.data();
    const GateCall* gate = gates_.data();
    for (const Call& call : calls_) {
      const auto& [loop, out, operands, num_links, by_rows] = call;
      if (by_rows) {
        run_by_rows(at, call, gate, links, count / width_);
      } else if (loop != nullptr) {
        loop(at[out], at[operands[0]], at[operands[1]], at[operands[2]], count);
      } else if (num_links == 0) {
        gate->loop(static_cast<float*>(at[out]), gate->operands(at, operands), count);
      } else {
        chain_({links, num_links}, at.data(), 1, count);
      }
      gate += loop == nullptr && num_links == 0 ? 1 : 0;
      links += num_links;
    }
  }

  // Repeats an input's part of a tile along one axis. It is skipped while that part stays the same,
  // so a vector of channels is spread once per piece.
  struct Spread {
    simd::Repeat repeat;
    Location input, from, to;
    bool blocks_per_row;  // else `blocks` is for the whole tile
    uint32_t blocks, bytes, times;
  };

  struct GateCall {
    simd::GateOperands operands(const Addresses& at, const std::array<Location, 3>& tiles) const {
      const auto tile = [&](int i) { return static_cast<const float*>(at[tiles[i]]); };
      simd::GateOperands found{tile(0), {tile(1), y_period}, {tile(2), addend_period}};
      const auto read = [&](int input, float& to) {
        if (input >= 0) to = *static_cast<const float*>(at[input]);
      };
      read(x_scale, found.x_scale);
      read(y_scale, found.y_scale);
      read(offset, found.offset);
      if (negates_x) found.x_scale = -found.x_scale;
      return found;
    }

    simd::GateLoop loop;
    int x_scale, y_scale, offset;
    bool negates_x;
    size_t y_period, addend_period;
  };

  // One instruction's loop; without one, the chain of the next links; without those, the next gate.
  struct Call {
    simd::Loop loop = nullptr;
    Location out = kOutput;
    std::array<Location, 3> operands{kOutput, kOutput, kOutput};
    uint16_t num_links = 0;
    bool by_rows = false;  // as some operand is strided
  };

  void run_by_rows(const Addresses& at, const Call& call, const GateCall* gate,
                   const simd::Link* links, size_t rows) const;

  std::vector<Spread> spreads_;
  std::vector<Call> calls_;
  std::vector<simd::Link> links_;
  std::vector<GateCall> gates_;
  // For the loops and gates that go by rows, those of `out` and the operands, in bytes.
  std::vector<std::array<int64_t, 4>> pitches_;
  simd::Chain chain_ = simd::find_chain();
  bool is_one_chain_ = false;  // with nothing to spread
  size_t width_ = 0;           // of the rows of strided operands, if a tile spans several
  size_t num_registers_ = 0;
  size_t register_bytes_ = 0;
  double element_cost_ = 0;
};

}  // namespace treadle

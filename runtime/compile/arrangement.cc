#include <algorithm>
#include <limits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "runtime/compile/passes.h"
#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

// The searches are quadratic, so they are made only where the bytes at stake are many more.
constexpr size_t kLeastBytes = 512 << 10;
constexpr size_t kBytesPerPair = 16;

// Centring may add a quarter to an arena, but no more than this.
constexpr size_t kMostAddedBytes = 2 << 20;

// A buffer, and those that take its bytes in place.
struct Block {
  size_t bytes;
  StepId first;
  StepId last;
  std::vector<Place*> places;

  bool meets(const Block& other) const { return first <= other.last && other.first <= last; }
};

struct Layout {
  std::vector<size_t> offsets;  // of the blocks
  size_t bytes = 0;
};

// Largest first.
std::vector<Block> list_blocks(Program& program) {
  std::vector<Block> blocks;
  std::unordered_map<size_t, size_t> latest;  // the block at each offset
  const auto add = [&](Place& place, size_t bytes, StepId first, StepId last) {
    if (place.kind != Place::Kind::kArena || bytes == 0) return;
    const auto [known, is_new] = latest.try_emplace(place.offset);
    if (is_new || blocks[known->second].last < first) {
      known->second = blocks.size();
      blocks.push_back({with_redzones(bytes), first});
    }
    blocks[known->second].last = last;
    blocks[known->second].places.push_back(&place);
  };
  std::vector<bool> is_listed(program.storages.size());  // a host is, with its first part
  program.for_each_step([&](StepId id, Program::Step& step) {
    for (const ValueId output : step.outputs) {
      const StorageId host = program.host_of(output);
      if (is_listed[host]) continue;
      is_listed[host] = true;
      Program::Storage& storage = program.storages[host];
      const StepId read = storage.readers.empty() ? id : storage.readers.back();
      add(storage.place, storage.bytes, id,
          storage.kept ? std::numeric_limits<StepId>::max() : read);
    }
    add(step.scratch, step.scratch_bytes, id, id);
  });
  std::ranges::sort(blocks, [](const Block& a, const Block& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.first < b.first;
  });
  return blocks;
}

// Each block takes the lowest offset that is free while it lives.
Layout pack(const std::vector<Block>& blocks) {
  Layout layout;
  std::vector<size_t> placed;  // by offset
  const auto offset_of = [&](size_t index) { return layout.offsets[index]; };
  for (const Block& block : blocks) {
    size_t offset = 0;
    for (const size_t other : placed) {
      if (!block.meets(blocks[other])) continue;
      if (offset + block.bytes <= offset_of(other)) break;
      offset = std::max(offset, offset_of(other) + blocks[other].bytes);
    }
    placed.insert(std::ranges::upper_bound(placed, offset, {}, offset_of), layout.offsets.size());
    layout.offsets.push_back(offset);
    layout.bytes = std::max(layout.bytes, offset + block.bytes);
  }
  return layout;
}

// Blocks that take turns in a slot have the same middle. So the first half of the threads only
// write where they have written before, and likewise the second. Taking a cache line from a core
// under another last-level cache costs more than most steps spend on filling it.
Layout centre(const std::vector<Block>& blocks) {
  using Slot = std::vector<size_t>;
  Layout layout;
  std::vector<Slot> slots;
  for (const Block& block : blocks) {
    const auto meets = [&](size_t other) { return block.meets(blocks[other]); };
    const auto is_free = [&](const Slot& slot) { return std::ranges::none_of(slot, meets); };
    const size_t index = layout.offsets.size();
    if (const auto slot = std::ranges::find_if(slots, is_free); slot != slots.end()) {
      const size_t margin = (blocks[slot->front()].bytes - block.bytes) / 2;
      layout.offsets.push_back(layout.offsets[slot->front()] + margin -
                               margin % Buffer::kAlignment);
      slot->push_back(index);
    } else {
      layout.offsets.push_back(std::exchange(layout.bytes, layout.bytes + block.bytes));
      slots.push_back({index});
    }
  }
  return layout;
}

}  // namespace

size_t arrange_arena(Program& program, size_t arena_bytes) {
  if (program.parallel || arena_bytes < kLeastBytes || arena_bytes > SIZE_MAX / 8) {
    return arena_bytes;
  }
  const std::vector<Block> blocks = list_blocks(program);
  if (blocks.size() * blocks.size() > arena_bytes / kBytesPerPair) return arena_bytes;
  const auto adopt = [&](const Layout& layout) {
    for (size_t i = 0; i < blocks.size(); ++i) {
      for (Place* place : blocks[i].places) place->offset = layout.offsets[i] + kRedzoneBytes;
    }
    return layout.bytes;
  };
  const Layout packed = pack(blocks);
  const size_t least = std::min(packed.bytes, arena_bytes);
  const auto is_shared = [](const Program::Step& step) { return step.threads > 1; };
  if (!program.spares_memory && std::ranges::any_of(program.steps, is_shared)) {
    const Layout centred = centre(blocks);
    if (centred.bytes <= least + std::min(least / 4, kMostAddedBytes)) return adopt(centred);
  }
  return packed.bytes < arena_bytes ? adopt(packed) : arena_bytes;
}

}  // namespace treadle

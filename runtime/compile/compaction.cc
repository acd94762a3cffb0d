#include <algorithm>
#include <limits>
#include <unordered_map>
#include <vector>

#include "runtime/compile/passes.h"
#include "runtime/plan/redzones.h"

namespace treadle {
namespace {

// The search is quadratic, so it is made only where the bytes at stake are many more.
constexpr size_t kLeastBytes = 1 << 20;
constexpr size_t kBytesPerPair = 256;

// A buffer, and those that take its bytes in place.
struct Block {
  size_t bytes;
  StepId first;
  StepId last;
  std::vector<Place*> places;
  size_t offset = 0;
};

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
  program.for_each_step([&](StepId id, Program::Step& step) {
    for (const ValueId output : step.outputs) {
      Program::Storage& storage = program.storage_of(output);
      const StepId read = storage.readers.empty() ? id : storage.readers.back();
      add(storage.place, storage.bytes, id,
          storage.kept ? std::numeric_limits<StepId>::max() : read);
    }
    add(step.scratch, step.scratch_bytes, id, id);
  });
  return blocks;
}

}  // namespace

size_t compact_arena(Program& program, size_t arena_bytes) {
  if (program.parallel || arena_bytes < kLeastBytes || arena_bytes > SIZE_MAX / 8) {
    return arena_bytes;
  }
  std::vector<Block> blocks = list_blocks(program);
  if (blocks.size() * blocks.size() > arena_bytes / kBytesPerPair) return arena_bytes;
  std::ranges::sort(blocks, [](const Block& a, const Block& b) {
    return a.bytes != b.bytes ? a.bytes > b.bytes : a.first < b.first;
  });

  std::vector<const Block*> placed;  // by offset
  size_t size = 0;
  for (Block& block : blocks) {
    for (const Block* other : placed) {
      if (other->last < block.first || block.last < other->first) continue;
      if (block.offset + block.bytes <= other->offset) break;
      block.offset = std::max(block.offset, other->offset + other->bytes);
    }
    size = std::max(size, block.offset + block.bytes);
    if (size >= arena_bytes) return arena_bytes;
    placed.insert(std::ranges::upper_bound(placed, block.offset, {}, &Block::offset), &block);
  }
  for (const Block& block : blocks) {
    for (Place* place : block.places) place->offset = block.offset + kRedzoneBytes;
  }
  return size;
}

}  // namespace treadle

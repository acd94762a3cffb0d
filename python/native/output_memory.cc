#include "python/native/output_memory.h"

#include <numpy/ndarraytypes.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <unordered_map>

#include "treadle/tensor.h"

namespace treadle::python {
namespace {

constexpr const char* kCapsuleName = "mem_handler";  // NumPy's

class Blocks {
 public:
  explicit Blocks(const Session& session) : session_(session) {}

  // Null if there is no memory.
  void* take(size_t bytes) noexcept {
    try {
      const Shape shape{static_cast<int64_t>(bytes)};
      Tensor block = session_ ? session_->allocate(DType::kUInt8, shape)
                              : Tensor::uninitialized(DType::kUInt8, shape);
      return lent_.emplace(block.data(), block).first->first;
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void give_back(void* data) noexcept { lent_.erase(data); }

  void* resize(void* data, size_t bytes) noexcept {
    void* moved = take(bytes);
    if (moved == nullptr || data == nullptr) return moved;
    std::memcpy(moved, data, std::min(bytes, lent_.find(data)->second.bytes()));
    lent_.erase(data);
    return moved;
  }

  // Arrays must not keep it alive.
  void leave_session() noexcept { session_.reset(); }

  PyDataMem_Handler handler{
      .name = "treadle",
      .version = 1,
      .allocator = {
          .ctx = this,
          .malloc = [](void* self, size_t bytes) { return of(self).take(bytes); },
          .calloc =
              [](void* self, size_t count, size_t size) {
                void* data = of(self).take(count * size);
                return data != nullptr ? std::memset(data, 0, count * size) : nullptr;
              },
          .realloc = [](void* self, void* data,
                        size_t bytes) { return of(self).resize(data, bytes); },
          .free = [](void* self, void* data, size_t /*bytes*/) { of(self).give_back(data); }}};

 private:
  static Blocks& of(void* self) { return *static_cast<Blocks*>(self); }

  std::optional<Session> session_;
  std::unordered_map<void*, Tensor> lent_;
};

Blocks* blocks_in(void* handler) {
  return static_cast<Blocks*>(static_cast<PyDataMem_Handler*>(handler)->allocator.ctx);
}

}  // namespace

OutputMemory::OutputMemory(const Session& session) {
  auto blocks = std::make_unique<Blocks>(session);
  handler_ = nb::capsule(&blocks.release()->handler, kCapsuleName,
                         [](void* handler) noexcept { delete blocks_in(handler); });
}

OutputMemory::~OutputMemory() {
  if (handler_) blocks_in(PyCapsule_GetPointer(handler_.ptr(), kCapsuleName))->leave_session();
}

}  // namespace treadle::python

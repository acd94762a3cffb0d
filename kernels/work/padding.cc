#include "kernels/work/padding.h"

#include <algorithm>

namespace treadle {
namespace {

class Reframe final : public FramingKernel {
 public:
  Reframe(std::unique_ptr<Kernel> copies, const Framing& framing, Way way)
      : copies_(std::move(copies)), framing_(framing), way_(way) {}

  KernelTraits traits() const override { return copies_->traits(); }
  std::shared_ptr<const Work> work() const override { return copies_->work(); }
  void run(const KernelContext& context) const override { copies_->run(context); }
  Way way() const override { return way_; }
  const Framing& framing() const override { return framing_; }

 private:
  std::unique_ptr<Kernel> copies_;
  Framing framing_;
  Way way_;
};

}  // namespace

std::optional<Framing> Framing::of(const Shape& plain, const Shape& framed,
                                   std::span<const int64_t> blocks,
                                   std::span<const int64_t> before) {
  const int spatial = plain.rank() - 2;
  if (spatial < 1 || spatial > kWindowAxes || plain.elements() == 0 ||
      plain.back() != framed.back()) {
    return std::nullopt;
  }
  Framing framing{plain[0], framed[0], plain.back()};
  int64_t images = 1;
  for (int i = 0; i < spatial; ++i) {
    framing.axes[i] = {plain[i + 1], framed[i + 1], i < std::ssize(blocks) ? blocks[i] : 1,
                       i < std::ssize(before) ? before[i] : 0};
    images *= framing.axes[i].block;
  }
  if (framed[0] != plain[0] * images) return std::nullopt;
  for (auto* axis = framing.axes.begin(); axis != framing.axes.end(); ++axis) {
    if (axis->framed == 1 && axis->block == 1) std::rotate(framing.axes.begin(), axis, axis + 1);
  }
  return framing;
}

Value reframe(Lowering& op, std::initializer_list<Value> inputs, const Shape& shape,
              std::span<const Copy> copies, const std::optional<Framing>& framing,
              FramingKernel::Way way) {
  const DType dtype = inputs.begin()->dtype();
  std::unique_ptr<Kernel> kernel = make_assembly_kernel(dtype, copies);
  if (framing) kernel = std::make_unique<Reframe>(std::move(kernel), *framing, way);
  return op.emit(std::move(kernel), inputs, {dtype, shape});
}

}  // namespace treadle

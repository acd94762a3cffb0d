// Runs the stages of a pipeline one band after another. Each call is an ordinary kernel, made for
// the size of its run of rows. What passes between stages stays in the worker's scratch.
#include <algorithm>
#include <array>
#include <cstring>

#include "graph/base/fail.h"
#include "kernels/cpu/backend.h"
#include "kernels/cpu/base/inner_preparation.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/conv/joined.h"
#include "kernels/cpu/pipeline/schedule.h"

namespace treadle {
namespace {

using work::PipelineStage;

class PipelineKernel final : public Kernel {
 public:
  PipelineKernel(const work::Pipeline& pipeline, const KernelOptions& options);

  KernelTraits traits() const override {
    constexpr size_t kPerKernel = 768;
    size_t bytes = calls_.size() * sizeof(Call) + addresses_.size() * sizeof(Address);
    for (const Variant& variant : variants_) {
      bytes += kPerKernel + variant.kernel->traits().table_bytes;
    }
    return {.cost = cost_, .table_bytes = bytes};
  }

  void prepare(Preparation& preparation) override {
    for (const Variant& variant : variants_) {
      InnerPreparation own(preparation, variant.whole_inputs);
      variant.kernel->prepare(own);
      // Another variant, or another stage, may give up what this one reads as it is.
      for (int i = 0; i < std::ssize(variant.inputs); ++i) {
        if (variant.inputs[i] >= 0 && !own.gives_up(i)) preparation.pin(variant.inputs[i]);
      }
      kernel_scratch_ = std::max(kernel_scratch_, own.scratch_bytes);
    }
  }

  void run(const KernelContext& context) const override {
    const auto run_band = [&](int64_t index, Worker& worker) {
      const bool continues = worker.has_kept(index - 1) && index > 0;
      worker.keep(index);
      std::byte* const scratch = worker.scratch(buffer_bytes_ + kernel_scratch_);
      const Band& band = bands_[index];
      for (int64_t i = band.moves.begin; continues && i < band.moves.end; ++i) {
        std::memmove(scratch + moves_[i].to, scratch + moves_[i].from, moves_[i].bytes);
      }
      std::array<void*, 1 + PipelineStage::kMaxInputs> operands;
      const KernelContext inner{operands.data() + 1, operands.data(), scratch + buffer_bytes_,
                                &worker.inner()};
      const Interval calls = continues ? band.continuing : band.starting;
      for (const Call& call : std::span(calls_).subspan(calls.begin, calls.size())) {
        for (int i = 0; i < call.operands; ++i) {
          const auto [space, index, offset] = addresses_[call.first_address + i];
          operands[i] =
              offset + (space == Address::kScratch ? scratch
                        : space == Address::kInput ? static_cast<std::byte*>(context.inputs[index])
                                                   : context.output(index));
        }
        call.kernel->run(inner);
      }
    };
    context.run_pieces(std::ssize(bands_), run_band, repeated_cost_ / std::max(cost_, 1.0));
  }

 private:
  class Compiler;

  struct Address {
    enum Space : uint8_t { kInput, kOutput, kScratch };
    Space space;
    int index;
    int64_t offset;
  };

  // A stage's kernel for the runs that have this many rows, and read as much in the same way.
  struct Variant {
    std::array<int64_t, 4> key;
    KernelPtr kernel;
    SmallVector<int> inputs;        // for each, the step's input, or -1
    SmallVector<int> whole_inputs;  // the same if every run reads all of it
  };

  struct Call {
    const Kernel* kernel;
    size_t first_address;  // of the output, and then the inputs
    int operands;
  };

  // Brings the rows that the last band has left to the front of their buffer.
  struct Move {
    int64_t to, from, bytes;
  };

  struct Band {
    Interval starting;    // the calls of a thread that has not done the band before
    Interval continuing;  // and of one that has
    Interval moves;
  };

  std::vector<Variant> variants_;
  std::vector<Address> addresses_;
  std::vector<Call> calls_;
  std::vector<Move> moves_;
  std::vector<Band> bands_;
  size_t buffer_bytes_ = 0;
  size_t kernel_scratch_ = 0;
  double cost_ = 0;
  double repeated_cost_ = 0;  // if no band followed the one before it
};

class PipelineKernel::Compiler {
 public:
  Compiler(const work::Pipeline& pipeline, const KernelOptions& options, PipelineKernel& kernel)
      : stages_(pipeline.stages), schedule_(pipeline), options_(options), kernel_(kernel) {}

  void compile() {
    place_buffers();
    for (int64_t index = 0; index < schedule_.bands(); ++index) {
      Band band{.continuing = add_calls(index, true), .moves = add_moves(index)};
      band.starting = band.moves.size() > 0 ? add_calls(index, false) : band.continuing;
      kernel_.bands_.push_back(band);
      kernel_.cost_ += cost_of(band.continuing);
      kernel_.repeated_cost_ += cost_of(band.starting) - cost_of(band.continuing);
    }
    // So that a stage's weights are done with before the next are packed.
    std::ranges::sort(kernel_.variants_, {}, &Variant::key);
  }

 private:
  int stages() const { return static_cast<int>(stages_.size()); }

  double cost_of(Interval calls) const {
    double cost = 0;
    for (int64_t i = calls.begin; i < calls.end; ++i) {
      cost += kernel_.calls_[i].kernel->traits().cost;
    }
    return cost;
  }

  int64_t readers_of(int stage) const {
    int64_t readers = 0;
    for (const PipelineStage& later : stages_) {
      readers += std::ranges::count(later.inputs, stage, &PipelineStage::Input::stage);
    }
    return readers;
  }

  // Whether formula `reader` can work in the place of this input, which nothing else reads.
  bool overwrites(int reader, int input) const {
    const auto* formula = std::get_if<Formula>(&stages_[reader].work);
    const int writer = stages_[reader].inputs[input].stage;
    return formula != nullptr && writer >= 0 && stages_[writer].output < 0 &&
           readers_of(writer) == 1 && stages_[writer].bytes == stages_[reader].bytes &&
           formula->inputs[input].shape == formula->shape && formula->layout_of(input).is_dense();
  }

  void place_buffers() {
    buffers_.assign(stages_.size(), kUnplaced);
    overwritten_.assign(stages_.size(), false);
    for (int stage = stages() - 1; stage >= 0; --stage) {
      if (stages_[stage].output >= 0) continue;
      if (!overwritten_[stage]) {
        int64_t rows = 0;
        for (int64_t band = 0; band < schedule_.bands(); ++band) {
          rows = std::max(rows, schedule_.need(stage, band).size());
        }
        buffers_[stage] = static_cast<int64_t>(kernel_.buffer_bytes_);
        kernel_.buffer_bytes_ += round_up(rows * schedule_.row_bytes(stage), Buffer::kAlignment);
      }
      for (int i = 0; i < std::ssize(stages_[stage].inputs); ++i) {
        if (!overwrites(stage, i) || !has_same_needs(stage, stages_[stage].inputs[i].stage)) {
          continue;
        }
        buffers_[stages_[stage].inputs[i].stage] = buffers_[stage];
        overwritten_[stages_[stage].inputs[i].stage] = true;
        break;
      }
    }
  }

  bool has_same_needs(int a, int b) const {
    for (int64_t band = 0; band < schedule_.bands(); ++band) {
      if (bytes_of(a, schedule_.need(a, band)) != bytes_of(b, schedule_.need(b, band))) {
        return false;
      }
    }
    return true;
  }

  Interval bytes_of(int stage, Interval rows) const {
    return {rows.begin * schedule_.row_bytes(stage), rows.end * schedule_.row_bytes(stage)};
  }

  // Where a byte of a stage's output lies during a band.
  Address address_of(int stage, int64_t band, int64_t byte) const {
    if (stages_[stage].output >= 0) return {Address::kOutput, stages_[stage].output, byte};
    return {Address::kScratch, 0,
            buffers_[stage] + byte - bytes_of(stage, schedule_.need(stage, band)).begin};
  }

  Interval add_moves(int64_t band) {
    const int64_t first = std::ssize(kernel_.moves_);
    for (int stage = 0; stage < stages(); ++stage) {
      const Interval kept =
          bytes_of(stage, {schedule_.need(stage, band).begin, schedule_.fresh(stage, band).begin});
      if (kept.size() == 0 || overwritten_[stage]) continue;
      if (stages_[stage].output >= 0) fail("two bands of a pipeline write the same rows");
      kernel_.moves_.push_back(
          {buffers_[stage], address_of(stage, band - 1, kept.begin).offset, kept.size()});
    }
    return {first, std::ssize(kernel_.moves_)};
  }

  Interval add_calls(int64_t band, bool continues) {
    const int64_t first = std::ssize(kernel_.calls_);
    for (int stage = 0; stage < stages(); ++stage) {
      Interval rows = continues ? schedule_.fresh(stage, band) : schedule_.need(stage, band);
      while (rows.size() > 0) {
        const Interval run = schedule_.first_run(stage, rows);
        add_call(stage, band, run);
        rows.begin = run.end;
      }
    }
    return {first, std::ssize(kernel_.calls_)};
  }

  void add_call(int stage, int64_t band, Interval run) {
    const auto& [work, inputs, output, bytes] = stages_[stage];
    kernel_.calls_.push_back(
        {kernel_of(stage, run), kernel_.addresses_.size(), static_cast<int>(inputs.size()) + 1});
    kernel_.addresses_.push_back(address_of(
        stage, band, strided_start(work, run.begin).value_or(bytes_of(stage, run).begin)));
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const int64_t byte = bytes_read(work, run, i).begin;
      kernel_.addresses_.push_back(inputs[i].stage >= 0
                                       ? address_of(inputs[i].stage, band, byte)
                                       : Address{Address::kInput, inputs[i].input, byte});
    }
  }

  const Kernel* kernel_of(int stage, Interval run) {
    const auto& [work, inputs, output, bytes] = stages_[stage];
    const Rows rows = *rows_of(work);
    const std::array key{int64_t{stage}, run.size(), bytes_read(work, run, 0).size(),
                         padding_before(work, run)};
    const auto found = std::ranges::find(kernel_.variants_, key, &Variant::key);
    if (found != kernel_.variants_.end()) return found->kernel.get();

    Variant& variant = kernel_.variants_.emplace_back(Variant{key});
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const bool whole = bytes_read(work, {0, 1}, i) == bytes_read(work, {0, rows.count}, i);
      variant.inputs.push_back(inputs[i].stage < 0 ? inputs[i].input : -1);
      variant.whole_inputs.push_back(whole ? inputs[i].input : -1);
    }
    KernelOptions options = options_;
    options.one_thread = true;
    options.allow_bfloat16 &= inputs.size() > 1 && variant.whole_inputs[1] >= 0;
    variant.kernel = CpuBackend().make_kernel(part_of(work, run), options);
    return variant.kernel.get();
  }

  static constexpr int64_t kUnplaced = -1;

  const std::vector<PipelineStage>& stages_;
  BandSchedule schedule_;
  KernelOptions options_;
  PipelineKernel& kernel_;
  std::vector<int64_t> buffers_;  // in the scratch
  std::vector<bool> overwritten_;
};

PipelineKernel::PipelineKernel(const work::Pipeline& pipeline, const KernelOptions& options) {
  Compiler(pipeline, options, *this).compile();
}

}  // namespace

// A shortcut needs whole tiles of many lines. With few rows, deep products and those with a
// transposed operand would take kernels that have no epilogue.
bool runs_in_bands(const Work& work) {
  constexpr int64_t kLongFilter = 8;
  constexpr int64_t kDeep = 2048;
  if (const auto* matmul = std::get_if<work::Matmul>(&work)) {
    return matmul->k < kDeep && !(matmul->transpose_b && matmul->epilogue.size > 0);
  }
  const auto* conv = std::get_if<work::Convolution>(&work);
  if (conv == nullptr || conv->geometry.groups > 1) return true;
  const Window& window = conv->geometry.window;
  const int64_t taps = std::ranges::max(window, {}, &WindowAxis::taps).taps;
  const int64_t stride = std::ranges::max(window, {}, &WindowAxis::stride).stride;
  return stride > 1 || taps < (conv->geometry.in_channels < 4 ? kLongFilter : 3);
}

KernelPtr kernel_for(const work::Pipeline& work, const KernelOptions& options) {
  if (KernelPtr joined = joined_convolution(work, options)) return joined;
  return std::make_unique<PipelineKernel>(work, options);
}

}  // namespace treadle

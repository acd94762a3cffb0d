// The call holds its tensors in the form that PreparedCall takes, so that a run converts nothing.
#include <algorithm>
#include <cstring>

#include "runtime/api/c/boundary.h"
#include "runtime/api/c/handles.h"
#include "treadle/inspect.h"

using namespace treadle;
using namespace treadle::c;

namespace {

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start_a = reinterpret_cast<uintptr_t>(a.data());
  const auto start_b = reinterpret_cast<uintptr_t>(b.data());
  return std::max(start_a, start_b) < std::min(start_a + a.bytes(), start_b + b.bytes());
}

void check_index(size_t index, size_t count, const char* what) {
  if (index >= count) fail("the call has no {} {}: it has {}, counted from 0", what, index, count);
}

}  // namespace

struct treadle_call {
 public:
  treadle_call(const Session& session, std::vector<std::string> fetches,
               std::vector<std::string> feeds, const std::vector<std::string>& targets)
      : prepared_(session.prepare(fetches, feeds, targets)),
        graph_(session.graph()),
        fetches_(std::move(fetches)),
        feeds_(std::move(feeds)),
        inputs_(feeds_.size()),
        input_is_set_(feeds_.size()),
        outputs_(fetches_.size()) {}

  void set_input(size_t index, const Tensor& tensor) {
    check_index(index, inputs_.size(), "input");
    inputs_[index] = tensor;
    input_is_set_[index] = true;
    inputs_checked_ = false;
  }

  void set_output(size_t index, const treadle_tensor* tensor) {
    check_index(index, outputs_.size(), "output");
    if (tensor != nullptr && (tensor->tensor.dtype() == DType::kString || gives_strings(index))) {
      fail("fetch '{}': strings need memory of their own; read them with treadle_call_output",
           fetches_[index]);
    }
    outputs_[index] = tensor != nullptr ? Output{*tensor, true} : Output{};
    inputs_checked_ = outputs_checked_ = false;
  }

  void run(const RunOptions& options) {
    if (!outputs_checked_) check_outputs();
    if (!inputs_checked_) check_inputs();
    aside_.clear();
    const auto allocate = [this](int index, DType dtype, const Shape& shape) {
      return place(index, dtype, shape);
    };
    for (auto& [index, strings] : prepared_.run_into(inputs_, allocate, options)) {
      if (outputs_[index].is_set) refuse(index, strings.dtype(), strings.shape());
      outputs_[index].handle.tensor = std::move(strings);
    }
    for (const auto& [index, result] : aside_) {
      std::memcpy(outputs_[index].handle.tensor.data(), result.data(), result.bytes());
    }
  }

  const treadle_tensor* output(size_t index) const {
    return index < outputs_.size() ? &outputs_[index].handle : nullptr;
  }

 private:
  struct Output {
    treadle_tensor handle;
    bool is_set = false;
    bool is_input = false;
  };

  // A run would tell only after it has changed the variables.
  bool gives_strings(size_t index) {
    if (results_.empty()) results_ = inspect(graph_, fetches_, feeds_).outputs;
    return index < results_.size() && results_[index].dtype == DType::kString;
  }

  void check_inputs() {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!input_is_set_[i]) {
        fail("feed '{}' has no tensor; call treadle_call_set_input", feeds_[i]);
      }
    }
    for (Output& output : outputs_) {
      output.is_input = std::ranges::any_of(
          inputs_, [&](const Tensor& input) { return overlap(output.handle.tensor, input); });
    }
    inputs_checked_ = true;
  }

  void check_outputs() {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        if (!overlap(outputs_[i].handle.tensor, outputs_[j].handle.tensor)) continue;
        fail("the outputs for '{}' and '{}' overlap; give each its own memory", fetches_[j],
             fetches_[i]);
      }
    }
    outputs_checked_ = true;
  }

  [[noreturn]] void refuse(int index, DType dtype, const Shape& shape) const {
    const Tensor& output = outputs_[index].handle.tensor;
    fail("fetch '{}' is {} {}, but its output was set to {} {}", fetches_[index], dtype, shape,
         output.dtype(), output.shape());
  }

  // A misfit is refused here and not after the run, which would have changed the variables.
  void* place(int index, DType dtype, const Shape& shape) {
    Output& output = outputs_[index];
    Tensor& tensor = output.handle.tensor;
    const bool fits = tensor.dtype() == dtype && tensor.shape() == shape;
    if (fits && !output.is_input) return tensor.data();
    if (!output.is_set) {
      output = {{Tensor::uninitialized(dtype, shape)}};
      return tensor.data();
    }
    if (!fits) refuse(index, dtype, shape);
    // Steps may still be reading the input while the output is written.
    return aside_.emplace_back(index, Tensor::uninitialized(dtype, shape)).second.data();
  }

  PreparedCall prepared_;
  Graph graph_;
  std::vector<std::string> fetches_;
  std::vector<std::string> feeds_;
  std::vector<TensorInfo> results_;  // once an output has been set
  std::vector<Tensor> inputs_;
  std::vector<bool> input_is_set_;
  std::vector<Output> outputs_;
  std::vector<std::pair<int, Tensor>> aside_;
  bool inputs_checked_ = false;
  bool outputs_checked_ = false;
};

treadle_status* treadle_session_prepare(const treadle_session* session, const char* const* fetches,
                                        size_t num_fetches, const char* const* feeds,
                                        size_t num_feeds, const char* const* targets,
                                        size_t num_targets, treadle_call** call) {
  return make_handle(call, [&] {
    return treadle_call(
        given(session, "session")->session, names_of(fetches, num_fetches, "fetches"),
        names_of(feeds, num_feeds, "feeds"), names_of(targets, num_targets, "targets"));
  });
}

treadle_status* treadle_call_set_input(treadle_call* call, size_t index,
                                       const treadle_tensor* tensor) {
  return guarded([&] { given(call, "call")->set_input(index, given(tensor, "tensor")->tensor); });
}

treadle_status* treadle_call_set_output(treadle_call* call, size_t index,
                                        const treadle_tensor* tensor) {
  return guarded([&] { given(call, "call")->set_output(index, tensor); });
}

treadle_status* treadle_call_run(treadle_call* call, const treadle_run_options* options) {
  return guarded([&] { given(call, "call")->run(for_run(options)); });
}

const treadle_tensor* treadle_call_output(const treadle_call* call, size_t index) {
  return call->output(index);
}

void treadle_call_free(treadle_call* call) { delete call; }

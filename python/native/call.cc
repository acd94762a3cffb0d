#include "python/native/call.h"

#include <map>

#include "python/native/arrays.h"
#include "python/native/gil.h"
#include "python/native/gpu_arrays.h"
#include "treadle/error.h"

namespace treadle::python {
namespace {

using Clock = std::chrono::steady_clock;

std::optional<Clock::time_point> deadline_after(std::optional<double> seconds) {
  constexpr double kForever = 1e9;  // and the clock would overflow soon after
  if (!seconds || *seconds > kForever) return std::nullopt;
  if (!(*seconds >= 0)) throw Error("timeout must be a number of seconds, 0 or more");
  return Clock::now() + duration_cast<Clock::duration>(std::chrono::duration<double>(*seconds));
}

// Whether nobody would see it if this list were returned again, which is quicker than a new one.
bool is_abandoned(nb::handle list, Py_ssize_t size) {
  return list && Py_REFCNT(list.ptr()) == 1 && Py_SIZE(list.ptr()) == size;
}

// The arrays that a run writes to.
class Outputs {
 public:
  Outputs(Gil& gil, const OutputMemory& memory, Py_ssize_t count, bool single,
          Call::Written* written)
      : gil_(gil), memory_(memory), single_(single), written_(written) {
    if (written != nullptr) written->arrays.resize(count);
    if (single) return;
    if (written != nullptr && is_abandoned(written->list, count)) {
      arrays_ = std::move(written->list);
    } else {
      arrays_ = nb::steal(PyList_New(count));
      if (!arrays_) throw nb::python_error();
    }
    // Other threads must not find it through the collector while it has gaps.
    PyObject_GC_UnTrack(arrays_.ptr());
  }

  // If the run has released the GIL, its next poll does so again.
  void* allocate(int output, DType dtype, const Shape& shape, std::span<const Tensor> inputs) {
    gil_.acquire();
    nb::object array = written_ != nullptr ? written_->arrays[output] : nb::object();
    if (!array || !can_reuse(array, dtype, shape, inputs)) {
      array = new_array(dtype, shape, memory_);
      if (written_ != nullptr) written_->arrays[output] = array;
    }
    void* data = data_of(array);
    if (dtype == DType::kBFloat16) narrow_.push_back(array);
    set(output, std::move(array));
    return data;
  }

  void set(Py_ssize_t output, nb::object array) {
    if (single_) {
      arrays_ = std::move(array);
    } else {
      PyList_SetItem(arrays_.ptr(), output, array.release().ptr());
    }
  }

  nb::object finish() {
    for (const nb::handle array : narrow_) widen_bfloat16(array);
    if (!single_) PyObject_GC_Track(arrays_.ptr());
    if (!single_ && written_ != nullptr) written_->list = arrays_;
    return std::move(arrays_);
  }

 private:
  Gil& gil_;
  const OutputMemory& memory_;
  bool single_;
  Call::Written* written_;
  nb::object arrays_;
  std::vector<nb::handle> narrow_;
};

void append(Trace& trace, const Trace& more) {
  trace.events.insert(trace.events.end(), more.events.begin(), more.events.end());
}

}  // namespace

Call::Call(const Session& session, const std::vector<std::string>& fetches,
           const std::vector<std::string>& feeds, const std::vector<std::string>& targets,
           bool single, bool plan_ahead)
    : prepared_(without_gil([&] { return session.prepare(fetches, feeds, targets, plan_ahead); })),
      num_fetches_(std::ssize(fetches)),
      single_(single),
      on_gpu_(session.device().name != "cpu"),
      memory_(session) {
  for (const std::string& name : feeds) feeds_.push_back(describe_tensor(session.graph(), name));
  import_numpy();
}

nb::object Call::run(Operands& operands, const Keywords& keywords, Written* written) const {
  if (operands.values.size() != feeds_.size()) {
    throw Error("the call takes " + std::to_string(feeds_.size()) + " inputs, but was given " +
                std::to_string(operands.values.size()));
  }
  operands.tensors.resize(feeds_.size());
  for (size_t i = 0; i < feeds_.size(); ++i) {
    if (is_view_of(operands.tensors[i], operands.values[i])) continue;
    std::optional<Tensor> there =
        on_gpu_ ? view_gpu_feed(feeds_[i].name, operands.values[i]) : std::nullopt;
    operands.tensors[i] = there ? *std::move(there) : view_feed(feeds_[i], operands.values[i]);
  }

  Gil gil;
  Outputs outputs(gil, memory_, num_fetches_, single_, written);
  Trace trace;  // of its own, since other threads may use the caller's meanwhile
  std::map<int, Tensor> strings;
  std::vector<Tensor> on_gpu(keywords.results_on_gpu ? num_fetches_ : 0);
  std::exception_ptr failure;
  try {
    const RunOptions options{.trace = keywords.trace != nullptr ? &trace : nullptr,
                             .deadline = deadline_after(keywords.timeout),
                             .should_stop = [&] { return gil.poll(); },
                             .results_on_gpu = keywords.results_on_gpu};
    const auto allocate = [&](int output, DType dtype, const Shape& shape) {
      return outputs.allocate(output, dtype, shape, operands.tensors);
    };
    if (keywords.results_on_gpu) {
      prepared_(operands.tensors, on_gpu, options);
    } else {
      strings = prepared_.run_into(operands.tensors, allocate, options);
    }
  } catch (...) {
    failure = std::current_exception();
  }
  gil.acquire();
  if (keywords.trace != nullptr) append(*keywords.trace, trace);
  gil.rethrow();
  if (failure) std::rethrow_exception(failure);
  for (const auto& [output, tensor] : strings) outputs.set(output, to_array(tensor));
  for (Py_ssize_t output = 0; const Tensor& tensor : on_gpu) {
    outputs.set(output++, tensor.gpu() ? to_gpu_array(tensor) : to_array(tensor));
  }
  return outputs.finish();
}

}  // namespace treadle::python

// A plan while it is being made: lowering writes it, fusion rewrites it, and the planner lays it
// out.
#pragma once

#include <cstdint>
#include <forward_list>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/plan/plan.h"

namespace treadle {

class DevicePlugin;

using StepId = int32_t;
using ValueId = int32_t;
using StorageId = int32_t;
inline constexpr int32_t kNone = -1;

struct Draft {
  // Memory that holds a tensor, and any views of it.
  struct Storage {
    Place place;
    size_t bytes = 0;
    StepId writer = kNone;
    std::vector<StepId> readers;       // in order, once per operand; see find_readers()
    const Tensor* contents = nullptr;  // for a constant or once it has been resolved
    bool weights = false;              // a constant of the graph, which kernels may pack
    bool fixed = false;                // it follows from constants and shapes, and is small
    bool kept = false;                 // it is wanted after the last step
  };

  struct Value {
    const TensorType& type;  // which stays where it is: ops hold pointers to it
    StorageId storage = 0;
    size_t offset = 0;  // in bytes
  };

  // With no kernel, map or loop, it only joins control edges.
  struct Step {
    // Answers from now on for the nodes and the control edges of `absorbed`, which no longer runs.
    void inherit(Step& absorbed);
    // The same for the one reader of its output, whose outputs and place in the order it takes.
    void take_place_of(Step& reader);

    Plan::Label label;
    std::unique_ptr<Kernel> kernel;
    std::optional<Elementwise> map;  // until fusion makes a kernel of it
    std::unique_ptr<Plan::Loop> loop;
    KernelTraits traits;
    Epilogue epilogue;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::vector<StepId> after;
    Place scratch;
    size_t scratch_bytes = 0;
    bool fixed = false;  // as its outputs are
    bool live = false;
    bool awaited = false;  // it is in another step's `after`
    bool on_device = false;
  };

  ValueId add_value(const TensorType& type, Place place, StepId writer = kNone);
  ValueId add_view(const TensorType& type, StorageId storage, size_t offset);
  // `tensor` must outlive the draft: it is a constant of the routine, or comes from hold().
  ValueId add_constant(const Tensor& tensor, bool weights);
  const Tensor& hold(const Tensor& tensor) { return tensors.emplace_front(tensor); }

  Storage& storage_of(ValueId value) { return storages[values[value].storage]; }
  const Storage& storage_of(ValueId value) const { return storages[values[value].storage]; }

  // Whether the value is all of its storage.
  bool is_whole(ValueId value) const {
    return values[value].type.bytes() == storage_of(value).bytes;
  }

  // Whether nothing but its readers can tell if the step's output is ever stored.
  bool is_private(const Step& step) const {
    const Storage& storage = storage_of(step.outputs[0]);
    return !step.awaited && !storage.kept && !storage.readers.empty();
  }

  // Whether nothing else will read this input of the step, which may therefore take it.
  bool is_last_use(StepId step, ValueId input) const;

  // The value's part of its storage's `contents`, which must be known.
  Tensor contents_of(ValueId value) const;
  const std::byte* data_of(ValueId value) const {
    return static_cast<const std::byte*>(storage_of(value).contents->data()) + values[value].offset;
  }

  // The steps that must finish before `step` starts, each once.
  std::vector<StepId> predecessors(StepId step) const;

  // Marks as live whatever a live step needs.
  void spread_liveness();

  // Fills in `readers` and `awaited` from the live steps.
  void find_readers();

  std::vector<Value> values;
  std::vector<std::vector<TensorType>> types;  // each is filled up to its capacity, and no further
  std::vector<Storage> storages;
  std::vector<Step> steps;  // each after those that it needs
  std::forward_list<Tensor> tensors;

  std::vector<ValueId> results;                           // of a call, in its last stage
  std::vector<std::pair<ValueId, Plan::Export>> exports;  // the planner describes the values
  StageRef next;
  PlanKey key;
  bool parallel = false;                 // whether steps may run side by side
  const DevicePlugin* plugin = nullptr;  // if steps may go to a device
};

}  // namespace treadle

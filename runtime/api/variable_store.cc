#include "runtime/api/variable_store.h"

#include <algorithm>
#include <cstring>

#include "graph/base/fail.h"
#include "graph/base/fork_safety.h"
#include "graph/base/lookup_table.h"
#include "graph/checkpoint/finder.h"
#include "graph/checkpoint/reader.h"
#include "graph/checkpoint/writer.h"
#include "kernels/cpu/base/stop_signal.h"
#include "runtime/device/device_tensors.h"
#include "runtime/system/thread.h"

namespace treadle {
namespace {

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && a.dtype() != DType::kString &&
         (a.bytes() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

// A new session makes such a table again, so a checkpoint leaves it out.
bool is_remade(const Variable& variable, const Model& model) {
  return variable.table && !variable.table->is_mutable && !variable.is_saved &&
         model.files.is_meta_graph;
}

// A copy's release is what orders this thread after those that have dropped their own copies.
template <class T>
bool has_owners(const std::shared_ptr<T>& pointer, int count) {
  return pointer.use_count() == count && std::shared_ptr<T>(pointer) != nullptr;
}

}  // namespace

VariableStore::Transaction::Transaction(VariableStore& store, const StopSignal* stop)
    : store_(store), thread_(thread_number()) {
  {
    const auto lock = lock_briefly(&store);
    if (std::exchange(store.writers_fork_depth_, fork_depth()) != fork_depth()) {
      store.writers_.clear();
    }
    if (std::ranges::count(store.writers_, thread_, &Transaction::thread_) > 0) {
      fail("variables cannot be written from within a run that writes them");
    }
    store.writers_.push_back(this);
    has_turn_ = store.writers_.size() == 1;
  }
  try {
    std::exception_ptr stopped;
    store.turn_.wait_until([&] {
      try {
        if (!has_turn_ && stop != nullptr) stop->poll();
      } catch (...) {
        stopped = std::current_exception();
      }
      return has_turn_ || stopped;
    });
    if (stopped) std::rethrow_exception(stopped);
    values_ = std::make_shared<Values>(*store.snapshot());
  } catch (...) {
    leave();
    throw;
  }
}

void VariableStore::Transaction::commit() noexcept {
  Snapshot old = std::move(values_);  // it is freed after the lock is released
  const auto lock = lock_briefly(&store_);
  store_.current_.swap(old);
  store_.is_written_ = true;
}

void VariableStore::Transaction::commit(std::span<const RowUpdate> updates) {
  // Readers wait while rows are added in place, so there must be few.
  constexpr int64_t kMostInPlace = 1 << 20;
  int64_t elements = 0;
  for (const RowUpdate& update : updates) {
    const Variable& variable = store_.module_.model.variables[update.use->variable];
    Value& value = values()[update.use->variable];
    if (!value.tensor) fail_for(variable, value);
    if (value.tensor->gpu()) value.tensor = store_.device_->download(*value.tensor);
    update.check(*value.tensor, variable.name);
    const int64_t width = value.tensor->elements() / std::max<int64_t>(value.tensor->shape()[0], 1);
    elements += update.indices.elements() * width;
  }
  if (elements <= kMostInPlace && commit_in_place(updates)) return;
  for (const RowUpdate& update : updates) {
    Value& value = values()[update.use->variable];
    Tensor table = value.tensor.value().clone();
    update.apply(table);
    value = {.tensor = std::move(table), .lists = std::make_shared<const bool>()};
  }
  commit();
}

bool VariableStore::Transaction::commit_in_place(std::span<const RowUpdate> updates) {
  Snapshot old;  // it is freed after the lock is released
  const auto lock = lock_briefly(&store_);
  // Nobody can take a snapshot now, and the two lists are the current one and this writer's.
  const auto is_unheld = [&](const RowUpdate& update) {
    return has_owners(values()[update.use->variable].lists, 2);
  };
  if (!has_owners(store_.current_, 1) || !std::ranges::all_of(updates, is_unheld)) return false;
  for (const RowUpdate& update : updates) {
    if (auto& table = values()[update.use->variable].tensor) update.apply(*table);
  }
  old = std::exchange(store_.current_, std::move(values_));
  return true;
}

void VariableStore::Transaction::leave() noexcept {
  {
    const auto lock = lock_briefly(&store_);
    store_.writers_.remove(this);
    if (!store_.writers_.empty()) store_.writers_.front()->has_turn_ = true;
  }
  store_.turn_.notify();
}

VariableStore::VariableStore(const Module& module)
    : module_(module), loaded_(loaded(module.model)), writers_fork_depth_(fork_depth()) {}

VariableStore::Values VariableStore::loaded(const Model& model) {
  Values values;
  values.reserve(model.variables.size());
  for (const Variable& variable : model.variables) values.push_back({variable.value, true});
  return values;
}

VariableStore::Snapshot VariableStore::snapshot() const {
  if (!is_written_) return {Snapshot(), &loaded_};
  const auto lock = lock_briefly(this);
  return current_;
}

VariableId VariableStore::find(std::string_view name) const {
  const auto& ids = module_.model.variable_ids;
  const auto found = ids.find(name);
  if (found == ids.end() || module_.model.variables[found->second].table) {
    fail("the model has no variable '{}'; `treadle inspect` lists them", name);
  }
  return found->second;
}

Tensor VariableStore::stored(Tensor tensor) const {
  if (device_ != nullptr && is_floating(tensor.dtype())) return device_->upload(tensor);
  return tensor;
}

void VariableStore::read(const Value& value, FunctionRef<void(const Tensor&)> reader) const {
  if (!value.tensor) return;
  if (value.tensor->gpu()) return reader(device_->download(*value.tensor));
  if (!value.is_weights) return reader(*value.tensor);
  // It lies in no graph's file, so it comes back where it was.
  module_.weights->read(*value.tensor, [&](const void* /*elements*/) { reader(*value.tensor); });
  module_.weights->evict(*value.tensor);
}

void VariableStore::fail_for(const Variable& variable, const Value& value) {
  if (variable.table && !variable.is_saved) {
    fail("table '{}' has no value; {}", variable.name,
         value.fault ? "setting it up has failed: " + *value.fault : "run its initializer first");
  }
  if (value.fault) {
    fail("variable '{}' has no value, as setting it up has failed: {}", variable.name,
         *value.fault);
  }
  if (!variable.dtype || is_object(*variable.dtype)) {
    fail("variable '{}' is of a type that is not supported", variable.name);
  }
  if (variable.is_saved) {
    fail(
        "variable '{}' has no value, as the checkpoint lacks its key '{}'; restore one of this "
        "model",
        variable.name, variable.key.name);
  }
  fail(
      "variable '{}' has no value; load the SavedModel or checkpoint that has it, run its "
      "initializer first, or freeze the model with `python -m treadle.freeze`",
      variable.name);
}

bool VariableStore::has_value(std::string_view name) const {
  const auto found = module_.model.variable_ids.find(name);
  return found != module_.model.variable_ids.end() && (*snapshot())[found->second].tensor;
}

bool VariableStore::has_values_to_save() const {
  const Model& model = module_.model;
  const Snapshot values = snapshot();
  for (size_t id = 0; id < values->size(); ++id) {
    if ((*values)[id].tensor && !is_remade(model.variables[id], model)) return true;
  }
  return false;
}

Tensor VariableStore::variable(std::string_view name) const {
  const VariableId id = find(name);
  const Value value = (*snapshot())[id];
  if (!value.tensor) fail_for(module_.model.variables[id], value);
  Tensor copy;
  read(value, [&](const Tensor& tensor) { copy = tensor.clone(); });
  return copy;
}

void VariableStore::set_variables(std::span<const std::pair<std::string, Tensor>> values) {
  Transaction transaction(*this, nullptr);
  for (const auto& [name, tensor] : values) {
    const VariableId id = find(name);
    const Variable& variable = module_.model.variables[id];
    if (variable.dtype != tensor.dtype() || !variable.shape.admits(tensor.shape())) {
      fail("variable '{}' is {}{}, but is given {}{}", name,
           variable.dtype ? name_of(*variable.dtype) : "", variable.shape, tensor.dtype(),
           tensor.shape());
    }
    transaction.values()[id] = {stored(tensor.clone())};
  }
  transaction.commit();
}

void VariableStore::save(const std::filesystem::path& prefix) const {
  const Model& model = module_.model;
  if (model.variables.empty()) {
    fail("cannot save '{}': the graph has no variables", prefix.native());
  }
  CheckpointWriter writer(prefix);
  const Snapshot values = snapshot();
  for (size_t id = 0; id < values->size(); ++id) {
    read((*values)[id], [&](const Tensor& tensor) {
      const Variable& variable = model.variables[id];
      if (!variable.table) return writer.add(variable.key, tensor);
      if (is_remade(variable, model)) return;
      const auto [keys, entries] = LookupTable(tensor.values<int64_t>())
                                       .entries(variable.table->keys, variable.table->values);
      writer.add(variable.key, keys);
      writer.add({variable.table->values_key}, entries);
    });
  }
  for (const auto& [key, tensor] : model.other_tensors) writer.add(key, tensor);
  writer.commit();
}

void VariableStore::restore(const std::filesystem::path& path) {
  const std::optional<std::filesystem::path> prefix = find_checkpoint(path);
  if (!prefix) {
    fail("there is no checkpoint at '{}'; give the prefix of its .index file, or its folder",
         path.native());
  }
  const CheckpointReader checkpoint(*prefix);
  const std::vector<Variable>& variables = module_.model.variables;
  const std::string scope = checkpoint.scope_of(variables);
  Values restored(variables.size());
  for (size_t id = 0; id < variables.size(); ++id) {
    const Variable& variable = variables[id];
    if (!variable.dtype || is_object(*variable.dtype)) continue;
    Value& value = restored[id] = {checkpoint.read(variable, scope)};
    // The graph's own value is packed, and is shared with other sessions.
    read(loaded_[id], [&](const Tensor& own) {
      if (value.tensor && have_same_bytes(own, *value.tensor)) value = loaded_[id];
    });
    if (value.tensor && !value.is_weights) value.tensor = stored(*value.tensor);
  }
  Transaction transaction(*this, nullptr);
  bool has_any = false;
  for (size_t id = 0; id < variables.size(); ++id) {
    Value& value = transaction.values()[id];
    const bool may_lack = variables[id].table ? !variables[id].is_saved : variables[id].is_unsaved;
    if (restored[id].tensor) {
      value = std::move(restored[id]);
      has_any = true;
    } else if (value.tensor && !may_lack) {
      fail(
          "'{}' has no value for variable '{}', under the key '{}'; use a checkpoint that was "
          "saved from this model, or from the very object that was exported as it",
          checkpoint.index().native(), variables[id].name, variables[id].key.name);
    }
  }
  const auto remade = [&](const Variable& variable) { return is_remade(variable, module_.model); };
  if (!has_any && (variables.empty() || !std::ranges::all_of(variables, remade))) {
    fail("'{}' has none of the model's variables; use a checkpoint of this model",
         checkpoint.index().native());
  }
  transaction.commit();
}

}  // namespace treadle

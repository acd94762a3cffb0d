#pragma once

#include <atomic>
#include <filesystem>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "graph/ir/module.h"
#include "runtime/api/row_update.h"
#include "runtime/schedule/waiting.h"

namespace treadle {

class DeviceTensors;
class StopSignal;

// The values of a session's variables. Thread-safe.
//
// A value that anybody holds never changes. A writer makes new ones aside, and replaces the list of
// them in one assignment. So a reader, who holds a list, waits for nobody and sees no half of an
// update.
class VariableStore {
 public:
  struct Value {
    std::optional<Tensor> tensor;  // which may be on the session's device
    // It is still the graph's own, and so may be packed once like a constant. Its elements must be
    // read through the graph's WeightCache.
    bool is_weights = false;
    std::shared_ptr<const std::string> fault;  // why it has no tensor, if setting it up has failed
    // Set if only lists of this store have the tensor. Its count says how many do.
    std::shared_ptr<const bool> lists;
  };
  using Values = std::vector<Value>;
  using Snapshot = std::shared_ptr<const Values>;

  // Writers take turns, in the order in which they came. Nothing is changed before commit().
  class Transaction {
   public:
    // Waits for its turn. Throws Stopped if `stop`, which may be null, says so meanwhile.
    Transaction(VariableStore& store, const StopSignal* stop);
    ~Transaction() { leave(); }
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;

    // A copy of the list, to be changed.
    Values& values() { return *values_; }
    void commit() noexcept;

    // Also adds these rows: in place if no snapshot holds their tables, and otherwise to copies.
    // Throws Error, and commits nothing, if one does not fit.
    void commit(std::span<const RowUpdate> updates);

   private:
    friend class VariableStore;
    void leave() noexcept;
    bool commit_in_place(std::span<const RowUpdate> updates);

    VariableStore& store_;
    const unsigned thread_;
    std::atomic<bool> has_turn_ = false;
    std::shared_ptr<Values> values_;
  };

  // `module` must outlive this.
  explicit VariableStore(const Module& module);

  // Before any other use. Floating-point values that are set or restored then go there.
  void keep_on(DeviceTensors& device) { device_ = &device; }

  // The graph's own values.
  static Values loaded(const Model& model);

  // Throws the Error that says why the variable has no value.
  [[noreturn]] static void fail_for(const Variable& variable, const Value& value);

  // It must not outlive the store.
  Snapshot snapshot() const;

  // As Session's methods of these names say.
  bool has_value(std::string_view name) const;
  bool has_values_to_save() const;
  Tensor variable(std::string_view name) const;
  void set_variables(std::span<const std::pair<std::string, Tensor>> values);
  void save(const std::filesystem::path& prefix) const;
  void restore(const std::filesystem::path& path);

 private:
  VariableId find(std::string_view name) const;
  Tensor stored(Tensor tensor) const;
  void read(const Value& value, FunctionRef<void(const Tensor&)> reader) const;

  const Module& module_;
  const Values loaded_;
  DeviceTensors* device_ = nullptr;
  std::atomic<bool> is_written_ = false;  // until then, readers share no lock and no count

  // Under lock_briefly(this).
  Snapshot current_;
  std::list<Transaction*> writers_;  // the first has the turn
  uint32_t writers_fork_depth_;      // those of a parent process are gone
  Signal turn_;
};

}  // namespace treadle

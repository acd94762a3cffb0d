// What an op is, and the table of them.
//
// An op is a type with up to four members:
//
//   struct Softmax {
//     explicit Softmax(Attributes& attributes);   // once per node; left out if it reads none
//     void lower(Lowering& op) const;             // once per plan: checks shapes, emits steps
//     OpenSizes infer(Inference& op) const;       // for inspect; without it, the shape is unknown
//     bool lower_pending(Lowering& op) const;     // rare; see Op
//   };
#pragma once

#include <forward_list>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "graph/ir/op_declaration.h"
#include "kernels/ops/lowering/attributes.h"
#include "kernels/ops/lowering/inference.h"
#include "kernels/ops/lowering/lowering.h"

namespace treadle {

// An op with its attributes read. Immutable.
class Op {
 public:
  virtual ~Op() = default;
  virtual void lower(Lowering& op) const = 0;
  // For when an input is pending. False, with nothing emitted, lets the node wait for the next
  // stage, which has a plan for each shape that turns up.
  virtual bool lower_pending(Lowering& /*op*/) const { return false; }
  virtual OpenSizes infer(Inference& op) const = 0;
};

struct OpDefinition : OpDeclaration {
  std::function<std::unique_ptr<const Op>(Attributes&)> make;
};

class OpTable {
 public:
  // Adds `name`, made as T(attributes, extra...), or as T{extra...} if T reads no attribute. See
  // Signature for the text, which must be a literal or kept. Traits follow, as in
  // add(...).with(kCpuOnly).
  template <class T, class... Extra>
  OpDeclaration& add(std::string_view name, std::string_view signature, Extra... extra) {
    return insert(name, signature, [=](Attributes& attributes) -> std::unique_ptr<const Op> {
      return std::make_unique<const Holder<T>>(attributes, extra...);
    });
  }

  // For a name or a signature that is put together.
  std::string_view keep(std::string text) { return texts_.emplace_front(std::move(text)); }

  const OpDefinition* find(std::string_view name) const;
  const std::map<std::string_view, OpDefinition>& all() const { return definitions_; }

 private:
  template <class T>
  class Holder final : public Op {
   public:
    template <class... Extra>
    explicit Holder(Attributes& attributes, Extra... extra) : op_(make(attributes, extra...)) {}
    void lower(Lowering& op) const override { op_.lower(op); }
    bool lower_pending(Lowering& op) const override {
      if constexpr (requires { op_.lower_pending(op); }) return op_.lower_pending(op);
      return false;
    }
    OpenSizes infer(Inference& op) const override {
      if constexpr (requires { op_.infer(op); }) return op_.infer(op);
      throw UnknownRank();
    }

   private:
    template <class... Extra>
    static T make([[maybe_unused]] Attributes& attributes, Extra... extra) {
      if constexpr (std::is_aggregate_v<T>) {
        return T{extra...};
      } else {
        return T(attributes, extra...);
      }
    }

    T op_;
  };

  struct Slot {
    std::string_view name;
    const OpDefinition* definition = nullptr;
  };
  static constexpr size_t kSlots = 1024;

  size_t locate(std::string_view name) const;
  OpDeclaration& insert(std::string_view name, std::string_view signature,
                        std::function<std::unique_ptr<const Op>(Attributes&)> make);

  std::map<std::string_view, OpDefinition> definitions_;
  // Open addressing. A first run finds it in no cache, so each pointer to follow is a miss.
  std::vector<Slot> index_ = std::vector<Slot>(kSlots);
  std::forward_list<std::string> texts_;
};

}  // namespace treadle

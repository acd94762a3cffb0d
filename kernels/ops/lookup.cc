// Hash tables, in both of TensorFlow's versions. A table is a variable, so an op is lowered with
// the table's value in place of its handle, and one that writes gives the new value.
#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "graph/passes/variables.h"
#include "kernels/ops/families.h"
#include "kernels/ops/lowering/arguments.h"
#include "kernels/ops/lowering/variable.h"

namespace treadle {
namespace {

using enum work::Lookup::Operation;

// The passes leave none.
struct TableHandle {
  static void lower(Lowering& /*op*/) { fail("it is no table of the graph"); }
};

class TableOp : VariableOp {
 public:
  TableOp(Attributes& attributes, work::Lookup::Operation operation)
      : VariableOp(attributes),
        types_(attributes.get<std::vector<DType>>(kTableTypesAttribute, {})),
        is_mutable_(attributes.get<bool>(kMutableTableAttribute, false)),
        operation_(operation) {}

 protected:
  work::Lookup work_for(Lowering& op) const {
    if (types_.size() != 2) fail("its first input is no lookup table of supported types");
    work::Lookup work{operation_, types_[0], types_[1], is_mutable_};
    if (operation_ == kImport || operation_ == kReadFile) return work;
    if (!has_value(op.input(0))) fail("table '{}' has no value; run its initializer first", name());
    if (op.input(0).dtype() != DType::kInt64) fail("its first input is no lookup table");
    work.words = op.input(0).elements();
    return work;
  }

  // The same where input 1 is keys, and any next one is values.
  work::Lookup work_for_keys(Lowering& op) const {
    work::Lookup work = work_for(op);
    for (int i = 1; i < std::ssize(op.inputs()); ++i) {
      if (op.input(i).dtype() == types_[i - 1]) continue;
      fail("table '{}' maps {} to {}, but its {} are given as {}", name(), work.keys, work.values,
           i == 1 ? "keys" : "values", op.input(i).dtype());
    }
    work.count = op.input(1).elements();
    return work;
  }

 private:
  std::vector<DType> types_;
  bool is_mutable_;
  work::Lookup::Operation operation_;
};

struct Find : TableOp {
  explicit Find(Attributes& attributes) : TableOp(attributes, kFind) {}

  void lower(Lowering& op) const {
    work::Lookup work = work_for_keys(op);
    const Shape& shape = op.input(1).shape();
    work.one_default = op.input(2).elements() == 1;
    if (!work.one_default && op.input(2).shape() != shape) {
      fail("the default value has shape {}, but must be a scalar or have the keys' shape {}",
           op.input(2).shape(), shape);
    }
    op.output(op.emit(work, {op.input(0), op.input(1), op.input(2)}, {work.values, shape}));
  }

  static OpenSizes infer(Inference& op) { return op.sizes(1); }
};

struct Size : TableOp {
  explicit Size(Attributes& attributes) : TableOp(attributes, kSize) {}

  void lower(Lowering& op) const {
    op.output(op.emit(work_for(op), {op.input(0)}, {DType::kInt64, {}}));
  }
  static OpenSizes infer(Inference& /*op*/) { return {}; }
};

struct Export : TableOp {
  explicit Export(Attributes& attributes) : TableOp(attributes, kExport) {}

  void lower(Lowering& op) const { op.emit_dynamic(work_for(op), op.inputs(), 2); }
  static OpenSizes infer(Inference& /*op*/) { return {kOpenSize}; }
};

struct Change : TableOp {
  using TableOp::TableOp;

  void lower(Lowering& op) const {
    const work::Lookup work = work_for_keys(op);
    if (work.operation != kRemove) require_same_shape(op.input(1), op.input(2));
    if (work.operation != kImport && !work.is_mutable) {
      fail("a HashTable cannot be changed; make it a MutableHashTable");
    }
    op.emit_dynamic(work, op.inputs().subspan(work.operation == kImport ? 1 : 0), 1);
  }
};

struct ReadFile : TableOp {
  explicit ReadFile(Attributes& attributes)
      : TableOp(attributes, kReadFile),
        format{.key = attributes.get<int64_t>("key_index"),
               .value = attributes.get<int64_t>("value_index"),
               .lines = attributes.get<int64_t>("vocab_size", -1),
               .first_number = attributes.get<int64_t>("offset", 0),
               .assets = attributes.get<std::vector<std::string>>(kAssetsAttribute, {})} {
    const auto delimiter = attributes.get<std::string>("delimiter", "\t");
    if (delimiter.size() != 1) fail("the delimiter must be one character, not '{}'", delimiter);
    format.delimiter = delimiter[0];
    if (std::min(format.key, format.value) < VocabularyFormat::kWholeLine || format.lines < -1 ||
        !std::in_range<int32_t>(format.first_number)) {
      fail("key_index, value_index, vocab_size or offset is out of range");
    }
  }

  void lower(Lowering& op) const {
    work::Lookup work = work_for(op);
    work.format = format;
    op.emit_dynamic(work, std::array{as_single(op.input(1), "the file's name")}, 1);
  }

  VocabularyFormat format;
};

}  // namespace

template <>
void add_ops<OpFamily::kLookup>(OpTable& table) {
  constexpr int kReads = kCpuOnly | kHasState;
  constexpr int kWrites = kReads | kWritesVariables | kHasSideEffect;
  for (const std::string version : {"", "V2"}) {
    const auto name = [&](const char* stem) { return table.keep(stem + version); };
    const std::string_view handle =
        table.keep(std::string(version.empty() ? "-> string" : "-> resource") +
                   "; container, shared_name, use_node_name_sharing, key_dtype, value_dtype");
    table.add<TableHandle>(name("HashTable"), handle).with(kCpuOnly);
    table.add<TableHandle>(name("MutableHashTable"), handle).with(kCpuOnly);
    table.add<Find>(name("LookupTableFind"), "variable, Tin, Tout -> Tout").with(kReads);
    table.add<Size>(name("LookupTableSize"), "variable -> int64").with(kReads);
    table.add<Export>(name("LookupTableExport"), "variable -> Tkeys, Tvalues (keys, values)")
        .with(kReads);
    table.add<Change>(name("InitializeTable"), "variable, Tkey, Tval ->", kImport).with(kWrites);
    table.add<Change>(name("LookupTableImport"), "variable, Tin, Tout ->", kImport).with(kWrites);
    table.add<Change>(name("LookupTableInsert"), "variable, Tin, Tout ->", kInsert).with(kWrites);
    table.add<ReadFile>(name("InitializeTableFromTextFile"), "variable, string ->").with(kWrites);
  }
  table.add<Change>("LookupTableRemoveV2", "variable, Tin ->", kRemove).with(kWrites);
}

}  // namespace treadle

#include <unordered_set>

#include "graph/base/fail.h"
#include "graph/base/lookup_table.h"
#include "kernels/cpu/base/heap_value.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/base/text_store.h"
#include "kernels/cpu/text/vocabulary.h"

namespace treadle {
namespace {

using enum work::Lookup::Operation;

LookupTable table_of(const work::Lookup& work, const KernelContext& context) {
  return LookupTable({context.input<int64_t>(0), static_cast<size_t>(work.words)});
}

// A table may be freed before the run ends, so a string is copied out of it.
void give(const KernelContext& context, DType dtype, void* out, int64_t i, std::string_view bytes) {
  set_element(dtype, out, i, dtype == DType::kString ? context.text->keep(bytes) : bytes);
}

void find(const work::Lookup& work, const KernelContext& context, int64_t begin, int64_t end) {
  const LookupTable table = table_of(work, context);
  for (int64_t i = begin; i < end; ++i) {
    const auto found = table.find(element_bytes(work.keys, context.input(1), i));
    give(context, work.values, context.output(), i,
         found ? *found : element_bytes(work.values, context.input(2), work.one_default ? 0 : i));
  }
}

void export_entries(const work::Lookup& work, const KernelContext& context) {
  const LookupTable table = table_of(work, context);
  void* keys = context.dynamic_output(0).resize(work.keys, {table.size()}, context.memory);
  void* values = context.dynamic_output(1).resize(work.values, {table.size()}, context.memory);
  for (int64_t i = 0; i < table.size(); ++i) {
    give(context, work.keys, keys, i, table.key(i));
    give(context, work.values, values, i, table.value(i));
  }
}

// Every change makes the table anew.
void write(const work::Lookup& work, const KernelContext& context) {
  LookupTableBuilder builder(context.memory);
  const auto add = [&](std::string_view key, std::string_view value) {
    if (builder.set(key, value).value_or(value) != value && !work.is_mutable) {
      fail("a key comes twice, with different values");
    }
  };
  const int keys = work.operation == kImport ? 0 : 1;
  if (work.operation == kInsert || work.operation == kRemove) {
    std::pmr::unordered_set<std::string_view> removed(context.memory);
    for (int64_t i = 0; work.operation == kRemove && i < work.count; ++i) {
      removed.insert(element_bytes(work.keys, context.input(keys), i));
    }
    const LookupTable old = table_of(work, context);
    for (int64_t i = 0; i < old.size(); ++i) {
      if (!removed.contains(old.key(i))) add(old.key(i), old.value(i));
    }
  }
  if (work.operation == kReadFile) read_vocabulary(work, context, add);
  for (int64_t i = 0; work.operation != kRemove && i < work.count; ++i) {
    add(element_bytes(work.keys, context.input(keys), i),
        element_bytes(work.values, context.input(keys + 1), i));
  }
  builder.write(static_cast<int64_t*>(
      context.dynamic_output().resize(DType::kInt64, {builder.words()}, context.memory)));
}

}  // namespace

KernelPtr kernel_for(const work::Lookup& work) {
  if (work.operation == kFind) {
    return make_range_kernel(work.count, 30,
                             [work](const KernelContext& context, int64_t begin, int64_t end) {
                               find(work, context, begin, end);
                             });
  }
  const int64_t entries = work.operation == kSize ? 0 : work.count + work.words / 6;
  return make_kernel({.cost = 20 + 100 * static_cast<double>(entries)},
                     [work](const KernelContext& context) {
                       if (work.operation == kSize) {
                         *context.output<int64_t>() = table_of(work, context).size();
                       } else if (work.operation == kExport) {
                         export_entries(work, context);
                       } else {
                         write(work, context);
                       }
                     });
}

}  // namespace treadle

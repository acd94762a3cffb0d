// An input is a checkpoint's index. Its checksums would keep every change from its entries, so the
// input may also be those: their keys, values and then the shard, each with a byte for its length.
#include <treadle_graphdef.pb.h>

#include "graph/base/wire.h"
#include "graph/checkpoint/reader.h"
#include "graph/reader/tensor_proto.h"
#include "tests/fuzz/target.h"
#include "tests/support/scratch_directory.h"

namespace treadle::fuzz {
namespace {

std::string_view take_counted(std::string_view& bytes) {
  if (bytes.empty()) return {};
  const std::string_view taken = bytes.substr(1, static_cast<uint8_t>(bytes[0]));
  bytes.remove_prefix(1 + taken.size());
  return taken;
}

void read_all(const CheckpointReader& reader, const Table& table) {
  for (const auto& [key, entry] : table) {
    succeeds([&, &key = key, &entry = entry] {
      using graphdef::BundleEntry;
      Variable variable{{key, read_dtype(wire::integer_of(entry, BundleEntry::kDtypeFieldNumber))},
                        {key}};
      succeeds([&] { reader.read(variable); });
      variable.key = {key, Box{{1, 0}, {100, 2}}, {200, 2}};
      reader.read(variable);
    });
  }
}

}  // namespace
}  // namespace treadle::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace treadle;
  static const ScratchDirectory scratch;
  std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    Table table;
    if (is_table(bytes)) table = read_table(bytes);
    for (int count = bytes.empty() || is_table(bytes) ? 0 : wire::take_fixed<uint8_t>(bytes);
         count > 0; --count) {
      const std::string key(fuzz::take_counted(bytes));
      table[key] = fuzz::take_counted(bytes);
    }
    const std::string index = write_table(table);
    fuzz::expect(read_table(index) == table, "a table that is written is read back as it was");
    scratch.write("ckpt.data-00000-of-00001", bytes);
    const std::filesystem::path prefix = scratch.write("ckpt.index", index).replace_extension();
    fuzz::succeeds([&] { fuzz::read_all(CheckpointReader(prefix), table); });
  } catch (const wire::Malformed&) {
    return 0;
  }
  return 0;
}

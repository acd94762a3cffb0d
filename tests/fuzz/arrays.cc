// An input is a .npy or an .npz file, which is read, converted to each type and written again.
#include <algorithm>
#include <string_view>

#include "tests/fuzz/target.h"
#include "tests/support/scratch_directory.h"
#include "tools/cli/arrays/npy.h"
#include "tools/cli/arrays/npz.h"

namespace treadle::fuzz {
namespace {

cli::Array parse_npy(std::string_view bytes) {
  const auto read = [&](std::span<std::byte> buffer) {
    const size_t count = bytes.copy(reinterpret_cast<char*>(buffer.data()), buffer.size());
    bytes.remove_prefix(count);
    return count;
  };
  return cli::NpyReader({read, bytes.size()}, "the input").read_whole();
}

void exercise(const cli::Array& array) {
  for (int dtype = 0; dtype <= static_cast<int>(DType::kList); ++dtype) {
    succeeds([&] { array.to_tensor(static_cast<DType>(dtype)); });
  }
  std::string file = cli::npy_header(cli::header_of(array));
  file.append(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
  bool same = false;
  succeeds([&] {
    const cli::Array again = parse_npy(file);
    same = &again.type() == &array.type() && again.shape() == array.shape() &&
           std::ranges::equal(again.bytes(), array.bytes());
  });
  expect(same, "an array that is written is read back as it was");
}

}  // namespace
}  // namespace treadle::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace treadle;
  static const ScratchDirectory scratch;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  fuzz::succeeds([&] {
    if (!bytes.starts_with('P')) return fuzz::exercise(fuzz::parse_npy(bytes));
    for (cli::NpzMember& member : cli::open_npz(scratch.write("arrays.npz", bytes))) {
      fuzz::exercise(member.reader.read_whole());
    }
  });
  return 0;
}

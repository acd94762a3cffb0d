#include <gmock/gmock.h>
#include <snappy.h>

#include "graph/base/wire.h"
#include "graph/checkpoint/reader.h"
#include "graph/checkpoint/writer.h"
#include "tests/support/ops.h"
#include "tests/support/scratch_directory.h"

namespace treadle::test {
namespace {

TEST(CheckpointIndex, ReadsBlocksThatSnappyHasCompressed) {
  const auto compressed_block = [](std::string& file, const std::string& key,
                                   const std::string& value) {
    std::string block;
    for (const size_t size : {size_t{0}, key.size(), value.size()}) wire::put_varint(block, size);
    block += key + value;
    wire::put_fixed(block, uint64_t{1} << 32);  // one place to start, at 0
    std::string packed;
    snappy::Compress(block.data(), block.size(), &packed);
    std::string handle;
    wire::put_varint(handle, file.size());
    wire::put_varint(handle, packed.size());
    packed += '\1';
    wire::put_fixed(packed, masked(checksum_of(packed)));
    file += packed;
    return handle;
  };
  const std::string value(1000, 'v');
  std::string file;
  std::string footer = compressed_block(file, "key", compressed_block(file, "key", value));
  footer += footer;
  footer.resize(40);
  const std::string plain = write_table({});
  EXPECT_EQ(read_table(file + footer + plain.substr(plain.size() - 8)), Table({{"key", value}}));
  EXPECT_EQ(checksum_of("123456789"), 0xe3069283);  // the standard's own example
}

TEST(Checkpoint, GivesAnyPartOfATensorThatWasSavedInOtherParts) {
  const ScratchDirectory scratch;
  const std::filesystem::path prefix = scratch.write("ckpt", "");
  {
    CheckpointWriter writer(prefix);
    writer.add({"t", Box{{0, 0}, {2, 1}}, {3, 3}}, floats({2, 1}, {1, 4}));
    writer.add({"t", Box{{0, 1}, {2, 2}}, {3, 3}}, floats({2, 2}, {2, 3, 5, 6}));
    writer.commit();
  }
  const auto read = [reader = CheckpointReader(prefix)](const Box& box) {
    Variable variable{{"v", DType::kFloat32}, {"t", box, {3, 3}}};
    return reader.read(variable).value();
  };
  EXPECT_TRUE(identical(read({{0, 0}, {2, 2}}), floats({2, 2}, {1, 2, 4, 5})));
  EXPECT_TRUE(identical(read({{1, 0}, {1, 3}}), floats({1, 3}, {4, 5, 6})));
  EXPECT_THAT([&] { read({{1, 0}, {2, 3}}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("lacks some partitions of 't'")));
}

}  // namespace
}  // namespace treadle::test

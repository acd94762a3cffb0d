// Tensor lists and TensorArrays.
#include <cstring>

#include "kernels/cpu/list/tensor_list.h"
#include "runtime/memory/block_pool.h"
#include "tests/support/ops.h"

namespace treadle::test {
namespace {

using testing::HasSubstr;

void write(TensorList& list, int64_t index, const Tensor& item) {
  list.write(index, item.shape(), static_cast<const std::byte*>(item.data()));
}

int32_t first_of(const TensorList& list, int64_t index) {
  int32_t value = 0;
  std::memcpy(&value, list.find(index).value().data, sizeof(value));
  return value;
}

std::pmr::memory_resource* const kHeap = std::pmr::new_delete_resource();

// Memory with a limit.
struct Limited {
  MemoryAccount account{4096};
  BlockPool pool{account};
};

ObjectRef list_of_seven() {
  ObjectRef list;
  make_list(list, kHeap).reset({DType::kInt32}, 1);
  write(list_at(list), 0, ints({7}));
  return list;
}

TEST(TensorList, KeepsItsItemsAsItGrows) {
  TensorList list(kHeap);
  list.reset({.dtype = DType::kInt32, .grows = true}, 0);
  for (int32_t i = 0; i < 1000; ++i) write(list, i, i % 2 == 0 ? ints({i}) : ints({i, 0, 0}));
  for (int32_t i = 0; i < 1000; ++i) ASSERT_EQ(first_of(list, i), i);
  EXPECT_EQ(list.find(999).value().sizes[0], 3);
}

TEST(TensorList, OverwritesASlotInBoundedMemory) {
  Limited memory;
  TensorList list(&memory.pool);
  list.reset({DType::kInt32}, 2);
  write(list, 1, ints({5}));
  for (int64_t i = 0; i < 5000; ++i) write(list, 0, Tensor::zeros(DType::kInt32, {i % 100}));
  EXPECT_EQ(first_of(list, 1), 5);
}

TEST(TensorList, PushesAndPopsInBoundedMemory) {
  Limited memory;
  TensorList list(&memory.pool);
  list.reset({.dtype = DType::kInt32, .grows = true}, 0);
  write(list, 0, ints({5}));
  for (int32_t i = 0; i < 5000; ++i) {
    write(list, 1, ints({i}));
    list.pop();
  }
  EXPECT_EQ(list.size(), 1);
  EXPECT_EQ(first_of(list, 0), 5);
}

TEST(TensorList, KeepsToTheMemoryLimit) {
  Limited memory;
  TensorList list(&memory.pool);
  list.reset({DType::kInt32}, INT32_MAX);
  write(list, INT32_MAX - 1, ints({1}));  // unwritten slots take no memory
  EXPECT_THAT(error_of([&] { write(list, 0, Tensor::zeros(DType::kInt32, {2000})); }),
              HasSubstr("memory limit"));
}

TEST(TensorList, IsTakenWithoutACopyByItsLastUse) {
  ObjectRef input = list_of_seven();
  const TensorList* original = &list_at(input);
  ObjectRef output;
  EXPECT_EQ(&take_for_writing(input, true, output, kHeap), original);
}

TEST(TensorList, IsCopiedWhileAnotherMayReadIt) {
  for (const bool last_use : {false, true}) {
    ObjectRef input = list_of_seven();
    const ObjectRef other = last_use ? input : nullptr;
    const TensorList& original = list_at(input);
    ObjectRef output;
    TensorList& taken = take_for_writing(input, last_use, output, kHeap);
    EXPECT_EQ(first_of(taken, 0), 7);
    write(taken, 0, ints({8}));
    EXPECT_EQ(first_of(original, 0), 7);
  }
}

// Builds chains of list ops on int32 items.
class ListOps : public testing::Test {
 protected:
  std::string add(const std::string& op, const std::vector<std::string>& inputs,
                  Attrs attributes = {}) {
    if (op == "TensorListReserve" || op == "TensorListGetItem" || op == "TensorListStack" ||
        op == "EmptyTensorList" || op == "TensorListPopBack" || op == "TensorListGather" ||
        op.starts_with("TensorListConcat")) {
      attributes.emplace_back("element_dtype", DType::kInt32);
    } else if (op == "TensorArrayV3" || op == "TensorArrayReadV3" || op == "TensorArrayGatherV3") {
      attributes.emplace_back("dtype", DType::kInt32);
    }
    return builder_.add("", op, inputs, attributes);
  }
  GraphBuilder& builder() { return builder_; }
  std::string constant(const Tensor& value) { return builder_.constant(value); }
  std::string number(int32_t value) { return constant(Tensor::scalar(value)); }

  std::string reserve(int32_t size) { return add("TensorListReserve", {number(-1), number(size)}); }
  std::string set(const std::string& list, int32_t index, const Tensor& item,
                  const Attrs& attributes = {}) {
    return add("TensorListSetItem", {list, number(index), constant(item)}, attributes);
  }
  std::string get(const std::string& list, int32_t index) {
    return add("TensorListGetItem", {list, number(index), number(-1)});
  }
  std::string stack(const std::string& list) { return add("TensorListStack", {list, number(-1)}); }

  // These return the flow of the latest array.
  std::string array(int32_t size, const Attrs& attributes = {}) {
    handle_ = add("TensorArrayV3", {number(size)}, attributes);
    return handle_ + ":1";
  }
  std::string store(const std::string& flow, int32_t index, const Tensor& item) {
    return add("TensorArrayWriteV3", {handle_, number(index), constant(item), flow});
  }
  std::string on_array(const std::string& op, std::vector<std::string> inputs) {
    inputs.insert(inputs.begin(), handle_);
    return add(op, inputs);
  }

  // Twice, since a second run meets the lists that the first one left.
  std::vector<Tensor> fetch_all(const std::vector<std::string>& names) {
    const Session session(builder_.build());
    const std::vector<Tensor> first = session.run(names, {});
    std::vector<Tensor> second = session.run(names, {});
    for (size_t i = 0; i < names.size(); ++i) EXPECT_TRUE(identical(second[i], first[i]));
    return second;
  }
  Tensor fetch(const std::string& name) { return fetch_all({name})[0]; }
  std::string error_from(const std::string& name) {
    return error_of([&] { fetch(name); });
  }

 private:
  GraphBuilder builder_;
  std::string handle_;
};

TEST_F(ListOps, AWriteLeavesTheListThatItWasGivenAlone) {
  const auto before =
      add("TensorListFromTensor", {constant(ints({2, 1}, {1, 2})), constant(ints({-1}))});
  const auto results = fetch_all(
      {stack(set(before, 0, ints({8}))), stack(set(before, 1, ints({9}))), stack(before)});
  EXPECT_TRUE(identical(results[0], ints({2, 1}, {8, 2})));
  EXPECT_TRUE(identical(results[1], ints({2, 1}, {1, 9})));
  EXPECT_TRUE(identical(results[2], ints({2, 1}, {1, 2})));
}

TEST_F(ListOps, UnwrittenItemsAreZerosShapedLikeTheOthers) {
  const auto list = set(reserve(2), 1, ints({3, 4}));
  EXPECT_TRUE(identical(fetch(get(list, 0)), ints({0, 0})));
  EXPECT_TRUE(identical(fetch(stack(list)), ints({2, 2}, {0, 0, 3, 4})));
  EXPECT_THAT(error_from(get(reserve(2), 0)), HasSubstr("not fully known"));
}

TEST_F(ListOps, ASplitIsUndoneByAConcat) {
  const Tensor whole = ints({3, 2}, {1, 2, 3, 4, 5, 6});
  const auto split = [&](const Ints& lengths) {
    return add("TensorListSplit", {constant(whole), constant(ints({-1, 2})),
                                   constant(longs({std::ssize(lengths)}, lengths))});
  };
  const auto list = split({1, 0, 2});
  const auto joined = add("TensorListConcat", {list});
  const auto results = fetch_all({get(list, 2), joined, joined + ":1"});
  EXPECT_TRUE(identical(results[0], ints({2, 2}, {3, 4, 5, 6})));
  EXPECT_TRUE(identical(results[1], whole));
  EXPECT_TRUE(identical(results[2], longs({3}, {1, 0, 2})));
  EXPECT_THAT(error_from(get(split({4, -1}), 0)), HasSubstr("do not add up"));
}

TEST_F(ListOps, AConcatGivesAnUnwrittenItemTheLengthThatIsGivenOrThatAllOthersHave) {
  const auto concat = [&](const std::string& list, const Ints& lengths) {
    return add("TensorListConcatV2",
               {list, number(-1), constant(longs({std::ssize(lengths)}, lengths))});
  };
  const auto list = set(reserve(3), 1, ints({3, 4}));
  EXPECT_TRUE(identical(fetch(concat(list, {})), ints({0, 0, 3, 4, 0, 0})));
  EXPECT_TRUE(identical(fetch(concat(list, {1, 9, 0})), ints({0, 3, 4})));
  EXPECT_THAT(error_from(concat(set(list, 0, ints({1})), {})), HasSubstr("item 2 has not been"));
  EXPECT_THAT(error_from(concat(reserve(0), {})), HasSubstr("no items"));
}

TEST_F(ListOps, AScatterLengthensItsListAndAGatherReadsAnyItemsThatAgreeInShape) {
  const auto list = add(
      "TensorListScatterIntoExistingList",
      {set(reserve(1), 0, ints({7, 8})), constant(ints({2, 1}, {1, 2})), constant(ints({3, 1}))});
  const auto gather = [&](const Tensor& indices) {
    return add("TensorListGather", {list, constant(indices), number(-1)});
  };
  EXPECT_TRUE(identical(fetch(gather(ints({2, 1, 3}))), ints({3, 1}, {0, 2, 1})));
  EXPECT_THAT(error_from(gather(ints({4}))), HasSubstr("index 4"));
  EXPECT_THAT(error_from(gather(ints({0, 1}))), HasSubstr("[2]"));
}

TEST_F(ListOps, PoppingGivesTheLastItemAndLeavesTheListThatItWasGivenAlone) {
  const auto empty = add("EmptyTensorList", {number(-1), number(-1)});
  auto list = empty;
  for (const int32_t i : {1, 2}) list = add("TensorListPushBack", {list, constant(ints({i}))});
  const auto popped = add("TensorListPopBack", {list, number(-1)});
  const auto results = fetch_all({popped + ":1", stack(popped), stack(list)});
  EXPECT_TRUE(identical(results[0], ints({2})));
  EXPECT_TRUE(identical(results[1], ints({1, 1}, {1})));
  EXPECT_TRUE(identical(results[2], ints({2, 1}, {1, 2})));
  EXPECT_TRUE(identical(fetch(add("TensorListPopBack", {reserve(1), constant(ints({2}))}) + ":1"),
                        ints({0, 0})));
  EXPECT_THAT(error_from(add("TensorListPopBack", {empty, number(-1)}) + ":1"), HasSubstr("empty"));
}

TEST_F(ListOps, PushingPastTheBoundIsAnError) {
  const auto push = [&](const std::string& list) {
    return add("TensorListPushBack", {list, number(7)});
  };
  const auto full = push(push(add("EmptyTensorList", {number(-1), number(2)})));
  EXPECT_TRUE(identical(fetch(stack(full)), ints({7, 7})));
  EXPECT_THAT(error_from(stack(push(full))), HasSubstr("max_num_elements 2"));
}

TEST_F(ListOps, TheElementShapeIsAsItWasGiven) {
  for (const Tensor& shape : {Tensor::scalar(-1), ints({-1, 3})}) {
    const auto list = add("TensorListReserve", {constant(shape), number(2)});
    const auto given = add("TensorListElementShape", {list}, {{"shape_type", DType::kInt32}});
    EXPECT_TRUE(identical(fetch(given), shape));
  }
}

TEST_F(ListOps, GradientsAreAddedAndZeroedItemByItem) {
  const Attrs of_floats{{"element_dtype", DType::kFloat32}};
  const auto reserve_floats = [&](int32_t size) {
    return builder().add("", "TensorListReserve", {number(-1), number(size)}, of_floats);
  };
  const auto stacked = [&](const std::string& list) {
    return builder().add("", "TensorListStack", {list, number(-1)}, of_floats);
  };
  const auto a = set(reserve_floats(3), 0, floats({1}, {1}));
  const auto b = set(set(reserve_floats(3), 0, floats({1}, {2})), 2, floats({1}, {5}));
  EXPECT_TRUE(identical(fetch(stacked(add("AddN", {a, b, a}))), floats({3, 1}, {4, 0, 5})));
  EXPECT_TRUE(identical(fetch(stacked(add("ZerosLike", {b}))), floats({3, 1}, {0, 0, 0})));
  EXPECT_THAT(error_from(stacked(add("AddN", {a, reserve_floats(2)}))), HasSubstr("3 and 2"));
  EXPECT_THAT(error_from(stacked(add("AddN", {a, set(a, 0, floats({2}, {1, 2}))}))),
              HasSubstr("[1] and [2]"));
  EXPECT_THAT(error_from(stacked(add("AddN", {a, constant(Tensor::scalar(1.0F))}))),
              HasSubstr("list"));
}

TEST_F(ListOps, AListGrowsOnlyIfAsked) {
  const auto longer = set(reserve(1), 4, ints({1}), {{"resize_if_index_out_of_bounds", true}});
  EXPECT_TRUE(identical(fetch(add("TensorListLength", {longer})), Tensor::scalar(5)));
  EXPECT_THAT(error_from(stack(set(reserve(1), 1, ints({1})))), HasSubstr("out of range"));
  EXPECT_THAT(error_from(get(reserve(1), -1)), HasSubstr("out of range"));
}

TEST_F(ListOps, ItemsMayDifferInShapeUntilTheyAreStacked) {
  const auto ragged = set(set(reserve(2), 0, ints({1})), 1, ints({2, 3}));
  EXPECT_TRUE(identical(fetch(get(ragged, 1)), ints({2, 3})));
  EXPECT_THAT(error_from(stack(ragged)), HasSubstr("[2]"));
  EXPECT_THAT(error_from(stack(set(reserve(1), 0, floats({}, {1})))), HasSubstr("holds int32"));
}

TEST_F(ListOps, AnArrayScattersAndGathers) {
  const auto empty = array(0, {{"dynamic_size", true}, {"identical_element_shapes", true}});
  const auto flow =
      on_array("TensorArrayScatterV3", {constant(ints({2, 0})), constant(ints({5, 6})), empty});
  EXPECT_TRUE(identical(fetch(on_array("TensorArraySizeV3", {flow})), Tensor::scalar(3)));
  EXPECT_TRUE(
      identical(fetch(on_array("TensorArrayReadV3", {number(2), flow})), Tensor::scalar(5)));
  EXPECT_TRUE(identical(fetch(on_array("TensorArrayGatherV3", {constant(ints({0, 1, 2})), flow})),
                        ints({6, 0, 5})));
}

TEST_F(ListOps, AnArrayRefusesWhatTensorFlowRefuses) {
  const auto error_reading = [&](int32_t index, const std::string& flow) {
    return error_from(on_array("TensorArrayReadV3", {number(index), flow}));
  };
  const auto flow = store(array(2, {{"element_shape", PartialShape{Ints{-1}}}}), 0, ints({1}));
  EXPECT_THAT(error_reading(1, flow), HasSubstr("not fully known"));
  EXPECT_THAT(error_reading(0, store(flow, 0, ints({2}))), HasSubstr("already been written"));
  EXPECT_THAT(error_reading(0, store(flow, 2, ints({2}))), HasSubstr("out of range"));
  EXPECT_THAT(error_reading(0, store(flow, 1, Tensor::scalar(2))), HasSubstr("element shape [?]"));
  EXPECT_THAT(error_reading(0, number(0)), HasSubstr("must be float32"));
}

}  // namespace
}  // namespace treadle::test

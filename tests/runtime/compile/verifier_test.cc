#include <gmock/gmock.h>

#include <functional>
#include <stdexcept>

#include "runtime/compile/passes.h"
#include "runtime/compile/verifier.h"
#include "tests/support/text_program.h"

namespace treadle::test {
namespace {

using Damage = std::function<void(TextProgram&)>;

// What the verifier says of a sound program once it has been damaged.
std::string verdict(TextProgram text, const Damage& damage) {
  text.verify();
  damage(text);
  try {
    text.verify();
  } catch (const std::logic_error& error) {
    return error.what();
  }
  return "sound";
}

TextProgram lowered() {
  return TextProgram(R"(
    x: float32[4,8] = argument
    w: float32[8,2] = weights
    i: int32[4,8] = argument
    p: float32[4,2] = matmul(x, w)
    q: float32[4,2] = add(p, p)
    s: float32[4,2] = softmax(q)
    return s)");
}

// `a` and `b` are of two branches, and `d` may replace `c`.
TextProgram allocated(bool parallel) {
  TextProgram text(R"(
    x: float32[8,8] = argument
    a: float32[8,8] = matmul(x, x)
    y: float32[8,8] = matmul(a, a)
    b: float32[8,8] = matmul(x, x)
    c: float32[8,8] = matmul(b, b)
    d: float32[8,8] = neg(c)
    z: float32[8,8] = matmul(d, d)
    return y, z)");
  text.program.parallel = parallel;
  text.make_kernels().run(plan_memory);
  return text;
}

#define EXPECT_CAUGHT(sound, damage, cause) \
  EXPECT_THAT(verdict(sound, [](TextProgram& t) { damage; }), testing::HasSubstr(cause))

TEST(Verifier, CatchesOperandsThatAreNotTheWorks) {
  EXPECT_CAUGHT(lowered(), t.step("p").inputs[0] = t.value("i"),
                "after the test, step 0 is wrong: input 0 is int32");
  EXPECT_CAUGHT(lowered(), t.step("p").inputs[1] = t.value("x"), "its work has 16 of float32");
  EXPECT_CAUGHT(lowered(), t.step("p").inputs.pop_back(), "it has 1 inputs");
  EXPECT_CAUGHT(lowered(),
                epilogue_of(t.step("p").work)->post_ops[0].kind = Epilogue::Kind::kAddChannel;
                epilogue_of(t.step("p").work)->size = 1, "its work has 3");
  EXPECT_CAUGHT(lowered(), t.step("q").inputs[0] = t.value("x"), "does not broadcast");
  EXPECT_CAUGHT(lowered(), t.program.values[t.value("x")].offset = 4, "a view leaves");
  EXPECT_CAUGHT(lowered(), t.program.phase = Phase::kFused, "it is a map");
}

TEST(Verifier, CatchesACopyOutOfBounds) {
  const auto padded = [] {
    return TextProgram(R"(
      x: float32[1,2,2,1] = argument
      zero: float32[] = weights
      y: float32[1,4,4,1] = pad(x, zero))");
  };
  EXPECT_CAUGHT(padded(), std::get<work::Copies>(t.step("y").work).copies[1].geometry.from = 1,
                "a copy leaves");
  EXPECT_CAUGHT(padded(), std::get<work::Copies>(t.step("y").work).copies[0].geometry.to = -1,
                "a copy leaves");
}

TEST(Verifier, CatchesAWrongOrder) {
  EXPECT_CAUGHT(lowered(), t.step("p").live = false, "needs step 0");
  EXPECT_CAUGHT(lowered(), t.step("q").inputs[0] = t.value("s"), "needs step 2");
  EXPECT_CAUGHT(lowered(), t.step("p").after = {1}, "needs step 1");
  EXPECT_CAUGHT(lowered(), t.step("s").outputs = t.step("p").outputs, "another writer");
  EXPECT_CAUGHT(lowered(), t.storage("x").place.kind = Place::Kind::kArena, "nothing writes");
}

TEST(Verifier, CatchesARaceForState) {
  TextProgram text(R"(
    a: resource[] = argument
    i: int32[] = argument
    write = array_write(a, i, i)
    size: int32[] = array_size(a))");
  EXPECT_CAUGHT(std::move(text.run(order_effects)), t.step("size").after.clear(), "may race");
}

TEST(Verifier, CatchesAnOperandInTheWrongMemory) {
  EXPECT_CAUGHT(lowered(), t.step("p").on_device = true, "wrong memory space");
  EXPECT_CAUGHT(allocated(false), t.storage("x").space = MemorySpace::kDevice, "never copied");
}

TEST(Verifier, CatchesBuffersThatOverlapWhileInUse) {
  EXPECT_CAUGHT(allocated(false), t.storage("c").place = t.storage("b").place, "step 3 may still");
  EXPECT_CAUGHT(allocated(false), t.storage("a").kept = true, "outlives the plan");
  EXPECT_CAUGHT(allocated(false), t.program.arena_bytes = 64, "leaves the arena");
  EXPECT_CAUGHT(allocated(false), t.step("y").scratch = t.storage("a").place;
                t.step("y").scratch.offset += 252;
                t.step("y").scratch_bytes = 8, "step 1 may still");
}

TEST(Verifier, CatchesReuseThatIsSoundOnlyInTheSerialOrder) {
  EXPECT_CAUGHT(allocated(false), t.program.parallel = true, "step 0 may still");
  EXPECT_CAUGHT(allocated(true), t.storage("b").place = t.storage("a").place, "step 0 may still");
}

TEST(Verifier, CatchesWorkInPlaceThatTheKernelDoesNotAllow) {
  EXPECT_CAUGHT(allocated(false), t.step("d").traits.in_place = 0, "step 4 may still");
  EXPECT_CAUGHT(allocated(false), t.storage("d").place.offset -= 4, "step 4 may still");
}

}  // namespace
}  // namespace treadle::test

#include "tools/cli/call/batches.h"

#include <algorithm>
#include <optional>

#include "tools/cli/base/fail.h"

namespace treadle::cli {
namespace {

// Nothing if the graph leaves it open.
std::optional<int64_t> fixed_first_size(const PartialShape& declared) {
  if (!declared.sizes || declared.sizes->empty() || declared.sizes->front() < 0) return {};
  return declared.sizes->front();
}

bool has_batch_axis(const FeedSource& source) {
  const PartialShape& declared = source.input().shape;
  if (source.shape().rank() == 0) return false;
  // What is typed for a tensor of unknown shape is a setting, such as a list of axes.
  if (!declared.sizes) return source.is_file();
  return !declared.sizes->empty() && fixed_first_size(declared) != source.shape()[0];
}

[[noreturn]] void refuse_fetch(const std::string& fetch, const std::string& evidence) {
  fail(
      "fetch '{}' has no batch axis: {}, so its batches cannot be joined; choose tensors with a "
      "row for each example with --fetch, or leave out --batch-size",
      fetch, evidence);
}

}  // namespace

Batches::Batches(const FeedOptions& options, int64_t batch_size, const Session& session,
                 const Goals& goals)
    : batch_size_(batch_size), sources_(open_feeds(options, session.graph(), goals)) {
  double bytes = 0;
  for (size_t i = 0; i < sources_.size(); ++i) {
    std::optional<int64_t> rows;
    if (has_batch_axis(sources_[i])) {
      divided_.push_back(i);
      rows_ = sources_[i].shape()[0];
      rows = std::min(rows_, batch_size);
    }
    bytes += sources_[i].bytes_to_read(rows);
    feeds_.names.push_back(sources_[i].input().name);
  }
  check_lengths();
  if (const auto limit = static_cast<double>(session.memory_limit()); bytes > limit) {
    fail("the inputs of one batch take {}, over the memory limit of {}; {}", format_bytes(bytes),
         format_bytes(limit),
         divides() && batch_size > 1 ? "give a smaller --batch-size" : "raise the limit");
  }
  check_fetches(session.graph(), goals);

  for (FeedSource& source : sources_) {
    feeds_.tensors.push_back(has_batch_axis(source) ? Tensor() : source.read_whole());
  }
  read_batch();
}

void Batches::check_lengths() const {
  for (const size_t index : divided_) {
    const FeedSource& source = sources_[index];
    const std::string& name = source.input().name;
    if (source.shape()[0] != rows_) {
      fail("input '{}' has {}, but '{}' has {}; each needs a row for every example", name,
           count_of(source.shape()[0], "row"), sources_[divided_.back()].input().name, rows_);
    }
    const std::optional<int64_t> fixed = fixed_first_size(source.input().shape);
    if (fixed && *fixed != batch_size_) {
      fail("the graph takes input '{}' only as {}; give --batch-size {}", name,
           to_string(source.input().shape), *fixed);
    }
    if (fixed && rows_ % batch_size_ != 0) {
      fail("the graph takes input '{}' only as {}, and it has {}; pad it to a multiple of {}", name,
           to_string(source.input().shape), count_of(rows_, "row"), *fixed);
    }
  }
}

// A run cannot show this where a fetch's size happens to be the batch's. A fixed size of 1 is left
// to the run, since a graph may have been written for one example at a time.
void Batches::check_fetches(const Graph& graph, const Goals& goals) const {
  const auto is_open = [&](size_t i) { return !fixed_first_size(sources_[i].input().shape); };
  if (!divides() || goals.fetches.empty() || !std::ranges::all_of(divided_, is_open)) return;
  for (const TensorInfo& fetch :
       inspect(graph, goals.fetches, feeds_.names, goals.targets).outputs) {
    if (fixed_first_size(fetch.shape).value_or(1) != 1) {
      refuse_fetch(fetch.name, fmt::format("it is {} for any batch", to_string(fetch.shape)));
    }
  }
}

void Batches::check_result(const std::string& fetch, const Tensor& result) const {
  const Shape& shape = result.shape();
  if (shape.rank() > 0 && shape[0] == end_ - start_) return;
  refuse_fetch(fetch, fmt::format("it is {} for a batch of {}", to_string(shape), end_ - start_));
}

bool Batches::advance() {
  if (end_ == rows_) return false;
  read_batch();
  return true;
}

void Batches::read_batch() {
  start_ = end_;
  end_ += std::min(batch_size_, rows_ - start_);
  try {
    for (const size_t i : divided_) feeds_.tensors[i] = sources_[i].read_rows(end_ - start_);
  } catch (const Error& error) {
    fail("{}: {}", describe(), error.what());
  }
}

std::string Batches::describe() const {
  if (start_ == end_) return "an empty batch";
  return start_ + 1 == end_ ? fmt::format("row {}", start_)
                            : fmt::format("rows {} to {}", start_, end_ - 1);
}

}  // namespace treadle::cli

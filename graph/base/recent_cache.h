#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace treadle {

// Up to a few thousand items, of which the least recently used goes first. An item that leaves is
// handed back, so that an owner can destroy it outside its lock. For one thread at a time.
template <class Item>
class RecentCache {
 public:
  explicit RecentCache(size_t capacity) : capacity_(capacity) {}
  RecentCache(const RecentCache&) = delete;
  RecentCache& operator=(const RecentCache&) = delete;

  // An item that was inserted with `hash` and `matches`, or null. It counts as used.
  template <class Matches>
  Item* find(const Matches& matches, uint64_t hash = 0) {
    const auto fits = [&](const Entry& entry) { return entry.hash == hash && matches(entry.item); };
    if (latest_ != nullptr && fits(*latest_)) return &latest_->item;
    for (Entry& entry : entries_) {
      if (&entry != latest_ && fits(entry)) return &use(entry);
    }
    return nullptr;
  }

  // Returns the item that has made room for it, if one had to.
  std::optional<Item> insert(Item item, uint64_t hash = 0) {
    std::optional<Item> oldest = entries_.size() == capacity_ ? take_oldest() : std::nullopt;
    use(entries_.emplace_back(Entry{hash, 0, std::move(item)}));
    return oldest;
  }

  std::optional<Item> take_oldest() {
    return take_oldest_beyond(0, [](const Item& /*item*/) { return true; });
  }

  // Of the items that match, if there are more than `kept`.
  template <class Matches>
  std::optional<Item> take_oldest_beyond(size_t kept, const Matches& matches) {
    Entry* found = nullptr;
    size_t count = 0;
    for (Entry& entry : entries_) {
      if (!matches(entry.item)) continue;
      ++count;
      if (found == nullptr || entry.used < found->used) found = &entry;
    }
    if (count <= kept) return std::nullopt;
    std::swap(*found, entries_.back());
    std::optional<Item> oldest = std::move(entries_.back().item);
    entries_.pop_back();
    latest_ = nullptr;
    return oldest;
  }

  // The item that was just found or inserted.
  Item& latest() const { return latest_->item; }

  // Unlike find(), it counts as no use.
  template <class Matches>
  bool contains(const Matches& matches) const {
    return std::ranges::any_of(entries_, matches, &Entry::item);
  }

 private:
  struct Entry {
    uint64_t hash;
    uint64_t used;  // the value of `uses_` then
    Item item;
  };

  Item& use(Entry& entry) {
    entry.used = ++uses_;
    latest_ = &entry;
    return entry.item;
  }

  size_t capacity_;
  std::vector<Entry> entries_;
  Entry* latest_ = nullptr;
  uint64_t uses_ = 0;
};

}  // namespace treadle

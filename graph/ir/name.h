#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace treadle {

// A node's name or its op. It shares its characters with its copies, because passes copy nodes far
// more often than they rename them.
class Name : public std::string_view {
 public:
  Name() = default;
  // NOLINTBEGIN(google-explicit-constructor): it stands in for a string
  Name(std::string_view text);
  Name(const std::string& text) : Name(std::string_view(text)) {}
  Name(const char* text) : Name(std::string_view(text)) {}
  // NOLINTEND(google-explicit-constructor)

  Name(const Name&) = default;
  Name(Name&& other) noexcept
      : std::string_view(std::exchange<std::string_view>(other, {})),
        owner_(std::move(other.owner_)) {}
  Name& operator=(Name other) noexcept {
    swap(other);
    owner_.swap(other.owner_);
    return *this;
  }
  ~Name() = default;

  std::string string() const { return std::string(*this); }

 private:
  friend class NamePool;
  using Block = std::shared_ptr<char[]>;  // NOLINT(modernize-avoid-c-arrays)

  Block owner_;
};

// Makes many names with few allocations. They may outlive it.
class NamePool {
 public:
  // It allocates that many bytes at a time, or what a longer name needs.
  explicit NamePool(size_t block_bytes = 8192) : block_bytes_(block_bytes) {}

  Name add(std::string_view text);

 private:
  size_t block_bytes_;
  Name::Block block_;
  std::span<char> room_;
};

}  // namespace treadle

// Where C meets C++: arguments are checked on the way in, and exceptions stop on the way out.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graph/base/fail.h"
#include "treadle/c_api.h"

namespace treadle::c {

// Call from a catch block.
treadle_status* status_of_exception() noexcept;

template <class Work>
treadle_status* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return status_of_exception();
  }
}

template <class T>
T* given(T* pointer, const char* argument) {
  if (pointer == nullptr) fail("the argument '{}' must not be NULL", argument);
  return pointer;
}

// Sets `*handle` to a new one that holds what `make` returns, or to null.
template <class Handle, class Make>
treadle_status* make_handle(Handle** handle, const Make& make) {
  return guarded([&] {
    if (handle == nullptr) fail("the last argument, which gets the new handle, must not be NULL");
    *handle = nullptr;
    *handle = new Handle{make()};
  });
}

template <class T>
std::span<T> array_of(T* items, size_t count, const char* argument) {
  return {count > 0 ? given(items, argument) : nullptr, count};
}

// An array of pointers, none of them null.
template <class T>
std::span<T* const> all_given(T* const* items, size_t count, const char* argument) {
  const std::span<T* const> all = array_of(items, count, argument);
  for (size_t i = 0; i < count; ++i) {
    if (all[i] == nullptr) fail("item {} of the argument '{}' must not be NULL", i, argument);
  }
  return all;
}

std::vector<std::string> names_of(const char* const* names, size_t count, const char* argument);

}  // namespace treadle::c

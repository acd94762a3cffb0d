// Throwing an Error with a formatted message, and how our types print in one.
#pragma once

#include <fmt/core.h>

#include <string_view>

#include "treadle/dtype.h"
#include "treadle/error.h"
#include "treadle/shape.h"

namespace treadle {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);

// Ops and kernels give the cause alone: the runtime puts the node in front of it.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... arguments) {
#if FMT_VERSION >= 100000
  throw_error(format.get(), fmt::make_format_args(arguments...));
#else
  throw_error(format, fmt::make_format_args(arguments...));
#endif
}

}  // namespace treadle

template <>
struct fmt::formatter<treadle::DType> : fmt::formatter<fmt::string_view> {
  format_context::iterator format(treadle::DType dtype, format_context& context) const;
};
template <>
struct fmt::formatter<treadle::Shape> : fmt::formatter<fmt::string_view> {
  format_context::iterator format(const treadle::Shape& shape, format_context& context) const;
};
template <>
struct fmt::formatter<treadle::PartialShape> : fmt::formatter<fmt::string_view> {
  format_context::iterator format(const treadle::PartialShape& shape,
                                  format_context& context) const;
};

#include "graph/base/fail.h"

#include <fmt/format.h>

namespace treadle {

void throw_error(fmt::string_view format, fmt::format_args arguments) {
  std::string message = fmt::vformat(format, arguments);
  // A name may hold a null byte, at which what() would end.
  for (size_t at = 0; (at = message.find('\0', at)) != std::string::npos;) {
    message.replace(at, 1, "\\x00");
  }
  throw Error(message);
}

}  // namespace treadle

fmt::format_context::iterator fmt::formatter<treadle::DType>::format(
    treadle::DType dtype, format_context& context) const {
  return formatter<string_view>::format(name_of(dtype), context);
}

fmt::format_context::iterator fmt::formatter<treadle::Shape>::format(
    const treadle::Shape& shape, format_context& context) const {
  return formatter<string_view>::format(treadle::to_string(shape), context);
}

fmt::format_context::iterator fmt::formatter<treadle::PartialShape>::format(
    const treadle::PartialShape& shape, format_context& context) const {
  return formatter<string_view>::format(treadle::to_string(shape), context);
}

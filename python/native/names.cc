#include "python/native/names.h"

namespace treadle::python {
namespace {

constexpr const char* kEscapes = "surrogateescape";

std::string to_name(nb::handle name) {
  if (!PyUnicode_Check(name.ptr())) {
    nb::raise_type_error("a name must be a str, not %s", nb::inst_name(name).c_str());
  }
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(name.ptr(), "utf-8", kEscapes));
  if (!bytes) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

std::vector<std::string> to_names(nb::handle names) {
  if (PyUnicode_Check(names.ptr())) return {to_name(names)};
  std::vector<std::string> result;
  for (const nb::handle name : names) result.push_back(to_name(name));
  return result;
}

nb::str to_str(std::string_view text) {
  PyObject* decoded =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), kEscapes);
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

}  // namespace treadle::python

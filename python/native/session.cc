#include "python/native/session.h"

#include <algorithm>
#include <span>

#include "python/native/names.h"

namespace treadle::python {
namespace {

bool is_name(nb::handle object) { return PyUnicode_Check(object.ptr()); }

bool is_list_or_tuple(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

std::span<PyObject* const> items_of(nb::handle list_or_tuple) {
  PyObject* sequence = list_or_tuple.ptr();
  return {PySequence_Fast_ITEMS(sequence), static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))};
}

// Runs no Python code, so the cache cannot change under a search.
bool same_name(nb::handle a, nb::handle b) {
  return a.is(b) || (is_name(a) && is_name(b) && PyUnicode_Compare(a.ptr(), b.ptr()) == 0);
}

bool same_fetches(nb::handle known, nb::handle given) {
  if (!is_list_or_tuple(known) || !is_list_or_tuple(given)) return same_name(known, given);
  return std::ranges::equal(items_of(known), items_of(given), same_name);
}

bool same_feeds(nb::handle known, nb::handle dict) {
  const std::span<PyObject* const> names = items_of(known);
  if (std::ssize(names) != PyDict_GET_SIZE(dict.ptr())) return false;
  Py_ssize_t position = 0;
  return std::ranges::all_of(names, [&](PyObject* name) {
    PyObject* key = nullptr;
    PyDict_Next(dict.ptr(), &position, &key, nullptr);
    return same_name(name, key);
  });
}

nb::dict to_dict(nb::handle feeds) {
  if (feeds.is_none()) return {};
  if (!nb::hasattr(feeds, "keys")) {
    nb::raise_type_error("feeds must map names to arrays, but is of type %s",
                         Py_TYPE(feeds.ptr())->tp_name);
  }
  nb::dict dict;
  dict.update(feeds);
  return dict;
}

}  // namespace

nb::object CachingSession::run(nb::handle fetches, nb::handle feeds, const Keywords& keywords) {
  if (!is_list_or_tuple(fetches) && !is_name(fetches) && !fetches.is_none()) {
    return run(nb::tuple(fetches), feeds, keywords);
  }
  if (!PyDict_CheckExact(feeds.ptr())) return run(fetches, to_dict(feeds), keywords);

  const Entry* found = entries_.find([&](const Entry& entry) {
    return same_fetches(entry.fetches, fetches) && same_feeds(entry.feeds, feeds);
  });
  if (found == nullptr) {
    const nb::object names = is_list_or_tuple(fetches) ? nb::tuple(fetches) : nb::borrow(fetches);
    const nb::tuple keys(feeds);
    entries_.insert({names, keys, std::make_shared<Call>(prepare(names, keys))});
    return run(fetches, feeds, keywords);  // searches again, as other threads have run meanwhile
  }
  const std::shared_ptr<Call> call = found->call;
  return (*call)(
      [&, position = Py_ssize_t{0}]() mutable {
        PyObject* value = nullptr;
        PyDict_Next(feeds.ptr(), &position, nullptr, &value);
        return value;
      },
      keywords);
}

Call CachingSession::prepare(nb::handle fetches, nb::handle feeds) const {
  return {session_, fetches.is_none() ? outputs_of(session_.graph()) : to_names(fetches),
          to_names(feeds), is_name(fetches)};
}

}  // namespace treadle::python

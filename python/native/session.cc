#include "python/native/session.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include <algorithm>

#include "python/native/arrays.h"
#include "python/native/gil.h"
#include "python/native/names.h"
#include "treadle/error.h"

namespace treadle::python {
namespace {

bool is_name(nb::handle object) { return PyUnicode_Check(object.ptr()); }

bool is_list_or_tuple(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

nb::handle item_of(nb::handle list_or_tuple, Py_ssize_t index) {
  PyObject* sequence = list_or_tuple.ptr();
  return PyList_Check(sequence) ? NB_LIST_GET_ITEM(sequence, index)
                                : NB_TUPLE_GET_ITEM(sequence, index);
}

// Runs no Python code, so the cache cannot change under a search.
bool same_name(nb::handle a, nb::handle b) {
  return a.is(b) || (is_name(a) && is_name(b) && PyUnicode_Compare(a.ptr(), b.ptr()) == 0);
}

// Whether they are in a form that same_names() takes.
bool are_comparable(nb::handle names) {
  return is_list_or_tuple(names) || is_name(names) || names.is_none();
}

nb::object frozen(nb::handle names) {
  return is_list_or_tuple(names) ? nb::tuple(names) : nb::borrow(names);
}

bool same_names(nb::handle known, nb::handle given) {
  if (!is_list_or_tuple(known) || !is_list_or_tuple(given)) return same_name(known, given);
  const Py_ssize_t count = Py_SIZE(known.ptr());
  if (count != Py_SIZE(given.ptr())) return false;
  for (Py_ssize_t i = 0; i < count; ++i) {
    if (!same_name(item_of(known, i), item_of(given, i))) return false;
  }
  return true;
}

bool same_feeds(nb::handle known, nb::handle dict) {
  const Py_ssize_t count = Py_SIZE(known.ptr());
  if (count != NB_DICT_GET_SIZE(dict.ptr())) return false;
  for (Py_ssize_t i = 0, position = 0; i < count; ++i) {
    PyObject* key = nullptr;
    PyDict_Next(dict.ptr(), &position, &key, nullptr);
    if (!same_name(NB_TUPLE_GET_ITEM(known.ptr(), i), key)) return false;
  }
  return true;
}

Session for_signature(const Session& session, nb::handle signature) {
  if (signature.is_none()) return session;
  if (!is_name(signature)) nb::raise_type_error("a signature is named by a str");
  return session.with_signature(to_names(signature)[0]);
}

// `columns` are pairs of a name and a column.
nb::dict feeds_by_column(nb::handle columns, const Graph& graph) {
  const nb::object convert = nb::module_::import_("treadle._conversion").attr("convert_column");
  nb::dict dict;
  for (const nb::handle column : columns) {
    const nb::object name = column[0];
    const TensorInfo input = describe_tensor(graph, to_names(name)[0]);
    if (dict.contains(name)) throw Error("two columns are named '" + input.name + "'; drop one");
    dict[name] =
        convert(name, column[1], input.dtype ? std::optional(name_of(*input.dtype)) : std::nullopt,
                input.shape.sizes ? input.shape.sizes->size() : 1);
  }
  return dict;
}

nb::dict to_dict(nb::handle feeds, const Session& session, nb::handle signature) {
  if (feeds.is_none()) return {};
  const nb::object columns = nb::module_::import_("treadle._frames").attr("columns_of")(feeds);
  if (!columns.is_none()) {
    return feeds_by_column(columns, for_signature(session, signature).graph());
  }
  if (!nb::hasattr(feeds, "keys")) {
    nb::raise_type_error("feeds must map names to arrays, but is of type %s",
                         nb::inst_name(feeds).c_str());
  }
  nb::dict dict;
  dict.update(feeds);
  return dict;
}

}  // namespace

nb::object CachingSession::run(nb::handle fetches, nb::handle feeds, nb::handle targets,
                               nb::handle signature, const Keywords& keywords) {
  if (!are_comparable(fetches)) return run(nb::tuple(fetches), feeds, targets, signature, keywords);
  if (!are_comparable(targets)) return run(fetches, feeds, nb::tuple(targets), signature, keywords);
  if (!PyDict_CheckExact(feeds.ptr())) {
    return run(fetches, to_dict(feeds, session_, signature), targets, signature, keywords);
  }

  const Entry* found = entries_.find([&](const Entry& entry) {
    return same_names(entry.fetches, fetches) && same_feeds(entry.feeds, feeds) &&
           same_names(entry.targets, targets) && same_name(entry.signature, signature);
  });
  if (found == nullptr) {
    Entry entry{frozen(fetches), nb::tuple(feeds), frozen(targets), nb::borrow(signature)};
    entry.call = std::make_shared<Call>(
        prepare(entry.fetches, entry.feeds, entry.targets, signature, /*plan_ahead=*/false));
    entries_.insert(std::move(entry));
    // It searches again, as other threads have run meanwhile.
    return run(fetches, feeds, targets, signature, keywords);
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

Call CachingSession::prepare(nb::handle fetches, nb::handle feeds, nb::handle targets,
                             nb::handle signature, bool plan_ahead) const {
  const Session session = for_signature(session_, signature);
  const auto listed = [](nb::handle names) {
    return names.is_none() ? std::vector<std::string>() : to_names(names);
  };
  const bool takes_outputs = fetches.is_none() && listed(targets).empty();
  return {session,          takes_outputs ? outputs_of(session.graph()) : listed(fetches),
          to_names(feeds),  listed(targets),
          is_name(fetches), plan_ahead};
}

void CachingSession::set_variables(const nb::dict& values) const {
  import_numpy();
  const std::vector<VariableInfo> variables = session_.graph().variables();
  std::vector<nb::object> arrays;  // which the tensors view
  Session::Feeds tensors;
  for (const auto [key, value] : values) {
    TensorInfo info{to_names(nb::make_tuple(key))[0]};
    const auto known = std::ranges::find(variables, info.name, &VariableInfo::name);
    if (known != variables.end()) info.dtype = known->dtype;
    tensors.emplace_back(info.name, view_feed(info, arrays.emplace_back(nb::borrow(value))));
  }
  without_gil([&] { session_.set_variables(tensors); });
}

}  // namespace treadle::python

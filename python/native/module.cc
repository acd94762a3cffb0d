// treadle._native. The calls of a hot loop end here; the rest is dressed in Python.
#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "python/native/arrays.h"
#include "python/native/errors.h"
#include "python/native/gil.h"
#include "python/native/gpu_arrays.h"
#include "python/native/kept_file.h"
#include "python/native/names.h"
#include "python/native/session.h"
#include "treadle/treadle.h"

namespace treadle::python {
namespace {

using namespace nb::literals;

nb::object to_dict(const ThreadReport& report) {
  const nb::handle dict(reinterpret_cast<PyObject*>(&PyDict_Type));
  nb::list limits;
  for (const ThreadLimit& limit : report.limits) {
    limits.append(dict("source"_a = limit.source, "threads"_a = limit.threads,
                       "skipped"_a = !limit.threads, "detail"_a = to_str(limit.detail)));
  }
  nb::list threads;
  for (const ThreadInfo& thread : report.threads) {
    threads.append(
        dict("id"_a = thread.id, "name"_a = to_str(thread.name), "treadle"_a = thread.treadle));
  }
  return dict("budget"_a = report.budget, "decided_by"_a = report.decided_by, "limits"_a = limits,
              "helpers_started"_a = report.helpers_started,
              "refused_starts"_a = report.refused_starts, "refusal"_a = report.refusal,
              "threads"_a = threads);
}

void bind_threads(nb::module_& module) {
  module.def(
      "set_num_threads", set_num_threads, "threads"_a,
      "Sets the thread budget of the process, which counts the calling thread.\n\n"
      "It reaches running sessions, and wins over every limit that Treadle finds. 0 returns\n"
      "to TREADLE_NUM_THREADS, or else to the smallest of those limits.");
  module.def("get_num_threads", get_num_threads, "The thread budget of the process.");
  module.def("get_explicit_num_threads", get_explicit_num_threads);
  module.def(
      "thread_report", [] { return to_dict(thread_report()); },
      "The budget, what decided it and the process's threads, as in `treadle threads --json`.");
}

nb::list to_tuples(const std::vector<TensorInfo>& tensors) {
  nb::list tuples;
  for (const TensorInfo& tensor : tensors) {
    const auto dtype = tensor.dtype ? std::optional(name_of(*tensor.dtype)) : std::nullopt;
    tuples.append(
        nb::make_tuple(to_str(tensor.name), dtype, tensor.shape.sizes, tensor.has_default));
  }
  return tuples;
}

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def_static("load",
                  [](const std::filesystem::path& path) {
                    return without_gil([&] { return Graph::load(path); });
                  })
      .def_static("parse",
                  [](const nb::bytes& content) {
                    const std::span bytes(static_cast<const std::byte*>(content.data()),
                                          content.size());
                    return without_gil([&] { return Graph::parse(bytes); });
                  })
      .def(
          "ends",
          [](const Graph& graph, nb::handle fetches, nb::handle targets) {
            const auto names = fetches.is_none() ? std::vector<std::string>() : to_names(fetches);
            const auto nodes = to_names(targets);
            const Inspection found = without_gil([&] { return inspect(graph, names, {}, nodes); });
            return nb::make_tuple(to_tuples(found.inputs), to_tuples(found.outputs));
          },
          "fetches"_a.none(), "targets"_a)
      .def("with_signature", &Graph::with_signature)
      .def_prop_ro("signatures",
                   [](const Graph& graph) {
                     nb::list keys;
                     for (const SignatureInfo& signature : graph.signatures()) {
                       keys.append(to_str(signature.key));
                     }
                     return keys;
                   })
      .def_prop_ro("signature_inputs",
                   [](const Graph& graph) {
                     std::vector<TensorInfo> inputs;
                     if (graph.signature() == nullptr) return nb::object(nb::none());
                     for (const SignatureInfo::End& input : graph.signature()->inputs) {
                       inputs.push_back(describe_tensor(graph, input.key));
                     }
                     return nb::object(to_tuples(inputs));
                   })
      .def_prop_ro("may_have_more_files",
                   [](const Graph& graph) { return graph.files().is_meta_graph; })
      .def("files", [](const Graph& graph) {
        const ModelFiles& files = graph.files();
        return nb::make_tuple(files.graph, files.is_saved_model, files.assets);
      });
}

void bind_kept_file(nb::module_& module) {
  nb::class_<KeptFile>(module, "KeptFile")
      .def(nb::init<>())
      .def("load", &KeptFile::load)
      .def("remember", &KeptFile::remember)
      .def("read", &KeptFile::read);
}

void bind_trace(nb::module_& module) {
  nb::class_<Trace>(module, "Trace", "What ran when, and on which thread. Each run appends to it.")
      .def(nb::init<>())
      .def("to_json", &Trace::to_json, "The events, in the format of Chrome and Perfetto.");
}

void bind_session(nb::module_& module) {
  nb::class_<CachingSession>(module, "Session")
      .def("__init__",
           [](CachingSession* self, const Graph& graph, const std::string& device, int inter_op,
              int intra_op, size_t memory_limit, bool allow_tf32, const std::string& precision) {
             const SessionOptions options{.inter_op = inter_op,
                                          .intra_op = intra_op,
                                          .memory_limit = memory_limit,
                                          .device = device,
                                          .allow_tf32 = allow_tf32,
                                          .precision = precision};
             new (self) CachingSession(without_gil([&] { return Session(graph, options); }));
           })
      .def("__init__",
           [](CachingSession* self, const CachingSession& original) {
             new (self) CachingSession(original.session());
           })
      .def_prop_ro(
          "device", [](const CachingSession& self) { return self.session().device().name; },
          "The device that the session got: 'cpu' or 'cuda:K'.")
      .def_prop_ro(
          "precision", [](const CachingSession& self) { return self.session().device().precision; },
          "What products may round their operands to: 'float32', or 'bfloat16' if that was asked "
          "for and can be had.")
      .def(
          "run",
          [](CachingSession& self, nb::handle fetches, nb::handle feeds, nb::handle targets,
             nb::handle signature, std::optional<double> timeout, Trace* trace,
             bool results_on_gpu) {
            return self.run(fetches, feeds, targets, signature, {timeout, trace, results_on_gpu});
          },
          "fetches"_a = nb::none(), "feeds"_a = nb::none(), nb::kw_only(), "targets"_a = nb::none(),
          "signature"_a = nb::none(), "timeout"_a = nb::none(), "trace"_a = nb::none(),
          "results_on_gpu"_a = false,
          "Computes `fetches` from `feeds`, a mapping from names to arrays or a frame.\n\n"
          "One name gives one array, and several give a list. None fetches the graph's outputs.\n"
          "`targets` are nodes to run for their effect, and with them None fetches nothing.\n"
          "`signature` is the key of another than the session's.\n"
          "After `timeout` seconds it raises Stopped. It appends its events to `trace`.\n"
          "On a GPU, feeds may be there too, and `results_on_gpu` gives GpuArrays.")
      .def(
          "save",
          [](const CachingSession& self, const std::filesystem::path& prefix) {
            without_gil([&] { self.session().save(prefix); });
          },
          "prefix"_a,
          "Writes the variables as a TensorFlow checkpoint, which appears whole or not at all.")
      .def(
          "restore",
          [](const CachingSession& self, const std::filesystem::path& checkpoint) {
            without_gil([&] { self.session().restore(checkpoint); });
          },
          "checkpoint"_a,
          "Sets the variables from a checkpoint: its prefix, one of its files, or its folder.")
      .def("_variable_names",
           [](const CachingSession& self) {
             nb::list names;
             for (const VariableInfo& variable : self.session().graph().variables()) {
               names.append(to_str(variable.name));
             }
             return names;
           })
      .def("_has_value",
           [](const CachingSession& self, nb::handle name) {
             return self.session().has_value(to_names(name)[0]);
           })
      .def("_has_values_to_save",
           [](const CachingSession& self) { return self.session().has_values_to_save(); })
      .def("_variable",
           [](const CachingSession& self, nb::handle name) {
             import_numpy();
             const std::string own = to_names(name)[0];
             return to_array(without_gil([&] { return self.session().variable(own); }));
           })
      .def("_set_variables", &CachingSession::set_variables);
}

nb::object call_with(Call& call, nb::handle inputs, const Keywords& keywords) {
  Py_ssize_t next = 0;
  PyObject* tuple = inputs.ptr();
  return call(
      [&] { return next < NB_TUPLE_GET_SIZE(tuple) ? NB_TUPLE_GET_ITEM(tuple, next++) : nullptr; },
      keywords);
}

// A bound __call__ would be looked up, and its arguments packed again, on every call.
PyObject* call_slot(PyObject* self, PyObject* inputs, PyObject* keywords) noexcept {
  try {
    // nanobind reads the keywords, and refuses an object that was never initialised.
    if (keywords != nullptr || !nb::inst_ready(self)) {
      return PyObject_Call(nb::getattr(self, "_call").ptr(), inputs, keywords);
    }
    return call_with(*nb::inst_ptr<Call>(self), inputs, {}).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

PyObject* bound_call_slot(PyObject* self, PyObject* arguments, PyObject* keywords) noexcept {
  try {
    if (NB_TUPLE_GET_SIZE(arguments) > 0 || (keywords != nullptr && PyDict_Size(keywords) > 0) ||
        !nb::inst_ready(self)) {
      PyErr_SetString(PyExc_TypeError, "a bound call is made by bind(), and takes no arguments");
      return nullptr;
    }
    return (*nb::inst_ptr<BoundCall>(self))().release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

int traverse_bound_call(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<BoundCall>(self)->traverse(visit, arg) : 0;
}

void bind_call(nb::module_& module) {
  static const PyType_Slot kBoundSlots[] = {
      {Py_tp_call, reinterpret_cast<void*>(bound_call_slot)},
      {Py_tp_traverse, reinterpret_cast<void*>(traverse_bound_call)},
      {}};
  const nb::class_<BoundCall> bound(module, "BoundCall", nb::type_slots(kBoundSlots));
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}};
  nb::class_<Call>(module, "Call", nb::type_slots(kSlots))
      .def(
          "__init__",
          [](Call* self, const CachingSession& session, nb::handle fetches, nb::handle feeds,
             nb::handle targets, nb::handle signature) {
            new (self)
                Call(session.prepare(fetches, feeds, targets, signature, /*plan_ahead=*/true));
          },
          "session"_a, "fetches"_a.none(), "feeds"_a, "targets"_a, "signature"_a.none())
      .def("bind", [](nb::object self,
                      const nb::args& inputs) { return BoundCall(std::move(self), inputs); })
      .def(
          "_call",
          [](Call& self, const nb::args& inputs, std::optional<double> timeout, Trace* trace,
             bool results_on_gpu) {
            return call_with(self, inputs, {timeout, trace, results_on_gpu});
          },
          "inputs"_a, "timeout"_a = nb::none(), "trace"_a = nb::none(), "results_on_gpu"_a = false);
}

}  // namespace
}  // namespace treadle::python

NB_MODULE(_native, module) {
  using namespace treadle::python;
  nb::set_leak_warnings(false);  // a daemon thread may well hold a session at exit
  module.attr("__version__") = treadle::version();
  bind_errors(module);
  bind_threads(module);
  bind_graph(module);
  bind_kept_file(module);
  bind_trace(module);
  bind_gpu_array(module);
  bind_session(module);
  bind_call(module);
}

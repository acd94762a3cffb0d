#include <algorithm>
#include <memory>

#include "runtime/api/c/boundary.h"
#include "runtime/api/c/handles.h"

using namespace treadle;
using namespace treadle::c;

namespace {

Session::Feeds named(std::vector<std::string> names, treadle_tensor* const* tensors,
                     const char* argument) {
  Session::Feeds feeds;
  for (const treadle_tensor* tensor : all_given(tensors, names.size(), argument)) {
    feeds.emplace_back(std::move(names[feeds.size()]), tensor->tensor);
  }
  return feeds;
}

}  // namespace

treadle_status* treadle_session_new(const treadle_graph* graph,
                                    const treadle_session_options* options,
                                    treadle_session** session) {
  return make_handle(session, [&] {
    return Session(given(graph, "graph")->graph,
                   options != nullptr ? options->options : SessionOptions());
  });
}

treadle_status* treadle_session_with_signature(const treadle_session* session, const char* key,
                                               treadle_session** other) {
  return make_handle(
      other, [&] { return given(session, "session")->session.with_signature(given(key, "key")); });
}

const char* treadle_session_device(const treadle_session* session) {
  return session->session.device().name.c_str();
}

treadle_status* treadle_session_run(const treadle_session* session, const char* const* fetches,
                                    size_t num_fetches, const char* const* feeds,
                                    treadle_tensor* const* inputs, size_t num_feeds,
                                    const char* const* targets, size_t num_targets,
                                    const treadle_run_options* options, treadle_tensor** results) {
  return guarded([&] {
    std::ranges::fill(array_of(results, num_fetches, "results"), nullptr);
    // They are made first, as nothing may fail once a run has changed the variables.
    std::vector<std::unique_ptr<treadle_tensor>> handles(num_fetches);
    for (auto& handle : handles) handle = std::make_unique<treadle_tensor>();

    RunOptions run = for_run(options);
    run.targets = names_of(targets, num_targets, "targets");
    std::vector<Tensor> tensors =
        given(session, "session")
            ->session.run(names_of(fetches, num_fetches, "fetches"),
                          named(names_of(feeds, num_feeds, "feeds"), inputs, "inputs"), run);
    for (size_t i = 0; i < num_fetches; ++i) {
      handles[i]->tensor = std::move(tensors[i]);
      results[i] = handles[i].release();
    }
  });
}

treadle_status* treadle_session_variable(const treadle_session* session, const char* name,
                                         treadle_tensor** value) {
  return make_handle(
      value, [&] { return given(session, "session")->session.variable(given(name, "name")); });
}

treadle_status* treadle_session_set_variables(const treadle_session* session,
                                              const char* const* names,
                                              treadle_tensor* const* values, size_t count) {
  return guarded([&] {
    given(session, "session")
        ->session.set_variables(named(names_of(names, count, "names"), values, "values"));
  });
}

treadle_status* treadle_session_save(const treadle_session* session, const char* prefix) {
  return guarded([&] { given(session, "session")->session.save(given(prefix, "prefix")); });
}

treadle_status* treadle_session_restore(const treadle_session* session, const char* checkpoint) {
  return guarded(
      [&] { given(session, "session")->session.restore(given(checkpoint, "checkpoint")); });
}

void treadle_session_free(treadle_session* session) { delete session; }

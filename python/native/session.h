#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "graph/base/recent_cache.h"
#include "python/native/call.h"

namespace treadle::python {

// The base of treadle.Session. Any thread that holds the GIL may use it.
class CachingSession {
 public:
  explicit CachingSession(Session session) : session_(std::move(session)) {}

  const Session& session() const { return session_; }

  nb::object run(nb::handle fetches, nb::handle feeds, nb::handle targets, nb::handle signature,
                 const Keywords& keywords);

  // `fetches` is a name, names, or None for the graph's outputs. `targets` is the same, with None
  // for none, and `signature` is a key, or None for the session's.
  Call prepare(nb::handle fetches, nb::handle feeds, nb::handle targets, nb::handle signature,
               bool plan_ahead) const;

  void set_variables(const nb::dict& values) const;

 private:
  // A call, under the very objects that named it: a loop passes the same ones each time.
  struct Entry {
    nb::object fetches;  // None, a name or a tuple
    nb::object feeds;
    nb::object targets;
    nb::object signature;
    std::shared_ptr<Call> call;
  };

  Session session_;
  RecentCache<Entry> entries_{32};
};

}  // namespace treadle::python

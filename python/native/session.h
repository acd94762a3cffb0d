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

  nb::object run(nb::handle fetches, nb::handle feeds, const Keywords& keywords);

  // `fetches` is a name, names, or None for the graph's outputs.
  Call prepare(nb::handle fetches, nb::handle feeds) const;

 private:
  // A call, under the very objects that named it: a loop passes the same ones each time.
  struct Entry {
    nb::object fetches;  // None, a name or a tuple
    nb::object feeds;
    std::shared_ptr<Call> call;
  };

  Session session_;
  RecentCache<Entry> entries_{32};
};

}  // namespace treadle::python

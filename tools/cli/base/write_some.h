#pragma once

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>

namespace treadle::cli {

// write(), except that it waits for room in a pipe that the parent process has made non-blocking.
inline ssize_t write_some(int descriptor, const void* bytes, size_t size) {
  for (;;) {
    const ssize_t count = ::write(descriptor, bytes, size);
    if (count >= 0 || errno != EAGAIN) return count;
    pollfd room = {.fd = descriptor, .events = POLLOUT};
    ::poll(&room, 1, -1);
  }
}

}  // namespace treadle::cli

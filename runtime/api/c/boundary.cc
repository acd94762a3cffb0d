#include "runtime/api/c/boundary.h"

#include <new>

struct treadle_status {
  int code;
  std::string message;
};

namespace treadle::c {
namespace {

// It needs no memory, and its message is short enough to own none.
treadle_status* out_of_memory() {
  static treadle_status status{TREADLE_OUT_OF_MEMORY, "out of memory"};
  return &status;
}

treadle_status* new_status(int code, const char* message) noexcept {
  try {
    return new treadle_status{code, message};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  }
}

}  // namespace

treadle_status* status_of_exception() noexcept {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const Stopped& stopped) {
    return new_status(TREADLE_STOPPED, stopped.what());
  } catch (const std::exception& error) {
    return new_status(TREADLE_ERROR, error.what());
  }
}

std::vector<std::string> names_of(const char* const* names, size_t count, const char* argument) {
  const std::span<const char* const> all = all_given(names, count, argument);
  return {all.begin(), all.end()};
}

}  // namespace treadle::c

int treadle_status_code(const treadle_status* status) {
  return status != nullptr ? status->code : TREADLE_OK;
}

const char* treadle_status_message(const treadle_status* status) {
  return status != nullptr ? status->message.c_str() : "";
}

void treadle_status_free(treadle_status* status) {
  if (status != treadle::c::out_of_memory()) delete status;
}

#include "runtime/device/transfers.h"

namespace treadle {

void Transfers::upload(void* to, const void* from, size_t bytes) {
  if (bytes > 0) complete([&](DeviceStream& stream) { stream.upload(to, from, bytes); });
}

void Transfers::download(void* to, const void* from, size_t bytes) {
  if (bytes > 0) complete([&](DeviceStream& stream) { stream.download(to, from, bytes); });
}

void Transfers::wait_for_program(void* stream) {
  complete([&](DeviceStream& own) { own.wait_for_program(stream); });
}

void Transfers::complete(FunctionRef<void(DeviceStream&)> enqueue) {
  check_not_forked();
  if (!stream_) stream_ = device_->make_stream();
  if (!done_) done_ = device_->make_event(false);
  try {
    enqueue(*stream_);
    stream_->record(*done_);
    done_->wait();
  } catch (...) {
    stream_->drain();
    throw;
  }
}

}  // namespace treadle

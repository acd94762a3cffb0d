#include "python/native/kept_file.h"

#include <fcntl.h>
#include <isa-l/crc64.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <memory>

#include "python/native/gil.h"
#include "treadle/error.h"

namespace treadle::python {
namespace {

// One call maps pages in half the time of a fault for each. It is only advice.
void populate(char* data, size_t size) {
  constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack
  const size_t before = reinterpret_cast<uintptr_t>(data) % getpagesize();
  madvise(data - before, size + before, kPopulateWrite);
}

size_t size_of_file(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw Error("cannot tell the size of the graph's file");
  return status.st_size;
}

uint64_t checksum(uint64_t so_far, const char* data, size_t size) {
  return crc64_ecma_refl(so_far, reinterpret_cast<const unsigned char*>(data), size);
}

// To touch a mapped page that the file no longer has raises SIGBUS. The kernel gives an error
// instead, so it is made to do the copying.
class CopyingPipe {
 public:
  CopyingPipe() {
    if (pipe2(ends_.data(), O_CLOEXEC | O_NONBLOCK) == 0) return;
    PyErr_SetFromErrno(PyExc_OSError);
    throw nb::python_error();
  }
  CopyingPipe(const CopyingPipe&) = delete;
  CopyingPipe& operator=(const CopyingPipe&) = delete;
  ~CopyingPipe() {
    for (const int end : ends_) close(end);
  }

  bool copy(const char* from, char* to, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t part = write(ends_[1], from + done, size - done);  // as much as the pipe holds
      if (part <= 0 || read(ends_[0], to + done, part) != part) return false;
      done += part;
    }
    return true;
  }

 private:
  std::array<int, 2> ends_{};
};

}  // namespace

Tensor KeptFile::read_and_remember(int descriptor, size_t size) {
  constexpr size_t kWorthMapping = 256 << 10;
  constexpr size_t kCachedBytes = 256 << 10;
  void* mapping = size >= kWorthMapping ? mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0)
                                        : MAP_FAILED;
  if (mapping != MAP_FAILED) data_ = static_cast<char*>(mapping);
  size_ = size;
  Tensor content = Tensor::uninitialized(DType::kUInt8, {static_cast<int64_t>(size)});
  auto* bytes = static_cast<char*>(content.data());
  for (size_t done = 0; done < size;) {
    const size_t wanted = std::min(size - done, kCachedBytes);
    populate(bytes + done, wanted);
    const ssize_t part = pread(descriptor, bytes + done, wanted, static_cast<off_t>(done));
    if (part <= 0) throw Error("cannot read the graph's file to its end");
    if (data_ != nullptr) checksum_ = checksum(checksum_, bytes + done, part);
    done += part;
  }
  if (data_ == nullptr) copy_ = content;
  return content;
}

std::optional<Graph> KeptFile::load(const std::filesystem::path& path) {
  return without_gil([&]() -> std::optional<Graph> {
    constexpr size_t kLargestGraph = size_t{1} << 31;
    // To open a pipe and close it again would break it for its writer.
    if (std::error_code ignored; !is_regular_file(path, ignored)) return std::nullopt;
    const std::unique_ptr<FILE, int (*)(FILE*)> file(std::fopen(path.c_str(), "re"), std::fclose);
    try {
      if (!file) return std::nullopt;
      const size_t size = size_of_file(fileno(file.get()));
      if (size > kLargestGraph) return std::nullopt;
      Tensor content = read_and_remember(fileno(file.get()), size);
      return data_ != nullptr ? Graph::adopt(std::move(content))
                              : Graph::parse(std::as_bytes(content.values<uint8_t>()));
    } catch (const Error&) {
      return std::nullopt;
    }
  });
}

void KeptFile::remember(int descriptor) {
  without_gil([&] { read_and_remember(descriptor, size_of_file(descriptor)); });
}

KeptFile::~KeptFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

std::optional<nb::bytes> KeptFile::read() const {
  if (data_ == nullptr) return nb::bytes(copy_.data(), size_);
  auto content =
      nb::steal<nb::bytes>(PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size_)));
  if (!content.is_valid()) throw nb::python_error();
  char* bytes = PyBytes_AsString(content.ptr());
  const CopyingPipe pipe;
  const bool unchanged = without_gil([&] {
    const bool whole = pipe.copy(data_, bytes, size_);
    madvise(data_, size_, MADV_DONTNEED);  // or the pages would stay in the resident size
    return whole && checksum(0, bytes, size_) == checksum_;
  });
  return unchanged ? std::optional(std::move(content)) : std::nullopt;
}

}  // namespace treadle::python

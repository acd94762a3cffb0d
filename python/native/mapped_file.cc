#include "python/native/mapped_file.h"

#include <fcntl.h>
#include <isa-l/crc64.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>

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

std::unique_ptr<MappedFile> MappedFile::map(int descriptor, size_t size) {
  std::unique_ptr<MappedFile> file(new MappedFile);
  void* data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  if (data == MAP_FAILED) return nullptr;
  file->data_ = static_cast<char*>(data);
  file->size_ = size;
  return file;
}

Tensor MappedFile::read_and_remember(int descriptor) {
  Tensor content = Tensor::uninitialized(DType::kUInt8, {static_cast<int64_t>(size_)});
  auto* bytes = static_cast<char*>(content.data());
  constexpr size_t kCachedBytes = 256 << 10;
  for (size_t done = 0; done < size_;) {
    const size_t wanted = std::min(size_ - done, kCachedBytes);
    populate(bytes + done, wanted);
    const ssize_t part = pread(descriptor, bytes + done, wanted, static_cast<off_t>(done));
    if (part <= 0) throw Error("cannot read the graph's file to its end");
    checksum_ = checksum(checksum_, bytes + done, part);
    done += part;
  }
  return content;
}

Graph MappedFile::load(int descriptor) {
  return without_gil([&] { return Graph::adopt(read_and_remember(descriptor)); });
}

void MappedFile::remember(int descriptor) {
  without_gil([&] { read_and_remember(descriptor); });
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

std::optional<nb::bytes> MappedFile::read() const {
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

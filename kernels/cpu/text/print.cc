#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>
#include <iterator>
#include <limits>

#include "graph/base/dispatch.h"
#include "kernels/cpu/base/kernel_for.h"
#include "kernels/cpu/base/text_store.h"

namespace treadle {
namespace {

// A tensor as TensorFlow shows it: in nested brackets, without the middle of a long axis.
class Summary {
 public:
  Summary(const TensorType& type, const std::byte* data, int64_t shown, std::pmr::string& out)
      : type_(type),
        data_(data),
        shown_(shown < 0 ? type.shape.elements() : std::min(shown, type.shape.elements())),
        out_(out) {}

  // The slice that is the `index`th of those from `axis` on.
  void write(int axis = 0, int64_t index = 0) {
    const int rank = type_.shape.rank();
    if (axis == rank) return write_element(index);
    const int64_t size = type_.shape[axis];
    out_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      const bool skips = i == shown_ && size > 2 * shown_;
      if (i > 0 || skips) {
        out_.append(rank - axis - 1, '\n');
        out_.append(axis + 1 == rank ? 1 : axis + 1, ' ');
      }
      if (skips) {
        write_gap();
        i = size - shown_ - 1;
      } else {
        write(axis + 1, index * size + i);
      }
    }
    out_ += ']';
  }

 private:
  void write_gap() { out_ += "..."; }

  void write_element(int64_t index) {
    if (shown_ == 0) return write_gap();
    if (type_.dtype == DType::kBool) {
      return out_.push_back(data_[index] == std::byte{0} ? '0' : '1');
    }
    dispatch<float, double, int32_t, int64_t, uint8_t, int8_t, int16_t, uint16_t, uint32_t,
             uint64_t, std::string_view>(
        type_.dtype, [&]<class T>(T) { write_value(reinterpret_cast<const T*>(data_)[index]); });
  }

  // A float has as many digits as always survive, or more if it would not be read back from those.
  template <class T>
  void write_value(T number) {
    const size_t start = out_.size();
    if constexpr (std::is_floating_point_v<T>) {
      using Limits = std::numeric_limits<T>;
      fmt::format_to(std::back_inserter(out_), "{:.{}g}", number, Limits::digits10);
      T read{};
      std::from_chars(out_.data() + start, out_.data() + out_.size(), read);
      if (read == number) return;
      out_.resize(start);
      fmt::format_to(std::back_inserter(out_), "{:.{}g}", number, Limits::max_digits10);
    } else {
      fmt::format_to(std::back_inserter(out_), "{}", number);
    }
  }

  void write_value(std::string_view text) {
    constexpr std::string_view kEscaped = "\n\r\t\"'\\";
    constexpr std::string_view kLetters = "nrt\"'\\";
    out_ += '"';
    for (const char character : text) {
      const auto code = static_cast<unsigned char>(character);
      if (const size_t at = kEscaped.find(character); at != std::string_view::npos) {
        out_ += {'\\', kLetters[at]};
      } else if (code < ' ' || code == 0x7f) {
        fmt::format_to(std::back_inserter(out_), "\\{:03o}", code);
      } else {
        out_ += character;
      }
    }
    out_ += '"';
  }

  const TensorType& type_;
  const std::byte* data_;
  int64_t shown_;
  std::pmr::string& out_;
};

KernelPtr printer_of(const work::Print::Message& work) {
  return make_kernel({.cost = 500}, [work](const KernelContext& context) {
    std::pmr::string text(work.texts[0], context.memory);
    for (int i = 0; i < std::ssize(work.inputs); ++i) {
      Summary(work.inputs[i], context.input(i), work.shown, text).write();
      text += work.texts[i + 1];
    }
    *context.output<std::string_view>() = context.text->keep(text);
  });
}

KernelPtr printer_of(const work::Print::Elements& work) {
  const auto run = [work](const KernelContext& context, int64_t begin, int64_t end) {
    std::array<char, 1024> text;  // the op bounds the width and the precision
    for (int64_t i = begin; i < end; ++i) {
      std::string_view& out = context.output<std::string_view>()[i];
      if (work.dtype == DType::kBool) {
        out = context.input<uint8_t>(0)[i] != 0 ? "true" : "false";
        continue;
      }
      const auto print = [&](auto number) {
        return std::snprintf(text.data(), text.size(), work.format.c_str(), number);
      };
      const int size = work.dtype == DType::kInt64 ? print(context.input<int64_t>(0)[i])
                                                   : print(context.input<double>(0)[i]);
      out = context.text->keep({text.data(), std::min<size_t>(size, text.size() - 1)});
    }
  };
  return make_range_kernel(work.count, 100, run);
}

}  // namespace

KernelPtr kernel_for(const work::Print& work) {
  return std::visit([](const auto& what) { return printer_of(what); }, work.what);
}

}  // namespace treadle

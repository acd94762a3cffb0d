#include "kernels/ops/refusals.h"

#include <algorithm>
#include <initializer_list>

namespace treadle {

std::optional<std::string_view> refusal_of(std::string_view op) {
  const auto has_any = [&](std::initializer_list<std::string_view> parts) {
    return std::ranges::any_of(
        parts, [&](std::string_view part) { return op.find(part) != std::string_view::npos; });
  };
  if (has_any({"Jpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeImage", "DecodeWebP"}) &&
      op.starts_with("Decode")) {
    return "image decoders are not supported; decode the image first";
  }
  if (op.starts_with("Parse") && has_any({"Example"})) {
    return "parsing of Example records is not supported; take the features out of them first";
  }
  if (has_any({"Tokeniz", "Sentencepiece", "StringSplit", "RegexSplit", "StringNGrams"})) {
    return "tokenizers are not supported; split the text first";
  }
  if (has_any({"Quantized", "Requantiz", "QuantizeV2", "QuantizeDown"})) {
    return "quantized compute ops are not supported; use the model's float graph";
  }
  return std::nullopt;
}

}  // namespace treadle

// GraphDefs in each of their forms, for the reader's tests.
#pragma once

#include <zlib.h>

#include <span>
#include <string>
#include <string_view>

#include "treadle/error.h"
#include "treadle/graph.h"

namespace treadle {

// Has something of every kind that the reader allocates for.
inline constexpr std::string_view kSampleGraph = R"(
node { name: "x" op: "Placeholder" device: "/device:GPU:7"
       attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "a/name/too/long/to/be/stored/inline" op: "Const"
       attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { dim { size: 2 } }
                                            float_val: 1.5 } } } }
node { name: "message" op: "Const"
       attr { key: "value" value { tensor { dtype: DT_STRING
                                            string_val: "a text too long to be stored inline" } } } }
node { name: "y" op: "PartitionedCall"
       input: ["x", "a/name/too/long/to/be/stored/inline:0", "^message"]
       attr { key: "f" value { func { name: "sum" } } }
       attr { key: "Tin" value { list { type: [DT_FLOAT, DT_FLOAT] } } }
       attr { key: "Tout" value { list { type: DT_COMPLEX64 } } } }
library { function {
  signature { name: "sum" input_arg { name: "a" } input_arg { name: "b" } output_arg { name: "c" } }
  node_def { name: "add" op: "AddV2" input: ["a", "b"] }
  ret { key: "c" value: "add:z:0" } } }
versions { producer: 2129 }
)";

inline Graph parse(std::string_view bytes) { return Graph::parse(std::as_bytes(std::span(bytes))); }

// The message of the Error that `load` throws.
std::string refusal_of(const auto& load) {
  try {
    load();
  } catch (const Error& error) {
    return error.what();
  }
  return "(loaded)";
}

inline std::string refusal(std::string_view bytes) {
  return refusal_of([&] { parse(bytes); });
}

inline std::string gzip(std::string plain) {
  constexpr int kWriteGzip = 16;
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + kWriteGzip, 8,
               Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, plain.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(plain.data());
  stream.avail_in = static_cast<uInt>(plain.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

}  // namespace treadle

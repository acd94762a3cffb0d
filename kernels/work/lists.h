// Work on TensorFlow 2's tensor lists and TensorFlow 1's TensorArrays. Indices and sizes are int32.
#pragma once

#include <cstdint>

#include "graph/base/tensor_type.h"
#include "kernels/work/item_shape.h"

namespace treadle {

struct ListRules {
  DType dtype = DType::kFloat32;
  ItemShape shape;
  int64_t bound = -1;  // on the length that pushing may reach, unless it is -1
  // These are a TensorArray's.
  bool grows = false;       // a write past the end lengthens it
  bool write_once = false;  // a second write to a slot is an error
  bool uniform = false;     // the first item settles the shape of all
};

namespace work {

// A list is a value, so each change gives a new one. An item that is read has a dynamic shape.
struct List {
  enum class Operation : uint8_t {
    kReserve,       // element shape, length -> list
    kEmpty,         // element shape, bound on the length -> list
    kFromTensor,    // tensor, element shape -> list
    kGet,           // list, index, element shape -> item
    kSet,           // list, index, item -> list
    kSetOrExtend,   // the same, where an index past the end lengthens the list
    kPush,          // list, item -> list
    kPop,           // list, element shape -> list, item
    kStack,         // list, element shape -> tensor
    kGather,        // list, indices, element shape -> tensor
    kScatter,       // list, indices, tensor -> list, lengthened if need be
    kSplit,         // tensor, element shape, int64 lengths -> list
    kConcat,        // list, element shape, int64 lengths of unwritten items -> tensor, lengths
    kElementShape,  // list -> what a ShapeOperand reads
    kLength,        // list -> int32
    // These see lists as gradients, in which an unwritten item stands for zeros.
    kZerosLike,  // list -> list
    kAdd,        // list, list -> list
  };

  Operation operation;
  TensorType tensor;  // that is written; of one that is read, only the type
  ShapeOperand element_shape;
  int64_t length = -1;  // of the indices or the lengths; for kStack the list's, unless it is -1
};

// An array is a resource, which all but the first change in place.
struct Array {
  enum class Operation : uint8_t {
    kCreate,   // size -> handle
    kRead,     // handle, index -> item
    kWrite,    // handle, index, item
    kGather,   // handle, indices -> tensor
    kScatter,  // handle, indices, tensor
    kConcat,   // handle -> tensor, int64 lengths; the rules' shape is that of a row
    kSplit,    // handle, int64 lengths, tensor
    kSize,     // handle -> int32
  };

  Operation operation;
  ListRules
      rules;    // of a new array; for the others, the type and the element shape that they expect
  Shape shape;  // of what is written, or of the indices to gather
  bool clear_after_read = true;
  int64_t parts = 0;  // of kSplit
};

}  // namespace work

}  // namespace treadle

/* Treadle for C99, and for any language that can call C. Link with `pkg-config --libs treadle`.
 *
 * Every type is an opaque handle or a number, and options are set by functions, so a program that
 * was built with this header works with every later library of the same soname.
 *
 * Faults. A function that returns `treadle_status*` gives NULL for success. After a failure, every
 *   handle works as before, and what would have been made is NULL. Such a function refuses a NULL
 *   where none is allowed; the others must not be given one. No exception leaves the library.
 * Ownership. The caller frees each status, and each handle that it got through its last argument,
 *   in any order. A `_free` function ignores NULL. Any other pointer that is returned is borrowed,
 *   and lives as long as the handle that it came from. Names, paths and arrays are copied.
 * Threads. Any number of threads may pass a handle as const at once. One that passes it otherwise
 *   must be its only user. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "treadle/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Such as "0.1.0". */
TREADLE_API const char* treadle_version(void);

/* The thread budget of the process, which counts the caller. Any thread may set it, also during
 * runs. 0 returns to the default, and a negative count is ignored. */
TREADLE_API void treadle_set_num_threads(int threads);
TREADLE_API int treadle_get_num_threads(void);

/* ---- Statuses ---- */

typedef struct treadle_status treadle_status;

enum {
  TREADLE_OK = 0,      /* the code of NULL */
  TREADLE_ERROR = 1,   /* a fault in a graph, an argument or a run */
  TREADLE_STOPPED = 2, /* by the options of the run */
  TREADLE_OUT_OF_MEMORY = 3
};

/* Both take NULL. The message names the node, the cause and, where there is one, the remedy. */
TREADLE_API int treadle_status_code(const treadle_status* status);
TREADLE_API const char* treadle_status_message(const treadle_status* status);
TREADLE_API void treadle_status_free(treadle_status* status);

/* ---- Tensors ---- */

/* A dense array in row-major order. */
typedef struct treadle_tensor treadle_tensor;

/* The types of elements, with the numbers that TensorFlow gives them. */
enum {
  TREADLE_UNKNOWN_TYPE = 0, /* only in a treadle_tensor_info */
  TREADLE_FLOAT32 = 1,
  TREADLE_FLOAT64 = 2,
  TREADLE_INT32 = 3,
  TREADLE_UINT8 = 4,
  TREADLE_INT16 = 5,
  TREADLE_INT8 = 6,
  TREADLE_STRING = 7,
  TREADLE_COMPLEX64 = 8,
  TREADLE_INT64 = 9,
  TREADLE_BOOL = 10, /* one byte, 0 or 1 */
  TREADLE_BFLOAT16 = 14,
  TREADLE_UINT16 = 17,
  TREADLE_FLOAT16 = 19,
  TREADLE_UINT32 = 22,
  TREADLE_UINT64 = 23
};

/* With elements of its own. A scalar has rank 0, and then `sizes` may be NULL. */
TREADLE_API treadle_status* treadle_tensor_zeros(int dtype, int rank, const int64_t* sizes,
                                                 treadle_tensor** tensor);

/* Wraps the caller's memory, which must be aligned to the element size and stay valid while the
 * tensor, or a call that was given it, is used. Not for strings. */
TREADLE_API treadle_status* treadle_tensor_view(int dtype, int rank, const int64_t* sizes,
                                                void* data, treadle_tensor** tensor);

/* Copies one string for each element. If `lengths` is NULL, each ends at its first zero byte. */
TREADLE_API treadle_status* treadle_tensor_of_strings(int rank, const int64_t* sizes,
                                                      const char* const* strings,
                                                      const size_t* lengths,
                                                      treadle_tensor** tensor);

TREADLE_API int treadle_tensor_dtype(const treadle_tensor* tensor);
TREADLE_API int treadle_tensor_rank(const treadle_tensor* tensor);
TREADLE_API const int64_t* treadle_tensor_sizes(const treadle_tensor* tensor);
TREADLE_API int64_t treadle_tensor_elements(const treadle_tensor* tensor);

/* The elements, to read or to write. NULL for strings. */
TREADLE_API void* treadle_tensor_data(const treadle_tensor* tensor);

/* One string, which need not end with a zero byte. NULL, and a length of 0, if there is none. */
TREADLE_API const char* treadle_tensor_string(const treadle_tensor* tensor, int64_t index,
                                              size_t* length);

TREADLE_API void treadle_tensor_free(treadle_tensor* tensor);

/* ---- Graphs ---- */

/* A graph with its weights, which all its sessions share. */
typedef struct treadle_graph treadle_graph;

/* Reads a SavedModel, a checkpoint with its MetaGraph, or a GraphDef. */
TREADLE_API treadle_status* treadle_graph_load(const char* path, treadle_graph** graph);

/* The same from memory. It keeps no reference to `bytes`, and has no checkpoint. */
TREADLE_API treadle_status* treadle_graph_parse(const void* bytes, size_t size,
                                                treadle_graph** graph);

/* The keys of its signatures. NULL past the last. */
TREADLE_API size_t treadle_graph_num_signatures(const treadle_graph* graph);
TREADLE_API const char* treadle_graph_signature(const treadle_graph* graph, size_t index);

/* Another handle, whose names are the keys of that signature before those of tensors. At first the
 * signature is "serving_default", or the only one. */
TREADLE_API treadle_status* treadle_graph_with_signature(const treadle_graph* graph,
                                                         const char* key, treadle_graph** other);

TREADLE_API void treadle_graph_free(treadle_graph* graph);

/* ---- Inspection ---- */

/* What some fetches need, and whether they will run. */
typedef struct treadle_inspection treadle_inspection;

/* A tensor or a variable, as far as the graph declares it. */
typedef struct treadle_tensor_info treadle_tensor_info;

/* Here and below, a name is a key of the signature, "node" or "node:port". A target is a node to
 * run for its effect. An array of no names may be NULL. With no fetches and no targets, the graph's
 * outputs are inspected. */
TREADLE_API treadle_status* treadle_graph_inspect(const treadle_graph* graph,
                                                  const char* const* fetches, size_t num_fetches,
                                                  const char* const* feeds, size_t num_feeds,
                                                  const char* const* targets, size_t num_targets,
                                                  treadle_inspection** inspection);

/* The lists of an inspection. */
enum {
  TREADLE_INPUTS = 0, /* the feeds, then the placeholders that they leave */
  TREADLE_OUTPUTS = 1,
  TREADLE_VARIABLES = 2 /* all of the graph's */
};

/* NULL past the last. */
TREADLE_API size_t treadle_inspection_num_tensors(const treadle_inspection* inspection, int list);
TREADLE_API const treadle_tensor_info* treadle_inspection_tensor(
    const treadle_inspection* inspection, int list, size_t index);

/* What keeps it from running, each as a message. NULL past the last. */
TREADLE_API size_t treadle_inspection_num_obstacles(const treadle_inspection* inspection);
TREADLE_API const char* treadle_inspection_obstacle(const treadle_inspection* inspection,
                                                    size_t index);

TREADLE_API void treadle_inspection_free(treadle_inspection* inspection);

/* A rank or a size that the graph leaves open is -1. An input with a default need not be fed. */
TREADLE_API const char* treadle_tensor_info_name(const treadle_tensor_info* info);
TREADLE_API int treadle_tensor_info_dtype(const treadle_tensor_info* info);
TREADLE_API int treadle_tensor_info_rank(const treadle_tensor_info* info);
TREADLE_API const int64_t* treadle_tensor_info_sizes(const treadle_tensor_info* info);
TREADLE_API int treadle_tensor_info_has_default(const treadle_tensor_info* info);

/* ---- Options ---- */

/* The members of treadle::SessionOptions, which treadle/session.h describes. Their values are
 * judged as a session is made. */
typedef struct treadle_session_options treadle_session_options;

TREADLE_API treadle_status* treadle_session_options_new(treadle_session_options** options);
TREADLE_API void treadle_session_options_set_inter_op(treadle_session_options* options, int nodes);
TREADLE_API void treadle_session_options_set_intra_op(treadle_session_options* options,
                                                      int threads);
TREADLE_API void treadle_session_options_set_memory_limit(treadle_session_options* options,
                                                          size_t bytes);
TREADLE_API void treadle_session_options_set_allow_tf32(treadle_session_options* options,
                                                        int allow);
TREADLE_API treadle_status* treadle_session_options_set_device(treadle_session_options* options,
                                                               const char* device);
TREADLE_API treadle_status* treadle_session_options_set_precision(treadle_session_options* options,
                                                                  const char* precision);
TREADLE_API void treadle_session_options_free(treadle_session_options* options);

/* Three ways to end a run, within one piece of work, with TREADLE_STOPPED. */
typedef struct treadle_run_options treadle_run_options;

TREADLE_API treadle_status* treadle_run_options_new(treadle_run_options** options);

/* Counted from the start of each run. INFINITY, the default, sets no limit. */
TREADLE_API treadle_status* treadle_run_options_set_timeout(treadle_run_options* options,
                                                            double seconds);

/* For a host that has to poll. `should_stop` is asked on the calling thread every few microseconds
 * of work, with denormals flushed, and must return. NULL removes it. */
TREADLE_API void treadle_run_options_set_should_stop(treadle_run_options* options,
                                                     int (*should_stop)(void* context),
                                                     void* context);

/* Ends every run that has these options, now or later. Any thread may call it during them. */
TREADLE_API void treadle_run_options_stop(const treadle_run_options* options);

TREADLE_API void treadle_run_options_free(treadle_run_options* options);

/* ---- Sessions ---- */

/* Runs a graph, and holds its variables. A run sees them as they were at one moment, and its writes
 * appear together when it succeeds. One that fails changes none. */
typedef struct treadle_session treadle_session;

/* Here and below, `options` may be NULL. */
TREADLE_API treadle_status* treadle_session_new(const treadle_graph* graph,
                                                const treadle_session_options* options,
                                                treadle_session** session);

/* Another handle, with the same variables and the names of that signature. */
TREADLE_API treadle_status* treadle_session_with_signature(const treadle_session* session,
                                                           const char* key,
                                                           treadle_session** other);

/* What it got: "cpu" or "cuda:K". */
TREADLE_API const char* treadle_session_device(const treadle_session* session);

/* Makes one tensor in `results` for each fetch. `inputs` has one for each feed, of the type that
 * the graph declares. They are only read, and not used afterwards. */
TREADLE_API treadle_status* treadle_session_run(const treadle_session* session,
                                                const char* const* fetches, size_t num_fetches,
                                                const char* const* feeds,
                                                treadle_tensor* const* inputs, size_t num_feeds,
                                                const char* const* targets, size_t num_targets,
                                                const treadle_run_options* options,
                                                treadle_tensor** results);

/* A copy of a variable's value. */
TREADLE_API treadle_status* treadle_session_variable(const treadle_session* session,
                                                     const char* name, treadle_tensor** value);

/* Copies the values, all in one transaction. */
TREADLE_API treadle_status* treadle_session_set_variables(const treadle_session* session,
                                                          const char* const* names,
                                                          treadle_tensor* const* values,
                                                          size_t count);

/* Writes a TensorFlow checkpoint, which appears whole or not at all. */
TREADLE_API treadle_status* treadle_session_save(const treadle_session* session,
                                                 const char* prefix);

/* Sets the variables from a checkpoint, in one transaction. */
TREADLE_API treadle_status* treadle_session_restore(const treadle_session* session,
                                                    const char* checkpoint);

TREADLE_API void treadle_session_free(treadle_session* session);

/* ---- Prepared calls ---- */

/* Fixed feeds and fetches of a session, with the tensors that they use, for a hot loop. Threads
 * that run at once each prepare their own, and these share their plans. */
typedef struct treadle_call treadle_call;

/* Does the slow work at once. */
TREADLE_API treadle_status* treadle_session_prepare(const treadle_session* session,
                                                    const char* const* fetches, size_t num_fetches,
                                                    const char* const* feeds, size_t num_feeds,
                                                    const char* const* targets, size_t num_targets,
                                                    treadle_call** call);

/* Every later run reads that feed from the tensor's elements. The call shares them, so the handle
 * may be freed. */
TREADLE_API treadle_status* treadle_call_set_input(treadle_call* call, size_t index,
                                                   const treadle_tensor* tensor);

/* Every later run writes that fetch to the tensor's elements, and fails if it has another type or
 * shape. They may be those of an input, but not of another output. With NULL, as at first, the call
 * finds the memory. Strings always need that. */
TREADLE_API treadle_status* treadle_call_set_output(treadle_call* call, size_t index,
                                                    const treadle_tensor* tensor);

/* With shapes that it has just seen, it looks up no name and takes no contended lock, and if its
 * plan is serial and no output is an input, it allocates nothing. After a failure the outputs'
 * values are unspecified. */
TREADLE_API treadle_status* treadle_call_run(treadle_call* call,
                                             const treadle_run_options* options);

/* A result of the last run. The next changes it, and may move its elements unless they were set.
 * NULL past the last. */
TREADLE_API const treadle_tensor* treadle_call_output(const treadle_call* call, size_t index);

TREADLE_API void treadle_call_free(treadle_call* call);

#ifdef __cplusplus
}
#endif

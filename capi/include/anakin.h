// The C API of Anakin. It is generated from capi/src by `REGENERATE=1 cargo test -p anakin-capi`.
//
// Every call that can fail gives an AnakinStatus, and writes its results only if that is ANAKIN_STATUS_OK.
// A pointer is either null, which is an error unless the call says otherwise, or valid for what its type says.
// Text is UTF-8 and ends with a zero. Handles can be freed in any order, but not during a call that uses them.
// One thread at a time may use a graph or a net; any may use an interrupt.

#ifndef ANAKIN_H
#define ANAKIN_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// How a call ended. `anakin_error_message` says more.
typedef enum AnakinStatus {
  // It succeeded.
  ANAKIN_STATUS_OK = 0,
  // A pointer is null, an array misaligned, text is not UTF-8, or a number names nothing.
  ANAKIN_STATUS_ARGUMENT = 1,
  // A file could not be read.
  ANAKIN_STATUS_IO = 2,
  // A file is damaged or of another format.
  ANAKIN_STATUS_FORMAT = 3,
  // A model breaks the rules of its format.
  ANAKIN_STATUS_MODEL = 4,
  // A model or request needs something that this build lacks.
  ANAKIN_STATUS_UNSUPPORTED = 5,
  // No input, output or state has the name.
  ANAKIN_STATUS_NAME = 6,
  // A shape does not fit.
  ANAKIN_STATUS_SHAPE = 7,
  // An element type does not fit.
  ANAKIN_STATUS_TYPE = 8,
  // A value cannot be computed with, such as an index out of range.
  ANAKIN_STATUS_VALUE = 9,
  // The call came at the wrong time.
  ANAKIN_STATUS_STATE = 10,
  // A limit was passed, or memory ran out.
  ANAKIN_STATUS_LIMIT = 11,
  // The prediction was cancelled.
  ANAKIN_STATUS_CANCELLED = 12,
  // The prediction's deadline passed.
  ANAKIN_STATUS_DEADLINE = 13,
  // A fault of the engine's own. Free the handles that the call was given.
  ANAKIN_STATUS_INTERNAL = 14,
} AnakinStatus;

// A model, from which nets are made. They do not depend on it.
typedef struct AnakinGraph AnakinGraph;

// Stops the predictions that are given it, at a deadline or when any thread cancels it.
typedef struct AnakinInterrupt AnakinInterrupt;

// A model that is ready to run on the CPU, with its inputs, outputs and state.
typedef struct AnakinNet AnakinNet;

// The settings of a net. A field that is 0 has its default, and so have all where the pointer to it is null.
typedef struct AnakinOptions {
  // The threads of a prediction, the caller's included. With 1, no thread is started. The default is all cores.
  size_t threads;
  // Refuses a model, or an input size, that needs more bytes than these.
  size_t memory_cap;
} AnakinOptions;

// The largest shape of an input.
typedef struct AnakinLargest {
  // The input's name.
  const char *name;
  // The number of axes.
  size_t rank;
  // The size of each.
  const size_t *shape;
} AnakinLargest;

// What a net holds, in bytes.
typedef struct AnakinMemory {
  // The packed weights, which its clones share.
  size_t weights;
  // The arena, the kernels' scratch and the outputs.
  size_t values;
  // The tied values.
  size_t state;
} AnakinMemory;

// One of the element types below, which have ONNX's numbers.
typedef int32_t AnakinType;

// An input or an output, as the model declares it. Its pointers are valid as long as the net.
typedef struct AnakinPort {
  // Its name.
  const char *name;
  // The type of its elements.
  AnakinType dtype;
  // The number of axes, or -1 if that is not declared.
  int32_t rank;
  // The size of each axis, or -1 where it is free.
  const int64_t *sizes;
  // Whether it is an end of a tie. Such an input is not set.
  bool is_tied;
} AnakinPort;

// A borrowed tensor in row-major order.
typedef struct AnakinTensor {
  // The type of the elements.
  AnakinType dtype;
  // The number of axes.
  size_t rank;
  // The size of each.
  const size_t *shape;
  // The elements, aligned for their type.
  const void *data;
  // The number of their bytes.
  size_t bytes;
} AnakinTensor;

// Anything that has no other number here, and cannot be set or read.
#define ANAKIN_OTHER 0

// `float`
#define ANAKIN_F32 1

// `uint8_t`
#define ANAKIN_U8 2

// `int8_t`
#define ANAKIN_I8 3

// `uint16_t`
#define ANAKIN_U16 4

// `int16_t`
#define ANAKIN_I16 5

// `int32_t`
#define ANAKIN_I32 6

// `int64_t`
#define ANAKIN_I64 7

// A byte that is 0 or 1.
#define ANAKIN_BOOL 9

// IEEE's float of 16 bits.
#define ANAKIN_F16 10

// `double`
#define ANAKIN_F64 11

// `uint32_t`
#define ANAKIN_U32 12

// `uint64_t`
#define ANAKIN_U64 13

// The upper 16 bits of a `float`.
#define ANAKIN_BF16 16

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Loads a model from a file, which the graph holds open.
enum AnakinStatus anakin_graph_load(const char *path, struct AnakinGraph **out);

// Loads a model from a copy of `size` bytes.
enum AnakinStatus anakin_graph_load_bytes(const void *data, size_t size, struct AnakinGraph **out);

// The same with no copy. The bytes must stay as they are until the graph and all of its nets are freed.
enum AnakinStatus anakin_graph_load_static(const void *data, size_t size, struct AnakinGraph **out);

// Fixes the shape of an input, whatever sizes the file declares. Free sizes need no such call.
enum AnakinStatus anakin_graph_reshape(struct AnakinGraph *graph, const char *name, const size_t *shape, size_t rank);

// Makes nets feed `output` back to `input`. A `*` in the one matches any text, which then stands for that in the other.
// If the tie `keeps_first`, only the first prediction's output is taken.
enum AnakinStatus anakin_graph_tie(struct AnakinGraph *graph, const char *output, const char *input, bool keeps_first);

// Makes an input take `ANAKIN_U8` pixels as `[batch, height, width, channels]`, and compute `(pixel / 255 - mean) / deviation`.
enum AnakinStatus anakin_graph_image_input(struct AnakinGraph *graph,
                                           const char *name,
                                           const float *mean,
                                           const float *deviation,
                                           size_t channels);

// Frees a graph, unless it is null.
void anakin_graph_free(struct AnakinGraph *graph);

// Makes an interrupt that is not cancelled, and has no deadline.
enum AnakinStatus anakin_interrupt_new(struct AnakinInterrupt **out);

// Makes it as new, with a deadline in so many `microseconds`, or none for 0. It is an error while a call uses it.
enum AnakinStatus anakin_interrupt_reset(const struct AnakinInterrupt *interrupt, uint64_t microseconds);

// Stops the predictions that run with it, and all that are given it until it is reset.
enum AnakinStatus anakin_interrupt_cancel(const struct AnakinInterrupt *interrupt);

// Frees an interrupt, unless it is null.
void anakin_interrupt_free(struct AnakinInterrupt *interrupt);

// Makes a net that takes any input sizes which the model allows.
enum AnakinStatus anakin_net_new(const struct AnakinGraph *graph,
                                 const struct AnakinOptions *options,
                                 struct AnakinNet **out);

// The bytes that `anakin_net_new_in_block` needs for the same arguments, on this kind of CPU.
// `largest` has `count` shapes: one for each input that has a free size.
enum AnakinStatus anakin_net_block_bytes(const struct AnakinGraph *graph,
                                         const struct AnakinOptions *options,
                                         const struct AnakinLargest *largest,
                                         size_t count,
                                         size_t *out);

// Makes a net whose weights, inputs, outputs, state and arena lie in `block`, of any alignment and contents.
// The block is the net's until that and all of its clones are freed.
//
// It allocates nothing for the largest sizes, nor for smaller ones that `anakin_net_prepare` has seen.
enum AnakinStatus anakin_net_new_in_block(const struct AnakinGraph *graph,
                                          const struct AnakinOptions *options,
                                          const struct AnakinLargest *largest,
                                          size_t count,
                                          void *block,
                                          size_t bytes,
                                          struct AnakinNet **out);

// Makes another stream over the same weights, which starts from this one's inputs and state.
enum AnakinStatus anakin_net_clone(const struct AnakinNet *net, struct AnakinNet **out);

// Does all the work that only a first prediction of the current inputs would do, and leaves the state alone.
enum AnakinStatus anakin_net_prepare(struct AnakinNet *net);

// Computes the outputs from the inputs. `interrupt` may be null. After an error the state is as it was before.
enum AnakinStatus anakin_net_predict(struct AnakinNet *net, const struct AnakinInterrupt *interrupt);

// Reports the memory of a net.
enum AnakinStatus anakin_net_memory(const struct AnakinNet *net, struct AnakinMemory *out);

// Frees the outputs, and all that the net keeps for the sizes that it has met.
enum AnakinStatus anakin_net_trim(struct AnakinNet *net);

// Frees a net, unless it is null.
void anakin_net_free(struct AnakinNet *net);

// The message of this thread's last call that failed. It is valid until the next one fails.
const char *anakin_error_message(void);

// The number of inputs, tied ones too.
enum AnakinStatus anakin_net_input_count(const struct AnakinNet *net, size_t *out);

// The number of outputs.
enum AnakinStatus anakin_net_output_count(const struct AnakinNet *net, size_t *out);

// Describes an input.
enum AnakinStatus anakin_net_input_port(const struct AnakinNet *net, size_t index, struct AnakinPort *out);

// Describes an output. Its declared sizes are hints.
enum AnakinStatus anakin_net_output_port(const struct AnakinNet *net, size_t index, struct AnakinPort *out);

// Copies a tensor into an input, which takes its shape and stays set between predictions.
enum AnakinStatus anakin_net_set_input(struct AnakinNet *net, const char *name, const struct AnakinTensor *tensor);

// The same by the input's position.
enum AnakinStatus anakin_net_set_input_at(struct AnakinNet *net, size_t index, const struct AnakinTensor *tensor);

// Borrows an output of the last prediction, until the next call that takes this net as a pointer that is not const.
// Setting an input does not end that time.
enum AnakinStatus anakin_net_get_output(const struct AnakinNet *net, const char *name, struct AnakinTensor *out);

// The same by the output's position.
enum AnakinStatus anakin_net_get_output_at(const struct AnakinNet *net, size_t index, struct AnakinTensor *out);

// Borrows a state for as long as an output, by the name of either end of its tie.
enum AnakinStatus anakin_net_get_state(const struct AnakinNet *net, const char *name, struct AnakinTensor *out);

// Replaces a state by a copy of a tensor, which must not be borrowed from that same state.
enum AnakinStatus anakin_net_set_state(struct AnakinNet *net, const char *name, const struct AnakinTensor *tensor);

// Starts the stream anew for `batch` sequences: every state is zeros, or empty along the axis that it grows on.
enum AnakinStatus anakin_net_reset_state(struct AnakinNet *net, size_t batch);

// Makes sequence `order[i]` of every state its sequence `i`, for `count` sequences.
enum AnakinStatus anakin_net_reorder_state(struct AnakinNet *net, const size_t *order, size_t count);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* ANAKIN_H */

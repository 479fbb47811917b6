// Every call, used rightly and wrongly. Usage: calls CLASSIFIER RNNOISE

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "anakin.h"

static void expect(int line, AnakinStatus found, AnakinStatus wanted, const char *words) {
  if (found != wanted || !strstr(anakin_error_message(), words)) {
    fprintf(stderr, "line %d: status %d, message \"%s\"\n", line, found, anakin_error_message());
    exit(EXIT_FAILURE);
  }
}

#define OK(call) expect(__LINE__, call, ANAKIN_STATUS_OK, "")
#define REFUSED(call, status, words) expect(__LINE__, call, ANAKIN_STATUS_##status, words)

static float pixels[3 * 28 * 28];

static AnakinTensor images(const size_t *shape) {
  return (AnakinTensor){ANAKIN_F32, 4, shape, pixels, shape[0] * 28 * 28 * sizeof(float)};
}

static void loading(const char *path) {
  static char bytes[1 << 20];
  FILE *file = fopen(path, "rb");
  const size_t size = fread(bytes, 1, sizeof bytes, file);
  fclose(file);
  AnakinGraph *graph = NULL;
  REFUSED(anakin_graph_load(NULL, &graph), ARGUMENT, "path is null");
  REFUSED(anakin_graph_load("\xff", &graph), ARGUMENT, "not UTF-8");
  REFUSED(anakin_graph_load(path, NULL), ARGUMENT, "out is null");
  REFUSED(anakin_graph_load("missing.onnx", &graph), IO, "missing.onnx");
  REFUSED(anakin_graph_load_bytes(NULL, 9, &graph), ARGUMENT, "data is null");
  REFUSED(anakin_graph_load_bytes(bytes, size / 2, &graph), FORMAT, "");
  assert(graph == NULL);
  OK(anakin_graph_load_bytes(bytes, size, &graph));
  anakin_graph_free(graph);

  AnakinNet *net;
  AnakinPort port;
  OK(anakin_graph_load_static(bytes, size, &graph));
  OK(anakin_graph_reshape(graph, "image", (size_t[]){2, 1, 28, 28}, 4));
  OK(anakin_graph_image_input(graph, "image", (float[]){0}, (float[]){1}, 1));
  OK(anakin_net_new(graph, NULL, &net));
  OK(anakin_net_input_port(net, 0, &port));
  assert(port.dtype == ANAKIN_U8 && port.sizes[0] == 2 && port.sizes[3] == 1);
  anakin_net_free(net);
  anakin_graph_free(graph);
  anakin_graph_free(NULL);
  anakin_net_free(NULL);
  anakin_interrupt_free(NULL);
}

static void predicting(const char *path) {
  const size_t one[] = {1, 1, 28, 28}, three[] = {3, 1, 28, 28};
  AnakinGraph *graph;
  AnakinNet *net, *clone;
  OK(anakin_graph_load(path, &graph));
  REFUSED(anakin_net_new(NULL, NULL, &net), ARGUMENT, "graph is null");
  REFUSED(anakin_net_new(graph, &(AnakinOptions){.memory_cap = 10}, &net), LIMIT, "memory cap");
  OK(anakin_net_new(graph, &(AnakinOptions){.threads = 1}, &net));
  anakin_graph_free(graph);

  size_t count;
  AnakinPort port;
  OK(anakin_net_input_port(net, 0, &port));
  assert(!strcmp(port.name, "image") && port.dtype == ANAKIN_F32 && port.rank == 4 && port.sizes[0] == -1);
  OK(anakin_net_output_count(net, &count));
  REFUSED(anakin_net_output_port(net, count, &port), ARGUMENT, "no output 1");

  AnakinTensor input = images(three), output, again;
  REFUSED(anakin_net_predict(net, NULL), STATE, "never filled");
  REFUSED(anakin_net_get_output(net, "logits", &output), STATE, "after a prediction");
  OK(anakin_net_set_input(net, "image", &input));
  REFUSED(anakin_net_set_input(net, "picture", &input), NAME, "no input");
  REFUSED(anakin_net_set_input(net, "image", NULL), ARGUMENT, "tensor is null");
  REFUSED(anakin_net_set_input_at(net, 0, &(AnakinTensor){99, 4, one, pixels, 3136}), ARGUMENT, "99 is not");
  REFUSED(anakin_net_set_input_at(net, 0, &(AnakinTensor){ANAKIN_I32, 4, one, pixels, 3136}), TYPE, "takes f32");
  REFUSED(anakin_net_set_input_at(net, 0, &(AnakinTensor){ANAKIN_F32, 4, one, pixels, 3132}), SHAPE, "");
  REFUSED(anakin_net_set_input_at(net, 0, &(AnakinTensor){ANAKIN_F32, 2, one, pixels, 4}), SHAPE, "model takes");
  REFUSED(anakin_net_set_input_at(net, 0, &(AnakinTensor){ANAKIN_F32, 4, NULL, pixels, 3136}), ARGUMENT, "shape is");
  REFUSED(anakin_net_set_input_at(net, 0, &(AnakinTensor){ANAKIN_F32, 4, one, (char *)pixels + 1, 3136}), ARGUMENT, "aligned");
  OK(anakin_net_predict(net, NULL));
  OK(anakin_net_get_output(net, "logits", &output));
  assert(output.rank == 2 && output.shape[0] == 3 && output.bytes == 30 * sizeof(float));

  input = images(one);
  OK(anakin_net_clone(net, &clone));
  OK(anakin_net_set_input_at(clone, 0, &input));
  anakin_net_free(net);
  AnakinInterrupt *interrupt;
  OK(anakin_interrupt_new(&interrupt));
  OK(anakin_interrupt_cancel(interrupt));
  REFUSED(anakin_net_predict(clone, interrupt), CANCELLED, "cancelled");
  OK(anakin_interrupt_reset(interrupt, 1));
  REFUSED(anakin_net_predict(clone, interrupt), DEADLINE, "deadline");
  OK(anakin_interrupt_reset(interrupt, 0));
  OK(anakin_net_predict(clone, interrupt));
  OK(anakin_net_get_output_at(clone, 0, &again));
  assert(again.shape[0] == 1);

  AnakinMemory memory;
  OK(anakin_net_trim(clone));
  OK(anakin_net_memory(clone, &memory));
  assert(memory.weights > 0 && memory.values == 0);
  anakin_net_free(clone);
  anakin_interrupt_free(interrupt);
}

static void in_a_block(const char *path) {
  const size_t one[] = {1, 1, 28, 28}, two[] = {2, 1, 28, 28}, three[] = {3, 1, 28, 28};
  const AnakinOptions options = {.threads = 1};
  const AnakinLargest largest = {"image", 4, two};
  AnakinGraph *graph;
  AnakinNet *net;
  size_t bytes;
  OK(anakin_graph_load(path, &graph));
  REFUSED(anakin_net_block_bytes(graph, &options, NULL, 0, &bytes), SHAPE, "largest shape");
  OK(anakin_net_block_bytes(graph, &options, &largest, 1, &bytes));
  char *block = malloc(bytes), size[32];
  sprintf(size, "%zu bytes", bytes);
  REFUSED(anakin_net_new_in_block(graph, &options, &largest, 1, NULL, bytes, &net), ARGUMENT, "block is null");
  REFUSED(anakin_net_new_in_block(graph, &options, &largest, 1, block, bytes - 1, &net), LIMIT, size);
  OK(anakin_net_new_in_block(graph, &options, &largest, 1, block, bytes, &net));
  AnakinTensor small = images(one), large = images(three), output;
  REFUSED(anakin_net_set_input(net, "image", &large), LIMIT, "at most");
  OK(anakin_net_set_input(net, "image", &small));
  OK(anakin_net_prepare(net));
  OK(anakin_net_predict(net, NULL));
  OK(anakin_net_get_output(net, "logits", &output));
  assert(block <= (const char *)output.data && (const char *)output.data < block + bytes);
  anakin_net_free(net);
  anakin_graph_free(graph);
  free(block);
}

static void streaming(const char *path) {
  AnakinGraph *graph;
  AnakinNet *net;
  OK(anakin_graph_load(path, &graph));
  REFUSED(anakin_graph_tie(graph, "*_old", "*", false), NAME, "no output");
  OK(anakin_graph_tie(graph, "*_new", "*", false));
  OK(anakin_net_new(graph, &(AnakinOptions){.threads = 1}, &net));
  size_t inputs, outputs;
  AnakinPort port;
  OK(anakin_net_input_count(net, &inputs));
  OK(anakin_net_output_count(net, &outputs));
  OK(anakin_net_input_port(net, 5, &port));
  assert(inputs == 6 && outputs == 7 && port.is_tied);

  float values[384] = {0.5f};
  AnakinTensor given = {ANAKIN_F32, 2, (size_t[]){1, 384}, values, sizeof values}, state;
  REFUSED(anakin_net_set_input(net, port.name, &given), STATE, "tied");
  OK(anakin_net_set_state(net, port.name, &given));
  OK(anakin_net_reorder_state(net, (size_t[]){0}, 1));
  OK(anakin_net_get_state(net, port.name, &state));
  assert(!memcmp(state.data, values, sizeof values));
  REFUSED(anakin_net_reset_state(net, 2), SHAPE, "batch of 2");
  OK(anakin_net_reset_state(net, 1));
  OK(anakin_net_get_state(net, port.name, &state));
  assert(*(const float *)state.data == 0);
  anakin_graph_free(graph);
  anakin_net_free(net);
}

int main(int count, char **arguments) {
  assert(count == 3);
  loading(arguments[1]);
  predicting(arguments[1]);
  in_a_block(arguments[1]);
  streaming(arguments[2]);
}

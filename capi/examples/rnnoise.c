// Runs the RNNoise network frame by frame in one block of memory, as firmware would.
//
//     cargo build --release -p anakin-capi
//     cc capi/examples/rnnoise.c -Icapi/include target/release/libanakin_c.a -lm -o rnnoise
//     ./rnnoise MODEL < features.f32 > gains.f32
//
// The model has six inputs and seven outputs. Five of each are its state, which ties feed back. A frame is 65 floats of
// features, and gives 32 gains and the probability of voice. `benches/yardstick/yardstick models rnnoise` exports one.

#include <stdio.h>
#include <stdlib.h>

#include "anakin.h"

enum { FEATURES = 65 };

static void check(AnakinStatus status) {
  if (status != ANAKIN_STATUS_OK) {
    fprintf(stderr, "error: %s\n", anakin_error_message());
    exit(EXIT_FAILURE);
  }
}

static void write_output(const AnakinNet *net, const char *name) {
  AnakinTensor output;
  check(anakin_net_get_output(net, name, &output));
  fwrite(output.data, 1, output.bytes, stdout);
}

int main(int count, char **arguments) {
  if (count != 2) {
    fputs("usage: rnnoise MODEL < FEATURES > GAINS\n", stderr);
    return 2;
  }
  AnakinGraph *graph;
  check(anakin_graph_load(arguments[1], &graph));
  check(anakin_graph_tie(graph, "*_new", "*", false));

  const AnakinOptions options = {.threads = 1};
  size_t bytes;
  check(anakin_net_block_bytes(graph, &options, NULL, 0, &bytes));
  void *block = malloc(bytes);
  AnakinNet *net;
  check(anakin_net_new_in_block(graph, &options, NULL, 0, block, bytes, &net));
  anakin_graph_free(graph);

  // From here on, the engine allocates nothing.
  float features[FEATURES];
  const AnakinTensor frame = {ANAKIN_F32, 2, (size_t[]){1, FEATURES}, features, sizeof features};
  size_t frames = 0;
  for (; fread(features, sizeof features, 1, stdin) == 1; frames++) {
    check(anakin_net_set_input(net, "features", &frame));
    check(anakin_net_predict(net, NULL));
    write_output(net, "gains");
    write_output(net, "vad");
  }
  fprintf(stderr, "%zu frames in a block of %zu bytes\n", frames, bytes);

  anakin_net_free(net);
  free(block);
  return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}

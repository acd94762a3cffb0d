/* Draws a disc and a square, and asks the demo's network what they are.
 *
 *   cc classify.c $(pkg-config --cflags --libs treadle) && ./a.out examples/demo/shapes.pb */

#include <stdio.h>
#include <stdlib.h>
#include <treadle/c_api.h>

enum { kSide = 32 };

static void check(treadle_status* status) {
  if (status == NULL) return;
  fprintf(stderr, "%s\n", treadle_status_message(status));
  treadle_status_free(status);
  exit(1);
}

static void draw(float pixels[kSide][kSide], int round) {
  for (int row = 0; row < kSide; ++row) {
    for (int column = 0; column < kSide; ++column) {
      const int y = abs(row - kSide / 2);
      const int x = abs(column - kSide / 2);
      pixels[row][column] = round ? x * x + y * y <= 72 : x <= 8 && y <= 8;
    }
  }
}

static void describe(const treadle_graph* graph) {
  treadle_inspection* inspection;
  check(treadle_graph_inspect(graph, NULL, 0, NULL, 0, NULL, 0, &inspection));
  for (size_t i = 0; i < treadle_inspection_num_tensors(inspection, TREADLE_INPUTS); ++i) {
    const treadle_tensor_info* input = treadle_inspection_tensor(inspection, TREADLE_INPUTS, i);
    printf("It takes %s, of rank %d.\n", treadle_tensor_info_name(input),
           treadle_tensor_info_rank(input));
  }
  treadle_inspection_free(inspection);
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fputs("usage: classify shapes.pb\n", stderr);
    return 2;
  }
  treadle_set_num_threads(2);
  treadle_graph* graph;
  treadle_session* session;
  check(treadle_graph_load(argv[1], &graph));
  describe(graph);
  check(treadle_session_new(graph, NULL, &session));

  /* The call reads and writes this function's own variables. */
  float pixels[kSide][kSide];
  int64_t shape;
  const int64_t sizes[] = {1, kSide, kSide, 1};
  const char* feed = "images";
  const char* fetch = "shape";
  treadle_tensor* input;
  treadle_tensor* output;
  treadle_call* call;
  check(treadle_tensor_view(TREADLE_FLOAT32, 4, sizes, pixels, &input));
  check(treadle_tensor_view(TREADLE_INT64, 1, sizes, &shape, &output));
  check(treadle_session_prepare(session, &fetch, 1, &feed, 1, NULL, 0, &call));
  check(treadle_call_set_input(call, 0, input));
  check(treadle_call_set_output(call, 0, output));

  const char* names[] = {"disc", "square", "triangle", "cross"};
  for (int round = 1; round >= 0; --round) {
    draw(pixels, round);
    check(treadle_call_run(call, NULL));
    puts(names[shape]);
  }

  treadle_call_free(call);
  treadle_tensor_free(output);
  treadle_tensor_free(input);
  treadle_session_free(session);
  treadle_graph_free(graph);
  return 0;
}

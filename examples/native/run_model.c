/* Runs an exported model of one input and one output, both of floats, with only the runtime: twice,
 * and then in a new session. Only a model with state answers differently the second time. */
#include <stdio.h>
#include <stdlib.h>
#include <tenloom/c_api.h>

static int call(const TenloomValue* module, const char* name, const TenloomValue* args, int count,
                TenloomValue* result) {
  TenloomValue function = {0};
  const int failed =
      TenloomGetFunction(module, name, &function) || TenloomCall(&function, args, count, result);
  TenloomRelease(&function);
  return failed;
}

static void print_start(const DLTensor* tensor) {
  int64_t count = 1;
  for (int d = 0; d < tensor->ndim; ++d) count *= tensor->shape[d];
  for (int i = 0; i < count && i < 4; ++i) printf("%g\n", ((const float*)tensor->data)[i]);
}

static int run(const TenloomValue* session, DLTensor* input) {
  const TenloomValue first[] = {{kTenloomInt, 0, {0}},
                                {kTenloomDLTensor, kTenloomReadOnly, {.tensor = input}}};
  TenloomValue result = {0};
  const int failed = call(session, "set_input", first, 2, &result) ||
                     call(session, "run", NULL, 0, &result) ||
                     call(session, "get_output", first, 1, &result);
  if (!failed) print_start(TenloomAsTensor(&result));
  TenloomRelease(&result);
  return failed;
}

int main(int argc, char** argv) {
  enum { kMaxRank = 8 };
  if (argc < 3 || argc > 3 + kMaxRank) {
    fprintf(stderr, "usage: run_model MODEL.so MODEL.params SIZE...\n");
    return 2;
  }
  int64_t shape[kMaxRank];
  size_t count = 1;
  for (int d = 0; d < argc - 3; ++d) count *= shape[d] = strtol(argv[3 + d], NULL, 10);
  float* ones = calloc(count, sizeof(float));
  if (!ones) return 1;
  for (size_t i = 0; i < count; ++i) ones[i] = 1;
  DLTensor input = {ones, {kDLCPU, 0}, argc - 3, {kDLFloat, 32, 1}, shape, NULL, 0};

  const TenloomValue path = {kTenloomCString, 0, {.text = argv[2]}};
  TenloomValue model = {0};
  TenloomValue session = {0};
  TenloomValue nothing = {0};
  const int failed = TenloomLoadModule(argv[1], &model) ||
                     call(&model, "load_params", &path, 1, &nothing) || run(&model, &input) ||
                     run(&model, &input) || call(&model, "default", NULL, 0, &session) ||
                     run(&session, &input);
  if (failed) fprintf(stderr, "%s: %s\n", TenloomErrorKind(), TenloomErrorMessage());
  TenloomRelease(&session);
  TenloomRelease(&model);
  free(ones);
  return failed;
}

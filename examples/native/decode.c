/* Decodes greedily with an exported language model and only the runtime. It takes the ids of a
 * prompt, and prints those that follow. */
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

static int set_input(const TenloomValue* session, const char* name, int32_t* values, int32_t rank,
                     int64_t count) {
  DLTensor tensor = {values, {kDLCPU, 0}, rank, {kDLInt, 32, 1}, &count, NULL, 0};
  const TenloomValue args[] = {{kTenloomCString, 0, {.text = name}},
                               {kTenloomDLTensor, kTenloomReadOnly, {.tensor = &tensor}}};
  TenloomValue nothing = {0};
  return call(session, "set_input", args, 2, &nothing);
}

/* Puts `count` tokens at `start`, and gives the likeliest one after them. */
static int feed(const TenloomValue* session, int32_t* tokens, int32_t count, int32_t start,
                int32_t* next) {
  const TenloomValue first = {kTenloomInt, 0, {0}};
  int32_t last = count - 1;
  TenloomValue result = {0};
  if (set_input(session, "tokens", tokens, 1, count) || set_input(session, "start", &start, 0, 1) ||
      set_input(session, "wanted", &last, 1, 1) || call(session, "run", NULL, 0, &result) ||
      call(session, "get_output", &first, 1, &result))
    return 1;
  const DLTensor* output = TenloomAsTensor(&result);
  const float* logits = output->data;
  *next = 0;
  for (int32_t token = 1; token < output->shape[1]; ++token) {
    if (logits[token] > logits[*next]) *next = token;
  }
  TenloomRelease(&result);
  return 0;
}

int main(int argc, char** argv) {
  enum { kFirstToken = 4 };
  if (argc <= kFirstToken) {
    fprintf(stderr, "usage: decode MODEL.so MODEL.params COUNT TOKEN...\n");
    return 2;
  }
  const long wanted = strtol(argv[3], NULL, 10);
  int32_t count = argc - kFirstToken;
  int32_t* tokens = calloc(count, sizeof(int32_t));
  if (!tokens) return 1;
  for (int i = 0; i < count; ++i) tokens[i] = (int32_t)strtol(argv[kFirstToken + i], NULL, 10);

  const TenloomValue path = {kTenloomCString, 0, {.text = argv[2]}};
  TenloomValue model = {0};
  TenloomValue nothing = {0};
  int failed =
      TenloomLoadModule(argv[1], &model) || call(&model, "load_params", &path, 1, &nothing);
  int32_t start = 0;
  for (long done = 0; !failed && done < wanted; ++done) {
    failed = feed(&model, tokens, count, start, &tokens[0]);
    if (!failed) printf("%d\n", tokens[0]);
    start += count;
    count = 1;
  }
  if (failed) fprintf(stderr, "%s: %s\n", TenloomErrorKind(), TenloomErrorMessage());
  TenloomRelease(&model);
  free(tokens);
  return failed;
}

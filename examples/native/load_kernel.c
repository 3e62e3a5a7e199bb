/* Loads an exported matrix product and calls it on its own arrays, with only the runtime. */
#include <stdio.h>
#include <tenloom/c_api.h>

static DLTensor matrix(float* data, int64_t* shape) {
  DLTensor tensor = {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  return tensor;
}

int main(int argc, char** argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: load_kernel LIBRARY.so\n");
    return 2;
  }
  float x[] = {1, 2, 3, 4};
  float square[4] = {0};
  int64_t shape[] = {2, 2};
  DLTensor input = matrix(x, shape);
  DLTensor output = matrix(square, shape);
  const TenloomValue args[] = {{kTenloomDLTensor, kTenloomReadOnly, {.tensor = &input}},
                               {kTenloomDLTensor, kTenloomReadOnly, {.tensor = &input}},
                               {kTenloomDLTensor, 0, {.tensor = &output}}};

  TenloomValue module = {0};
  TenloomValue matmul = {0};
  TenloomValue result = {0};
  const int failed = TenloomLoadModule(argv[1], &module) ||
                     TenloomGetFunction(&module, "matmul", &matmul) ||
                     TenloomCall(&matmul, args, 3, &result);
  if (failed) {
    fprintf(stderr, "%s: %s\n", TenloomErrorKind(), TenloomErrorMessage());
  } else {
    printf("%g %g %g %g\n", square[0], square[1], square[2], square[3]);
  }
  TenloomRelease(&matmul);
  TenloomRelease(&module);
  return failed;
}

// A stand-in for CUDA's driver, NVRTC, cuBLAS and cuDNN, with two devices in the host's memory. It
// refuses what the real ones would, and logs the work that is given to streams.
#include <dlfcn.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <regex>
#include <string>
#include <vector>

#include "device.h"

namespace {

constexpr int kInvalidValue = 1;
constexpr int kOutOfMemory = 2;
constexpr int kInvalidImage = 200;
constexpr int kInvalidContext = 201;

// NOLINTBEGIN(bugprone-throwing-static-initialization)
std::array<int, 2> contexts{0, 1};
thread_local std::vector<int*> stack;
std::map<const char*, size_t> blocks;
std::string events;
int next_failure = 0;
// NOLINTEND(bugprone-throwing-static-initialization)

int note(const std::string& action, const void* stream) {
  if (stack.empty()) return kInvalidContext;
  events += action + ' ' + std::to_string(*stack.back()) + ' ' +
            std::to_string(reinterpret_cast<uintptr_t>(stream)) + '\n';
  return std::exchange(next_failure, 0);
}

bool is_allocated(const char* start, size_t bytes) {
  auto block = blocks.upper_bound(start);
  return block-- != blocks.begin() && start + bytes <= block->first + block->second;
}

int copy(const char* action, char* to, const char* from, size_t bytes, void* stream,
         bool is_valid) {
  if (!is_valid) return kInvalidValue;
  std::memcpy(to, from, bytes);
  return note(action, stream);
}

using Entry = void (*)(const Thread*, void**);

struct Fiber {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(1 << 16);
  bool is_done = false;
};

struct Launch {
  Entry entry;
  void** arguments;
  Thread thread;
  Fiber* fiber;
  ucontext_t home;
} launch;

void run_block(Index size, std::vector<Fiber>& fibers) {
  for (Fiber& fiber : fibers) {
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    fiber.context.uc_link = &launch.home;
    fiber.is_done = false;
    makecontext(
        &fiber.context,
        [] {
          launch.entry(&launch.thread, launch.arguments);
          launch.fiber->is_done = true;
        },
        0);
  }
  // The last thread goes first, so that a missing barrier shows.
  while (!std::ranges::all_of(fibers, &Fiber::is_done)) {
    for (unsigned n = fibers.size(); n-- > 0;) {
      launch.thread.thread = {n % size.x, n / size.x % size.y, n / size.x / size.y};
      launch.thread.number = n;
      launch.fiber = &fibers[n];
      if (!fibers[n].is_done) swapcontext(&launch.home, &fibers[n].context);
    }
  }
}

struct Program {
  std::string source, library;
};

struct Descriptor {
  std::vector<int> extents, strides, pads, gaps;
  int flag = 0;
  int groups = 1;

  template <class Number>
  Number& at(Number* data, std::array<int, 4> point) const {
    for (size_t d = 0; d < point.size(); ++d) data += static_cast<ptrdiff_t>(point[d]) * strides[d];
    return *data;
  }
};

template <class Use>
void for_each_point(const std::vector<int>& extents, const Use& use) {
  for (int n = 0; n < extents[0] * extents[1] * extents[2] * extents[3]; ++n) {
    use(std::array{n / extents[3] / extents[2] / extents[1],
                   n / extents[3] / extents[2] % extents[1], n / extents[3] % extents[2],
                   n % extents[3]});
  }
}

struct Handle {
  void* stream = nullptr;
};

template <class T>
int give(T* place, T value) {
  *place = value;
  return 0;
}

template <class T>
int drop(T* object) {
  delete object;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
extern "C" {

const char* take_events() {
  static std::string taken;
  return (taken = std::exchange(events, {})).c_str();
}
void fail_next(int status) { next_failure = status; }
size_t context_depth() { return stack.size(); }
size_t block_count() { return blocks.size(); }

int cuInit(unsigned flags) { return flags == 0 ? 0 : kInvalidValue; }
int cuGetErrorName(int status, const char** name) {
  return give(name, status == 719 ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR_OTHER");
}
int cuGetErrorString(int, const char** text) { return give(text, "it went wrong"); }
int cuDeviceGetCount(int* count) { return give(count, 2); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceGetName(char* name, int size, int) { return std::snprintf(name, size, "Stand-in") < 0; }
int cuDeviceGetAttribute(int* value, int which, int) {
  return give(
      value,
      std::map<int, int>{{1, 1024}, {8, 49152}, {10, 32}, {16, 4}, {75, 8}, {76, 6}}.at(which));
}
int cuDevicePrimaryCtxRetain(int** context, int device) {
  return give(context, &contexts.at(device));
}
int cuCtxPushCurrent_v2(int* context) {
  stack.push_back(context);
  return 0;
}
int cuCtxPopCurrent_v2(int** context) {
  *context = stack.back();
  stack.pop_back();
  return 0;
}
int cuCtxSynchronize() { return stack.empty() ? kInvalidContext : 0; }
int cuMemAlloc_v2(char** memory, size_t bytes) {
  if (stack.empty() || bytes == 0) return kInvalidValue;
  if (bytes > size_t{1} << 32) return kOutOfMemory;
  blocks[*memory = static_cast<char*>(std::aligned_alloc(256, (bytes + 255) / 256 * 256))] = bytes;
  std::memset(*memory, 0xff, bytes);
  return 0;
}
int cuMemFree_v2(char* memory) {
  if (blocks.erase(memory) == 0) std::abort();
  std::free(memory);
  return 0;
}
int cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
  return copy("upload", to, from, bytes, stream, is_allocated(to, bytes));
}
int cuMemcpyDtoHAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
  return copy("download", to, from, bytes, stream, is_allocated(from, bytes));
}
int cuMemcpyDtoDAsync_v2(char* to, const char* from, size_t bytes, void* stream) {
  return copy("copy", to, from, bytes, stream,
              is_allocated(to, bytes) && is_allocated(from, bytes));
}
int cuStreamSynchronize(void* stream) { return note("finish", stream); }
int cuEventCreate(Handle** event, unsigned) { return give(event, new Handle()); }
int cuEventRecord(Handle*, void* stream) { return note("record", stream); }
int cuStreamWaitEvent(void* stream, Handle*, unsigned) { return note("wait", stream); }
int cuEventDestroy_v2(Handle* event) { return drop(event); }
int cuModuleLoadData(void** module, const char* image) {
  *module = stack.empty() ? nullptr : dlopen(image, RTLD_NOW);
  return *module ? 0 : kInvalidImage;
}
int cuModuleUnload(void* module) { return dlclose(module); }
int cuModuleGetFunction(void** function, void* module, const char* name) {
  return give(function, dlsym(module, (std::string("run_") + name).c_str()));
}
int cuLaunchKernel(Entry entry, unsigned x, unsigned y, unsigned z, unsigned wide, unsigned high,
                   unsigned deep, unsigned, void* stream, void** arguments, void**) {
  if (x * y * z == 0 || wide * high * deep > 1024) return kInvalidValue;
  launch = {entry,
            arguments,
            {{}, {}, 0, [] { swapcontext(&launch.fiber->context, &launch.home); }},
            nullptr,
            {}};
  std::vector<Fiber> fibers(size_t{wide} * high * deep);
  for (unsigned n = 0; n < x * y * z; ++n) {
    launch.thread.block = {n % x, n / x % y, n / x / y};
    run_block({wide, high, deep}, fibers);
  }
  return note("launch", stream);
}

// The cubin is not one, so that the driver goes on to the PTX, which is the path of a library.
const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR"; }
int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
  return give(program, new Program{source, ""});
}
int nvrtcDestroyProgram(Program** program) { return drop(*program); }
int nvrtcCompileProgram(Program* program, int, const char* const*) {
  const std::string& source = program->source;
  const std::string stem = "./kernels" + std::to_string(std::hash<std::string>()(source));
  std::ofstream file(stem + ".cpp");
  file << "#include \"device.h\"\n" << source;
  const std::regex entry("\n(kernel[0-9]+)\\(");
  for (std::sregex_iterator found(source.begin(), source.end(), entry);
       found != std::sregex_iterator(); ++found) {
    file << found->format(
        "extern \"C\" void run_$1(const Thread* t, void** a) { run($1, t, a); }\n");
  }
  file.close();
  program->library = stem + ".so";
  // NOLINTNEXTLINE(bugprone-command-processor)
  return std::system(("c++ -std=c++20 -w -shared -fPIC -fsanitize=alignment "
                      "-fsanitize-undefined-trap-on-error -fno-gnu-unique " +
                      stem + ".cpp -o " + program->library)
                         .c_str());
}
int nvrtcGetProgramLogSize(Program*, size_t* size) { return give(size, size_t{1}); }
int nvrtcGetProgramLog(Program*, char* log) { return give(log, '\0'); }
int nvrtcGetCUBINSize(Program*, size_t* size) { return give(size, size_t{1}); }
int nvrtcGetCUBIN(Program*, char* cubin) { return give(cubin, '?'); }
int nvrtcGetPTXSize(Program* program, size_t* size) {
  return give(size, program->library.size() + 1);
}
int nvrtcGetPTX(Program* program, char* ptx) {
  return std::snprintf(ptx, program->library.size() + 1, "%s", program->library.c_str()) < 0;
}

// Only for float32. The matrices are by columns.
int cublasCreate_v2(Handle** handle) {
  return stack.empty() ? kInvalidValue : give(handle, new Handle());
}
int cublasSetStream_v2(Handle* handle, void* stream) { return give(&handle->stream, stream); }
const char* cublasGetStatusName(int) { return "CUBLAS_STATUS_INVALID_VALUE"; }
int cublasGemmStridedBatchedEx(Handle* handle, int turns_a, int turns_b, int m, int n, int k,
                               const float* alpha, const float* a, int a_type, int lda,
                               int64_t a_step, const float* b, int, int ldb, int64_t b_step,
                               const float* beta, float* c, int, int ldc, int64_t c_step, int count,
                               int, int) {
  if (a_type != 0 || *beta != 0 || lda < (turns_a ? k : m) || ldb < (turns_b ? n : k) || ldc < m)
    return kInvalidValue;
  for_each_point({count, n, m, 1}, [&](std::array<int, 4> point) {
    const auto [batch, j, i, unused] = point;
    float sum = 0;
    for (int s = 0; s < k; ++s)
      sum += a[batch * a_step + (turns_a ? s + i * lda : i + s * lda)] *
             b[batch * b_step + (turns_b ? j + s * ldb : s + j * ldb)];
    c[batch * c_step + (i + j * ldc)] = *alpha * sum;
  });
  return note("gemm", handle->stream);
}

// Only for float32, in two dimensions.
int cudnnCreate(Handle** handle) { return cublasCreate_v2(handle); }
int cudnnSetStream(Handle* handle, void* stream) { return give(&handle->stream, stream); }
const char* cudnnGetErrorString(int) { return "CUDNN_STATUS_BAD_PARAM"; }
int cudnnCreateTensorDescriptor(Descriptor** d) { return give(d, new Descriptor()); }
int cudnnCreateFilterDescriptor(Descriptor** d) { return give(d, new Descriptor()); }
int cudnnCreateConvolutionDescriptor(Descriptor** d) { return give(d, new Descriptor()); }
int cudnnDestroyTensorDescriptor(Descriptor* d) { return drop(d); }
int cudnnDestroyFilterDescriptor(Descriptor* d) { return drop(d); }
int cudnnDestroyConvolutionDescriptor(Descriptor* d) { return drop(d); }
int cudnnSetTensorNdDescriptor(Descriptor* d, int type, int rank, const int* extents,
                               const int* strides) {
  return type != 0 || rank != 4
             ? kInvalidValue
             : give(d, {{extents, extents + rank}, {strides, strides + rank}, {}, {}});
}
int cudnnSetFilterNdDescriptor(Descriptor* d, int type, int format, int rank, const int* n) {
  const std::array strides = format == 0 ? std::array{n[1] * n[2] * n[3], n[2] * n[3], n[3], 1}
                                         : std::array{n[1] * n[2] * n[3], 1, n[3] * n[1], n[1]};
  return cudnnSetTensorNdDescriptor(d, type, rank, n, strides.data());
}
int cudnnSetConvolutionNdDescriptor(Descriptor* d, int rank, const int* pads, const int* strides,
                                    const int* gaps, int mode, int) {
  return give(d, {{}, {strides, strides + rank}, {pads, pads + rank}, {gaps, gaps + rank}, mode});
}
int cudnnSetConvolutionGroupCount(Descriptor* d, int groups) { return give(&d->groups, groups); }
int cudnnSetConvolutionMathType(Descriptor*, int) { return 0; }
int cudnnGetConvolutionForwardAlgorithm_v7(Handle*, void*, void*, void*, void*, int, int* count,
                                           std::array<int, 12>* choices) {
  choices[0] = {5, kInvalidValue};
  choices[1] = {6, 0};
  return give(count, 2);
}
int cudnnGetConvolutionForwardWorkspaceSize(Handle*, void*, void*, void*, void*, int algorithm,
                                            size_t* bytes) {
  return give(bytes, size_t{100} * algorithm);
}
int cudnnConvolutionForward(Handle* handle, const float* alpha, Descriptor* in, const float* x,
                            Descriptor* filters, const float* w, Descriptor* how, int algorithm,
                            char* workspace, size_t bytes, const float*, Descriptor* out,
                            float* y) {
  if (!is_allocated(workspace, bytes) || bytes != size_t{100} * algorithm) return kInvalidValue;
  const std::vector<int>& window = filters->extents;
  for_each_point(out->extents, [&](std::array<int, 4> o) {
    float sum = 0;
    for_each_point({1, window[1], window[2], window[3]}, [&](std::array<int, 4> k) {
      std::array at{o[0], o[1] / (window[0] / how->groups) * window[1] + k[1], 0, 0};
      for (size_t d = 2; d < 4; ++d) {
        at[d] = o[d] * how->strides[d - 2] - how->pads[d - 2] +
                (how->flag == 1 ? k[d] : window[d] - 1 - k[d]) * how->gaps[d - 2];
        if (at[d] < 0 || at[d] >= in->extents[d]) return;
      }
      sum += in->at(x, at) * filters->at(w, {o[1], k[1], k[2], k[3]});
    });
    out->at(y, o) = *alpha * sum;
  });
  return note("convolve" + std::to_string(algorithm), handle->stream);
}
int cudnnSoftmaxForward(Handle* handle, int algorithm, int mode, const float*, Descriptor* in,
                        const float* x, const float*, Descriptor* out, float* y) {
  if (mode != 1) return kInvalidValue;
  for_each_point(in->extents, [&](std::array<int, 4> point) {
    float sum = 0;
    for (int c = 0; c < in->extents[1]; ++c)
      sum += std::exp(in->at(x, {point[0], c, point[2], point[3]}) - in->at(x, point));
    out->at(y, point) = algorithm == 2 ? -std::log(sum) : 1 / sum;
  });
  return note("softmax", handle->stream);
}
}
// NOLINTEND(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)

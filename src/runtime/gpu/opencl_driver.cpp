// The driver for the OpenCL devices of all platforms. Each has a context and one in-order queue.
#include <mutex>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/opencl_api.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

using Owned = std::unique_ptr<void, int (*)(void*)>;

const opencl::Api& cl() { return api<opencl::Api>(); }

void check(int status, std::string_view action) {
  if (status == 0) return;
  const bool is_memory = status == opencl::kAllocationFailure ||
                         status == opencl::kOutOfHostMemory || status == opencl::kInvalidBufferSize;
  fail(is_memory ? ErrorKind::kMemory : ErrorKind::kRuntime, "OpenCL cannot ", action, ": error ",
       status);
}

/// Calls a function that creates an object and returns its status through its last argument.
template <class Make, class... Arguments>
void* create(std::string_view action, Make make, Arguments... arguments) {
  int status = 0;
  void* object = make(arguments..., &status);
  check(status, action);
  return object;
}

/// Queries a string, by asking first for its size and then for its bytes.
template <class Ask, class... Subject>
std::string query_text(Ask ask, Subject... subject) {
  size_t size = 0;
  check(ask(subject..., 0, nullptr, &size), "say");
  std::string text(size, '\0');
  check(ask(subject..., size, text.data(), nullptr), "say");
  return text.substr(0, text.find('\0'));
}

template <class Number>
int64_t query_number(void* device, unsigned which) {
  Number number = 0;
  check(cl().clGetDeviceInfo(device, which, sizeof number, &number, nullptr), "describe a device");
  return static_cast<int64_t>(number);
}

struct Session {
  void* device = nullptr;
  void* context = nullptr;
  void* queue = nullptr;
};

class OpenClCode final : public LoadedCode {
 public:
  OpenClCode(const Session& session, const DeviceCode& code) : queue_(session.queue), code_(code) {
    const char* source = code.images.at(0).c_str();
    const Owned program(create("read the kernels", cl().clCreateProgramWithSource, session.context,
                               1U, &source, nullptr),
                        cl().clReleaseProgram);
    const bool can_round = (query_number<uint64_t>(session.device, opencl::kFloatConfig) &
                            opencl::kRoundsDivision) != 0;
    if (cl().clBuildProgram(program.get(), 1, &session.device,
                            can_round ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w", nullptr,
                            nullptr) != 0) {
      fail(
          ErrorKind::kRuntime, "OpenCL cannot compile the kernels: ",
          query_text(cl().clGetProgramBuildInfo, program.get(), session.device, opencl::kBuildLog));
    }
    for (const DeviceCode::Entry& kernel : code.kernels)
      kernels_.emplace_back(
          create("find a kernel", cl().clCreateKernel, program.get(), kernel.name.c_str()),
          cl().clReleaseKernel);
  }

  void launch(size_t kernel, const Dimensions& blocks,
              std::span<const TenloomValue> arguments) override {
    std::array<size_t, 3> local_size{};
    std::array<size_t, 3> global_size{};
    for (size_t d = 0; d < global_size.size(); ++d) {
      local_size[d] = code_.kernels[kernel].threads[d];
      global_size[d] = local_size[d] * blocks[d];
    }
    // OpenCL keeps the arguments in the kernel object, so two threads must not set them at once.
    const std::scoped_lock locked(lock_);
    for (unsigned i = 0; i < arguments.size(); ++i)
      check(
          cl().clSetKernelArg(kernels_[kernel].get(), i, sizeof arguments[i].as, &arguments[i].as),
          "pass an argument");
    check(cl().clEnqueueNDRangeKernel(queue_, kernels_[kernel].get(), global_size.size(), nullptr,
                                      global_size.data(), local_size.data(), 0, nullptr, nullptr),
          "launch a kernel");
  }

 private:
  void* queue_;
  const DeviceCode& code_;
  std::vector<Owned> kernels_;
  std::mutex lock_;
};

class OpenClDriver final : public Driver {
 public:
  explicit OpenClDriver(void* device) : session_{device}, release_(cl().clReleaseMemObject) {}

  Properties properties() override {
    constexpr size_t kPrefix = std::string_view("OpenCL ").size();
    void* device = session_.device;
    return {query_text(cl().clGetDeviceInfo, device, opencl::kName),
            query_text(cl().clGetDeviceInfo, device, opencl::kVersion).substr(kPrefix, 3),
            query_number<size_t>(device, opencl::kMaxGroupSize),
            query_number<uint64_t>(device, opencl::kLocalMemory),
            1,
            query_number<unsigned>(device, opencl::kComputeUnits)};
  }

  void* allocate(size_t bytes) override {
    return create(concat("allocate ", bytes, " bytes"), cl().clCreateBuffer, session().context,
                  opencl::kReadWrite, bytes, nullptr);
  }

  void release(void* block) noexcept override { release_(block); }

  void upload(const void* from, Place to, size_t bytes) override {
    check(cl().clEnqueueWriteBuffer(session().queue, to.block, 1, to.offset, bytes, from, 0,
                                    nullptr, nullptr),
          "copy to the device");
  }

  void download(Place from, void* to, size_t bytes) override {
    check(cl().clEnqueueReadBuffer(session().queue, from.block, 1, from.offset, bytes, to, 0,
                                   nullptr, nullptr),
          "copy from the device");
  }

  void copy(Place from, Place to, size_t bytes) override {
    check(cl().clEnqueueCopyBuffer(session().queue, from.block, to.block, from.offset, to.offset,
                                   bytes, 0, nullptr, nullptr),
          "copy");
  }

  void synchronize() override { check(cl().clFinish(session().queue), "finish its work"); }

  std::unique_ptr<LoadedCode> load(const DeviceCode& code) override {
    return std::make_unique<OpenClCode>(session(), code);
  }

 private:
  const Session& session() {
    const std::scoped_lock locked(lock_);
    if (!session_.context)
      session_.context = create("make a context", cl().clCreateContext, nullptr, 1U,
                                &session_.device, nullptr, nullptr);
    if (!session_.queue)
      session_.queue =
          create("make a queue", cl().clCreateCommandQueue, session_.context, session_.device, 0U);
    return session_;
  }

  std::mutex lock_;
  Session session_;
  int (*release_)(void*);
};

/// Queries a list of platforms or devices. OpenCL reports an empty list as an error.
template <class Ask, class... Subject>
std::vector<void*> query_list(Ask ask, Subject... subject) {
  unsigned count = 0;
  if (ask(subject..., 0, nullptr, &count) != 0 || count == 0) return {};
  std::vector<void*> items(count);
  check(ask(subject..., count, items.data(), nullptr), "list its devices");
  return items;
}

}  // namespace

std::vector<Driver*> opencl_drivers() {
  std::vector<Driver*> drivers;
  for (const uint64_t kind : {opencl::kGpu, opencl::kAccelerator, opencl::kCpu}) {
    for (void* platform : query_list(cl().clGetPlatformIDs)) {
      for (void* device : query_list(cl().clGetDeviceIDs, platform, kind))
        drivers.push_back(new OpenClDriver(device));
    }
  }
  return drivers;
}

}  // namespace tenloom::gpu

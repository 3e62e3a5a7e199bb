// Runs kernels as custom calls inside XLA's programs. One handler serves all kernels. Its only
// attribute is an array of int64: the kernel's index, and then the bits of its scalar arguments.

#include "xla.h"

#include <algorithm>
#include <bit>
#include <mutex>

#include "objects.h"
#include "runtime/signature.h"
#include "runtime/text.h"

namespace tenloom::python {
namespace {

/// The kernels that XLA may call. They are never removed, since XLA does not say when it drops a
/// program.
class Kernels {
 public:
  static Kernels& all() {
    static auto* const kernels = new Kernels;
    return *kernels;
  }

  size_t add(Ref<Function> kernel) {
    const std::scoped_lock locked(lock_);
    kernels_.push_back(std::move(kernel));
    return kernels_.size() - 1;
  }

  Ref<Function> at(size_t number) {
    const std::scoped_lock locked(lock_);
    if (number >= kernels_.size())
      fail(ErrorKind::kValue, "this JAX program calls a Tenloom kernel of another process");
    return kernels_[number];
  }

 private:
  std::mutex lock_;
  std::vector<Ref<Function>> kernels_;
};

void execute(const xla::Frame& frame) {
  const std::span words(frame.attributes.items[0]->items, frame.attributes.items[0]->count);
  const Ref<Function> kernel = Kernels::all().at(words[0]);
  const auto scalars = words.subspan(1);
  const std::vector<Parameter>& parameters = kernel->signature()->parameters;
  if (std::cmp_not_equal(frame.inputs.count + std::ssize(scalars) + frame.outputs.count,
                         parameters.size())) {
    fail(ErrorKind::kValue, "this JAX program calls a Tenloom kernel of another process");
  }
  std::vector<DLTensor> views(parameters.size());
  std::vector<Any> args;
  const auto add_tensors = [&](const xla::Buffers& buffers) {
    for (const xla::Buffer* buffer : std::span(buffers.items, buffers.count)) {
      views[args.size()] = {buffer->data,
                            Device(),
                            static_cast<int32_t>(buffer->rank),
                            parameters[args.size()].dtype,
                            buffer->shape,
                            nullptr,
                            0};
      args.emplace_back(&views[args.size()]);
    }
  };
  add_tensors(frame.inputs);
  for (const int64_t bits : scalars)
    args.push_back(parameters[args.size()].dtype.is_float() ? Any(std::bit_cast<double>(bits))
                                                            : Any(bits));
  add_tensors(frame.outputs);
  kernel->call(args);
}

void* handle(const xla::Frame* frame) noexcept {
  if (frame->extensions && frame->extensions->type == xla::kMetadataExtension) {
    xla::Metadata& metadata = *frame->extensions->metadata;
    // XLA refuses a handler that claims a newer version than its own. An old XLA does not report
    // its version, so the oldest is claimed then.
    const int minor = frame->api ? std::min(frame->api->version.minor, xla::kMinorVersion)
                                 : xla::kOldestMinorVersion;
    metadata.version = {sizeof(xla::Version), nullptr, xla::kMajorVersion, minor};
    metadata.traits = 0;
    return nullptr;
  }
  try {
    if (frame->stage == xla::kExecute) execute(*frame);
    return nullptr;
  } catch (const std::exception& error) {
    xla::Failure failure{sizeof(xla::Failure), nullptr, error.what(), xla::kInvalidArgument};
    return frame->api->create_error(&failure);
  }
}

}  // namespace

void bind_xla(nb::module_& m) {
  m.def("xla_handler",
        []() -> nb::object { return nb::capsule(reinterpret_cast<void*>(&handle)); });
  m.def("xla_number", [](const Ref<Function>& kernel) { return Kernels::all().add(kernel); });
}

}  // namespace tenloom::python

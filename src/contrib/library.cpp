// Registers a library's global functions, and checks their tensor arguments.
#include "contrib/library.h"

#include "runtime/text.h"

namespace tenloom::contrib {

// NOLINTNEXTLINE(bugprone-exception-escape): nothing could catch it, before `main`.
Library::Library(std::initializer_list<Entry> entries) noexcept {
  for (const Entry& entry : entries) {
    const auto checked = [entry](Args args) {
      try {
        if (std::ssize(args) < entry.least_arguments) {
          fail(ErrorKind::kType, "expected ", entry.least_arguments, " arguments, got ",
               args.size());
        }
        return entry.body(args);
      } catch (const Error& error) {
        fail(error.kind(), entry.name, ": ", error.what());
      }
    };
    register_global(entry.name, Function::create(checked), true);
  }
}

Ref<Tensor> compact_tensor(Args args, size_t position, Use use, DLDeviceType device) {
  const DLTensor* view = args[position].dl_tensor();
  if (!view) {
    fail(ErrorKind::kType, "expected a tensor as argument ", position, ", got ",
         args[position].type_name());
  }
  auto tensor = make_ref<Tensor>(*view, nullptr);
  if (view->device.device_type != device)
    fail(ErrorKind::kValue, "argument ", position, " is not on ",
         device == kDLCPU ? "the CPU" : "a CUDA device");
  if (use == Use::kRead) return tensor->is_compact() ? tensor : tensor->clone(tensor->device());
  if (!tensor->is_compact() || args[position].is_read_only()) {
    fail(ErrorKind::kValue, "argument ", position,
         " is an output, and must be contiguous and writable");
  }
  return tensor;
}

}  // namespace tenloom::contrib

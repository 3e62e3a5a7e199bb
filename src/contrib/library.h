// What the libraries of global functions share.
#pragma once

#include <functional>
#include <initializer_list>
#include <string>
#include <utility>

#include "tenloom/function.h"
#include "tenloom/tensor.h"

namespace tenloom::contrib {

/// Registers functions as the runtime is loaded. Their errors start with their names.
class Library {
 public:
  struct Entry {
    std::string name;
    int least_arguments;
    std::function<Any(Args)> body;
  };
  Library(std::initializer_list<Entry> entries) noexcept;
};

/// Adapts a body that returns void.
template <class Body>
auto without_result(Body body) {
  return [body](Args args) {
    body(args);
    return Any();
  };
}

enum class Use : uint8_t { kRead, kWrite };

/// Argument `position` as a contiguous tensor on `device`. An input that is not contiguous is
/// copied. Throws if an output is not contiguous and writable.
Ref<Tensor> compact_tensor(Args args, size_t position, Use use, DLDeviceType device = kDLCPU);

}  // namespace tenloom::contrib

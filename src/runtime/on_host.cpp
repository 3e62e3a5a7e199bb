#include "runtime/on_host.h"

#include <vector>

#include "tenloom/tensor.h"

namespace tenloom {

std::function<Any(Args)> on_host(std::function<Any(Args)> body) {
  return [body = std::move(body)](Args args) {
    std::vector<Any> copies(args.begin(), args.end());
    std::vector<size_t> outputs;
    for (size_t i = 0; i < args.size(); ++i) {
      const DLTensor* tensor = args[i].dl_tensor();
      if (!tensor || Device(tensor->device).is_host()) continue;
      copies[i] = Tensor(*tensor, nullptr).clone(Device());
      if (!args[i].is_read_only()) outputs.push_back(i);
    }
    Any result = body(copies);
    for (const size_t i : outputs)
      Tensor(*args[i].dl_tensor(), nullptr).copy_from(*copies[i].dl_tensor());
    return result;
  };
}

}  // namespace tenloom

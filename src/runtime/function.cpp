// Wraps C++ closures and C callbacks as packed functions.
#include "tenloom/function.h"

#include <memory>

#include "runtime/status.h"

namespace tenloom {
namespace {

class Closure final : public Function {
 public:
  explicit Closure(std::function<Any(Args)> body) : body_(std::move(body)) {}
  Any call(Args args) const override { return body_(args); }

 private:
  std::function<Any(Args)> body_;
};

}  // namespace

Ref<Function> Function::create(std::function<Any(Args)> body) {
  return make_ref<Closure>(std::move(body));
}

Ref<Function> Function::create(TenloomCallable callable, void* self, void (*release)(void*)) {
  std::shared_ptr<void> owner(self, release ? release : +[](void*) {});
  return create([callable, owner](Args args) {
    TenloomValue result{};
    check_status(callable(owner.get(), reinterpret_cast<const TenloomValue*>(args.data()),
                          static_cast<int32_t>(args.size()), &result));
    return Any::adopt(result);
  });
}

}  // namespace tenloom

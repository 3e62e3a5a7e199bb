#include "schedule/layout.h"

#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::schedule {

using namespace ir;

PrimFuncRef permute_parameters(const PrimFuncRef& func, const std::vector<AxisOrder>& orders) {
  return with(*func, [&](PrimFunc& permuted) {
    for (size_t i = 0; i < orders.size(); ++i) {
      if (orders[i].empty()) continue;
      const BufferRef before = func->params[i].as<Buffer>();
      const auto reordered = [&](const Exprs& items) {
        return transformed(orders[i], [&](int d) { return items[d]; });
      };
      const BufferRef after = with(*before, [&](Buffer& b) { b.shape = reordered(b.shape); });
      permuted.params[i] = after;
      permuted.body = rewrite<Load>(permuted.body, [&](const Load& read) {
        return read.buffer == before ? load(after, reordered(read.indices)) : nullptr;
      });
      if (uses(permuted.body, before)) {
        fail(ErrorKind::kSchedule, "the layout of '", before->name,
             "' cannot change, since it is written or passed to a call");
      }
    }
  });
}

}  // namespace tenloom::schedule

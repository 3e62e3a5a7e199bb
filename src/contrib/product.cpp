#include "contrib/product.h"

#include "runtime/layout.h"
#include "runtime/text.h"

namespace tenloom::contrib {

Product::Product(Args args, size_t rank, DLDeviceType device)
    : a(compact_tensor(args, 0, Use::kRead, device)),
      b(compact_tensor(args, 1, Use::kRead, device)),
      c(compact_tensor(args, 2, Use::kWrite, device)),
      transposes_a(args[3].as_int() != 0),
      transposes_b(args[4].as_int() != 0) {
  const auto extent = [rank](const Ref<Tensor>& t, bool is_last) {
    return t->shape()[rank - (is_last ? 1 : 2)];
  };
  const auto has_batch = [&](const Ref<Tensor>& t) {
    return rank == 2 || t->shape()[0] == 1 || t->shape()[0] == c->shape()[0];
  };
  if (a->shape().size() != rank || b->shape().size() != rank || c->shape().size() != rank ||
      !has_batch(a) || !has_batch(b) || extent(a, transposes_a) != extent(c, false) ||
      extent(b, !transposes_b) != extent(c, true) ||
      extent(a, !transposes_a) != extent(b, transposes_b)) {
    fail(ErrorKind::kValue, "the shapes ", tuple_text(a->shape()), " and ", tuple_text(b->shape()),
         " do not multiply to ", tuple_text(c->shape()));
  }
  batch = rank == 3 ? c->shape()[0] : 1;
  rows = extent(c, false);
  columns = extent(c, true);
  depth = extent(b, transposes_b);
  for (Ref<Tensor>* input : {&a, &b}) {
    if (may_overlap((*input)->dl_tensor(), c->dl_tensor())) *input = (*input)->clone(c->device());
  }
}

}  // namespace tenloom::contrib

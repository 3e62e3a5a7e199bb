// Checks the shapes of a matrix product, and reads its sizes from them.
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
  const auto rows_of = [rank](const Ref<Tensor>& t, bool is_transposed) {
    return t->shape()[rank - (is_transposed ? 1 : 2)];
  };
  const auto columns_of = [&](const Ref<Tensor>& t, bool is_transposed) {
    return rows_of(t, !is_transposed);
  };
  const auto batch_fits = [&](const Ref<Tensor>& t) {
    return rank == 2 || t->shape()[0] == 1 || t->shape()[0] == c->shape()[0];
  };
  const bool ranks_fit =
      a->shape().size() == rank && b->shape().size() == rank && c->shape().size() == rank;
  if (!ranks_fit || !batch_fits(a) || !batch_fits(b) ||
      rows_of(a, transposes_a) != rows_of(c, false) ||
      columns_of(b, transposes_b) != columns_of(c, false) ||
      columns_of(a, transposes_a) != rows_of(b, transposes_b)) {
    fail(ErrorKind::kValue, "the shapes ", tuple_text(a->shape()), " and ", tuple_text(b->shape()),
         " do not multiply to ", tuple_text(c->shape()));
  }
  batch = rank == 3 ? c->shape()[0] : 1;
  rows = rows_of(c, false);
  columns = columns_of(c, false);
  depth = rows_of(b, transposes_b);
  for (Ref<Tensor>* input : {&a, &b}) {
    if (may_overlap((*input)->dl_tensor(), c->dl_tensor())) *input = (*input)->clone(c->device());
  }
}

}  // namespace tenloom::contrib

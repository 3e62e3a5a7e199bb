// Replaces each buffer by a one-dimensional one, and its subscripts by a row-major offset.
//
//     allocate T[m, n]:   ->   T_size = m * n; allocate T[T_size]:
//       T[i, j] = ...            T[i * n + j] = ...
#include <unordered_map>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "lower/passes.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

class Flattener final : public Rewriter {
 public:
  BufferRef declare(const BufferRef& buffer, const Expr& size) {
    return flat_[buffer] = make<Buffer>(buffer->name, buffer->dtype, Exprs{size}, buffer->scope);
  }

  Expr expr(const Expr& e) override {
    if (const Call* step = as_call(e, Intrinsic::kStride)) {
      const Exprs& shape = step->args[0].as<Address>()->buffer->shape;
      const int64_t axis = step->args[1].as<IntImm>()->value;
      return product({shape.begin() + axis + 1, shape.end()});
    }
    Expr result = children(e);
    if (const auto* pointer = result.as<Address>()) {
      return make<Address>(kHandle, flat_.at(pointer->buffer),
                           flat_index(*pointer->buffer, pointer->origin) + pointer->offset,
                           pointer->writes);
    }
    return result.as<Load>() ? Expr(flattened(*result.as<Load>())) : result;
  }

  Stmt stmt(const Stmt& s) override {
    if (const auto* scope = s.as<Allocate>()) return allocation(*scope);
    Stmt result = children(s);
    if (const auto* write = result.as<Store>()) return flattened(*write);
    if (const auto* check = result.as<Assert>(); check && as_int(check->condition)) {
      if (is_int(check->condition, 1)) return sequence({});
      // A schedule's assertion about strides can only be decided here, once they are known.
      if (error_kind(check->error) == ErrorKind::kSchedule)
        fail(ErrorKind::kSchedule, check->message);
    }
    if (!result.as<Combine>()) return result;
    return with(*result.as<Combine>(), [this](Combine& step) {
      step.indices = {flat_index(*step.buffers[0], step.indices)};
      for (BufferRef& buffer : step.buffers) buffer = flat_.at(buffer);
    });
  }

 private:
  template <class Access>
  Ref<const Access> flattened(const Access& access) const {
    return with(access, [this](Access& flat) {
      flat.indices = {flat_index(*flat.buffer, flat.indices)};
      flat.buffer = flat_.at(flat.buffer);
    });
  }

  Stmt allocation(const Allocate& scope) {
    std::vector<std::pair<VarRef, Expr>> sizes;
    const Buffers buffers = transformed(scope.buffers, [&](const BufferRef& buffer) {
      const Expr size = product(buffer->shape);
      if (is_constant(size)) return declare(buffer, size);
      for (const auto& [var, known] : sizes) {
        if (same(known, size)) return declare(buffer, var);
      }
      return declare(buffer, sizes.emplace_back(make_var(buffer->name + "_size"), size).first);
    });
    Stmt result = allocate(buffers, stmt(scope.body));
    for (const auto& [var, size] : sizes) result = make<Bind>(var, size, result);
    return result;
  }

  std::unordered_map<BufferRef, BufferRef> flat_;
};

}  // namespace

PrimFuncRef flatten_buffers(const PrimFuncRef& func) {
  Flattener flattener;
  return with(*func, [&](PrimFunc& flat) {
    for (NodeRef& param : flat.params) {
      if (const auto* buffer = param.as<Buffer>())
        param = flattener.declare(buffer, product(buffer->shape));
    }
    flat.body = flattener.stmt(flat.body);
  });
}

}  // namespace tenloom::lower

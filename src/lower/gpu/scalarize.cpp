#include "lower/gpu/scalarize.h"

#include <utility>

#include "ir/build.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

class Scalarizer final : public Rewriter {
 public:
  Stmt stmt(const Stmt& s) override {
    if (const auto* write = s.as<Store>(); write && write->value->dtype.is_vector())
      return scalarize_store(*write);
    if (const auto* local = s.as<Bind>(); local && local->var->dtype.is_vector())
      return in_array(local->var, local->value, [&] { return stmt(local->body); });
    return children(s);
  }

  /// `e` without vectors. If `e` is itself a vector, this is its element in the current lane.
  Expr expr(const Expr& e) override {
    if (const auto* shuffle = e.as<Shuffle>()) return shuffle_element(*shuffle);
    if (const auto* local = e.as<Let>(); local && local->var->dtype.is_vector())
      return expr(substitute(local->body, {{local->var, local->value}}));
    if (!e->dtype.is_vector()) return in_lane(nullptr, [&] { return children(e); });
    if (!lane_) refuse(e);
    const DType dtype = e->dtype.element();
    if (e.as<Var>()) return load(arrays_.at(e), {lane_});
    if (const auto* copies = e.as<Broadcast>()) return expr(copies->value);
    if (const auto* line = e.as<Ramp>())
      return expr(line->base) + expr(line->stride) * cast(dtype, lane_);
    if (const auto* conversion = e.as<Cast>()) return cast(dtype, expr(conversion->value));
    if (const auto* op = e.as<Binary>()) return binary(op->op, expr(op->a), expr(op->b));
    if (const auto* local = e.as<Let>())
      return let(local->var, expr(local->value), expr(local->body));
    if (const auto* read = e.as<Load>()) {
      const Expr element = load(read->buffer, exprs(read->indices));
      return read->mask ? if_then_else(expr(read->mask), element, constant(dtype, 0)) : element;
    }
    const Call& function = *e.as<Call>();
    if (function.op == Intrinsic::kReinterpret && function.args[0]->dtype.lanes != e->dtype.lanes)
      refuse(e);
    return make<Call>(dtype, function.op, exprs(function.args));
  }

 private:
  [[noreturn]] static void refuse(const Expr& vector) {
    fail(ErrorKind::kValue,
         "a GPU's kernel works on vectors lane by lane, and cannot reduce or regroup ", vector);
  }

  Exprs exprs(const Exprs& items) {
    return transformed(items, [this](const Expr& item) { return expr(item); });
  }

  template <class Make>
  auto in_lane(Expr lane, const Make& make_it) -> decltype(make_it()) {
    const Expr outer = std::exchange(lane_, std::move(lane));
    auto result = make_it();
    lane_ = outer;
    return result;
  }

  Stmt for_lanes(int lanes, FunctionRef<Stmt()> body) {
    const VarRef lane = make_var("lane", kIndex);
    return wrap({{lane, index_constant(lanes), LoopKind::kUnrolled}}, in_lane(lane, body));
  }

  /// Keeps the lanes of `value` in a private array, for which `var` stands in `rest`.
  Stmt in_array(const VarRef& var, const Expr& value, FunctionRef<Stmt()> rest) {
    const int lanes = var->dtype.lanes;
    const BufferRef array =
        make<Buffer>(var->name, var->dtype.element(), Exprs{index_constant(lanes)}, "local");
    const Stmt fill = for_lanes(lanes, [&] { return store(array, {lane_}, expr(value)); });
    arrays_[var] = array;
    return allocate({array}, sequence({fill, rest()}));
  }

  Stmt scalarize_store(const Store& write) {
    // Subscripts and masks that read memory must not see the lanes that have been written.
    for (const Expr& operand : joined({write.indices, {write.mask}})) {
      if (!operand || !uses(operand, write.buffer)) continue;
      const VarRef held = make_var("held", operand->dtype);
      return stmt(make<Bind>(held, operand, with(write, [&](Store& later) {
                               std::ranges::replace(later.indices, operand, held);
                               if (later.mask == operand) later.mask = held;
                             })));
    }
    const VarRef value = make_var("lanes", write.value->dtype);
    return in_array(value, write.value, [&] {
      return for_lanes(value->dtype.lanes, [&] {
        const Stmt element = store(write.buffer, exprs(write.indices), expr(value));
        return write.mask ? if_then(expr(write.mask), element) : element;
      });
    });
  }

  /// The shuffle's element in the current lane, as a chain of choices.
  Expr shuffle_element(const Shuffle& shuffle) {
    if (shuffle.dtype.is_vector() && !lane_) refuse(&shuffle);
    const int lanes = shuffle.vectors[0]->dtype.lanes;
    Expr result;
    for (size_t i = 0; i < shuffle.indices.size(); ++i) {
      const int64_t source = as_int(shuffle.indices[i]).value_or(0);
      const Expr element = in_lane(index_constant(source % lanes),
                                   [&] { return expr(shuffle.vectors[source / lanes]); });
      result = result ? if_then_else(eq(lane_, static_cast<int64_t>(i)), element, result) : element;
    }
    return result;
  }

  Expr lane_;  // The current lane. Null where only scalars are allowed.
  std::unordered_map<NodeRef, BufferRef> arrays_;
};

}  // namespace

Stmt scalarize_vectors(const Stmt& body) { return Scalarizer().stmt(body); }

}  // namespace tenloom::lower

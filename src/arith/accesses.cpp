// Collects each access of a statement, with the loops and guards around it.
#include "arith/accesses.h"

#include "arith/simplify.h"
#include "ir/build.h"

namespace tenloom::arith {

using namespace ir;

namespace {

class Collector {
 public:
  explicit Collector(const BufferRef& wanted) : wanted_(wanted) {}

  Accesses take() { return std::move(found_); }

  void stmt(const Stmt& s) {
    if (!s || (wanted_ && !uses(s, wanted_))) return;
    here_.path.push_back(s);
    if (const auto* loop = s.as<For>()) {
      expr(loop->extent);
      here_.loops.push_back({loop->var, resolved(loop->extent), loop->mode});
      stmt(loop->body);
      here_.loops.pop_back();
    } else if (const auto* branch = s.as<If>()) {
      expr(branch->condition);
      under(branch->condition, [&] { stmt(branch->then_case); });
      under(logical_not(branch->condition), [&] { stmt(branch->else_case); });
    } else if (const auto* repeat = s.as<While>()) {
      expr(repeat->condition);
      under(unknown(kBool), [&] { stmt(repeat->body); });
    } else if (const auto* binding = s.as<Bind>()) {
      define(binding->var, binding->value);
      stmt(binding->body);
    } else if (s.as<Block>()) {
      block(*s.as<Block>());
    } else {
      children(*s);
      if (const auto* write = s.as<Store>()) {
        under(write->mask ? unknown(kBool) : bool_constant(true),
              [&] { add(write->buffer, write->indices).writes = true; });
      }
      if (const auto* step = s.as<Combine>()) {
        for (const BufferRef& buffer : step->buffers) {
          Access& access = add(buffer, step->indices);
          access.reads = access.writes = true;
        }
      }
    }
    here_.path.pop_back();
  }

 private:
  /// An opaque value. It is a load, so nothing can be proved or remembered about it.
  static Expr unknown(DType dtype) {
    return broadcast(load(make<Buffer>("unknown", dtype.element(), Exprs{}, "global"), {}),
                     dtype.lanes);
  }

  Expr resolved(const Expr& e) const {
    return rewrite<Call>(substitute(e, values_), [](const Call& c) {
      return c.op == Intrinsic::kCheckIndex ? c.args[0] : nullptr;
    });
  }

  void define(const VarRef& var, const Expr& value) {
    constexpr uint32_t kMaxSize = 100;
    expr(value);
    const Expr known = resolved(value);
    values_[var] = known->size <= kMaxSize && !known->is_volatile ? known : unknown(var->dtype);
  }

  void under(const Expr& condition, FunctionRef<void()> body) {
    const size_t outer = here_.guards.size();
    for (const Expr& guard : conjuncts(resolved(condition))) here_.guards.push_back(guard);
    body();
    here_.guards.resize(outer);
  }

  void block(const Block& b) {
    expr(b.predicate);
    for (size_t i = 0; i < b.axes.size(); ++i) {
      expr(b.bindings[i]);
      values_[b.axes[i]->var] = resolved(b.bindings[i]);
    }
    under(b.predicate, [&] {
      if (b.init) init(b);
      stmt(b.body);
    });
  }

  /// An init counts as outside its reduction loops. If its point or its code uses those loops, or
  /// their first iteration is not the first step, it stays inside them under an unknown guard.
  void init(const Block& b) {
    const Access inside = here_;
    const auto in_loops = with(b, [this](Block& copy) {
      for (Expr& binding : copy.bindings) binding = resolved(binding);
    });
    Loops steps = reduction_loops_of(*in_loops, here_.loops);
    const auto is_stepped = [&](const Expr& e) { return uses_any(e, steps); };
    const Expr is_first = starts_at(*in_loops, steps);
    if (std::ranges::any_of(spatial_bindings(*in_loops), is_stepped) || uses_any(b.init, steps) ||
        is_int(is_first, 0)) {
      here_.guards.push_back(unknown(kBool));
    } else {
      std::erase_if(here_.guards, is_stepped);
      here_.loops = loops_other_than(here_.loops, steps);
      for (const Expr& guard : conjuncts(is_first)) here_.guards.push_back(guard);
    }
    here_.is_in_init = true;
    stmt(b.init);
    here_ = inside;
  }

  void children(const Node& node) {
    for_each_child(node, [this](const Node& child) {
      if (StmtNode::includes(child)) {
        stmt(static_cast<const StmtNode*>(&child));
      } else if (ExprNode::includes(child)) {
        expr(static_cast<const ExprNode*>(&child));
      } else if (Reducer::includes(child)) {
        children(child);
      }
    });
  }

  void expr(const Expr& e) {
    if (as_call(e, Intrinsic::kStride) || as_call(e, Intrinsic::kPrefetch)) return;
    if (const Call* choice = as_call(e, Intrinsic::kIfThenElse)) {
      expr(choice->args[0]);
      const Expr condition = choice->args[0]->dtype.is_vector() ? unknown(kBool) : choice->args[0];
      under(condition, [&] { expr(choice->args[1]); });
      return under(logical_not(condition), [&] { expr(choice->args[2]); });
    }
    if (const auto* binding = e.as<Let>()) {
      define(binding->var, binding->value);
      return expr(binding->body);
    }
    children(*e);
    if (const auto* read = e.as<Load>()) add(read->buffer, read->indices).reads = true;
    if (const auto* box = e.as<Address>()) pointer(*box);
  }

  void pointer(const Address& box) {
    const size_t outer = here_.loops.size();
    Exprs indices;
    for (size_t d = 0; d < box.buffer->shape.size(); ++d) {
      const VarRef step = make_var("step");
      here_.loops.push_back(
          {step, resolved(box.origin.empty() ? box.buffer->shape[d] : box.extents[d])});
      indices.push_back(box.origin.empty() ? step : box.origin[d] + step);
    }
    Access& access = add(box.buffer, indices);
    access.reads = access.is_pointer = true;
    access.writes = box.writes;
    here_.loops.resize(outer);
  }

  Access& add(const BufferRef& buffer, const Exprs& indices) {
    ++here_.order;
    if (wanted_ && buffer != wanted_) return ignored_;
    Access& access = found_.emplace_back(here_);
    access.buffer = buffer;
    for (const Expr& subscript : indices) {
      Expr index = resolved(subscript);
      if (const auto* steps = index.as<Ramp>()) {
        access.loops.push_back({make_var("lane"), index_constant(index->dtype.lanes)});
        index = steps->base + access.loops.back().var * steps->stride;
      }
      access.indices.push_back(index->dtype.is_vector() ? unknown(kIndex) : index);
    }
    return access;
  }

  const BufferRef& wanted_;
  Access here_;
  Access ignored_;
  Substitution values_;
  Accesses found_;
};

}  // namespace

void Access::assume_in(Facts& facts) const {
  facts.assume_ranges(loops);
  for (const Expr& guard : guards) facts.assume(simplify(guard, facts));
}

Accesses accesses_in(const Stmt& root, const BufferRef& buffer) {
  Collector collector(buffer);
  collector.stmt(root);
  return collector.take();
}

Buffers outputs_of(const Stmt& root) {
  Buffers outputs = buffers_written(root);
  for_each<Allocate>(root, [&](const Allocate& scope) {
    std::erase_if(outputs, [&](const BufferRef& buffer) { return has(scope.buffers, buffer); });
  });
  return outputs;
}

}  // namespace tenloom::arith

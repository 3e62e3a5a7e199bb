// Proves each subscript in bounds, or else adds a requirement on the sizes or a run-time check.
#include "lower/check_bounds.h"

#include <algorithm>

#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;
using arith::Polynomial;

namespace {

class Checker final : public arith::ScopedRewriter {
 public:
  Checker(arith::Facts& facts, const PrimFunc& func)
      : ScopedRewriter(facts),
        scope_{definitions(func), func.requirements},
        block_name_(func.name) {
    for (const NodeRef& param : func.params) {
      if (!param.as<Buffer>()) continue;
      for (const Expr& extent : param.as<Buffer>()->shape)
        facts.assume(arith::simplify(le(0, extent)));
    }
  }

  const Requirements& requirements() const { return scope_.requirements; }

  Expr expr(const Expr& e) override {
    Expr result = ScopedRewriter::expr(e);
    if (e.as<Address>() && !in_prefetch_)
      return with(*result.as<Address>(), [this](Address& box) { check(box); });
    if (!result.as<Load>() || !e.as<Load>()) return result;
    return with(*result.as<Load>(),
                [this](Load& read) { check(*read.buffer, read.indices, read.mask); });
  }

  Stmt stmt(const Stmt& s) override {
    if (const auto body = scope_bodies_.extract(s)) return in_own_scope(s, body.mapped());
    const bool has_scopes = mark_nested_scopes(s);
    if (const auto* scope = s.as<Allocate>()) {
      for (const BufferRef& buffer : scope->buffers) check_size(*buffer);
    }
    Stmt inner = s;
    while (inner.as<For>()) inner = inner.as<For>()->body;
    if (const auto* block = inner.as<Block>()) block_name_ = block->name;
    in_prefetch_ = is_prefetch(s);
    if (const auto* block = s.as<Block>()) return ScopedRewriter::stmt(enter(*block));
    // After a statement that may exit or never end, code may be reached only for some sizes.
    const bool is_exit = s.as<Return>() || s.as<Assert>() || (s.as<While>() && !has_scopes);
    scope_.may_have_exited |= is_exit || (s.as<For>() && s->has_effects && contains<Return>(s));
    Stmt result = ScopedRewriter::stmt(s);
    if (s.as<Store>())
      return with(*result.as<Store>(), [this](Store& w) { check(*w.buffer, w.indices, w.mask); });
    if (!s.as<Combine>()) return result;
    return with(*result.as<Combine>(), [this](Combine& step) {
      for (const BufferRef& buffer : step.buffers) check(*buffer, step.indices);
    });
  }

 private:
  /// A region at whose entry requirements are checked. It is the whole function, or nested stages
  /// that run under a condition, in a while loop, or after a size has been read from data.
  struct Scope {
    std::vector<NodeRef> known;  // The variables and buffers that are defined at its entry.
    Requirements requirements;
    int outer_guards = 0;  // The number of conditions around the region.
    bool is_nested = false;
    bool may_have_exited = false;
  };

  /// Records the bodies of `s` that are to be checked as nested scopes. Returns whether it has any.
  bool mark_nested_scopes(const Stmt& s) {
    const auto* binding = s.as<Bind>();
    const auto* branch = s.as<If>();
    const bool is_from_data =
        binding && (binding->value->is_volatile || scope_.is_nested || scope_.may_have_exited);
    if (!(is_from_data || branch || s.as<While>()) || !contains<Block>(s) || contains<Return>(s))
      return false;
    for_each_child(*s, [&](const Node& child) {
      if (StmtNode::includes(child))
        scope_bodies_[static_cast<const StmtNode*>(&child)] = binding ? binding->var : nullptr;
    });
    return true;
  }

  /// Checks `body` as a nested scope, and puts its requirements in front of it as assertions.
  /// `bound`, which may be null, is the variable that has just been bound around it.
  Stmt in_own_scope(const Stmt& body, const VarRef& bound) {
    Scope inner{scope_.known, {}, guard_count(), true};
    if (bound) inner.known.emplace_back(bound);
    for (const auto& range : ranges_in_scope()) inner.known.emplace_back(range.first);
    std::swap(inner, scope_);
    const Stmt checked = stmt(body);
    std::swap(inner, scope_);
    const Stmts checks = transformed(inner.requirements, [](const auto& r) -> Stmt {
      return make<Assert>(r->condition, r->error, r->message);
    });
    return sequence({sequence(checks), checked});
  }

  /// The enclosing loops and block axes that are inside the current scope, with their extents.
  std::vector<std::pair<VarRef, Expr>> ranges_in_scope() const {
    auto own = ranges();
    std::erase_if(own, [this](const auto& range) { return has(scope_.known, range.first); });
    return own;
  }

  Expr as_fact(const Expr& e) override { return arith::simplify(e, facts()); }

  bool proves(const Expr& condition) const { return arith::can_prove(condition, facts()); }

  /// Replaces each axis whose binding may exceed its declared extent by that binding, so that the
  /// prover does not rely on the extent.
  Stmt enter(const Block& block) {
    const Exprs guards = conjuncts(block.predicate);
    Loops loops;
    for (const auto& [var, extent] : ranges()) loops.push_back({var, extent});
    const Exprs init_guards = guards_outside(block, reduction_loops_of(block, loops));
    const Substitution bindings = bindings_of(block);
    Substitution unproven;
    for (size_t i = 0; i < block.axes.size(); ++i) {
      const Axis& axis = *block.axes[i];
      const Expr& binding = block.bindings[i];
      const arith::Facts::Scope scope(facts());
      facts().assume(
          as_fact(all_of(block.init && axis.role != AxisKind::kReduce ? init_guards : guards)));
      const Expr extent = substitute(axis.extent, bindings);
      const auto is_its_loop = [&](const Loop& loop) {
        return binding == loop.var && same(loop.extent, extent);
      };
      if (std::ranges::any_of(loops, is_its_loop)) continue;
      if (!proves(le(0, binding) & lt(binding, extent))) unproven[axis.var] = binding;
      partial_axes_[axis.var] = substitute(binding, partial_axes_);
    }
    return with(block, [&](Block& b) {
      b.init = substitute(b.init, unproven);
      b.body = substitute(b.body, unproven);
    });
  }

  bool is_known_at_entry(const Expr& e) const {
    return !e->is_volatile && std::ranges::all_of(free_items(e), [this](const NodeRef& item) {
      return has(scope_.known, item);
    });
  }

  void require(const Expr& condition, ErrorKind kind, const std::string& message) {
    const Expr simple = arith::simplify(condition);
    const auto is_same = [&](const auto& known) { return same(known->condition, simple); };
    if (is_int(simple, 1) || std::ranges::any_of(scope_.requirements, is_same)) return;
    scope_.requirements.push_back(make<Requirement>(simple, name_of(kind), message));
  }

  void check_size(const Buffer& buffer) {
    constexpr double kMaxBytes = 0x1p60;
    if (!std::ranges::all_of(buffer.shape, [this](const Expr& e) { return is_known_at_entry(e); }))
      return;
    const std::string subject = concat("'", buffer.name, "' of shape ", tuple_text(buffer.shape));
    Expr bytes = constant(kFloat64, buffer.dtype.bytes());
    for (const Expr& extent : buffer.shape) {
      require(le(0, extent), ErrorKind::kValue, subject + " would have a negative extent");
      bytes = bytes * cast(kFloat64, extent);
    }
    require(lt(bytes, float_constant(kFloat64, kMaxBytes)), ErrorKind::kMemory,
            subject + " is too large");
  }

  bool is_conditional() const {
    return guard_count() > scope_.outer_guards || scope_.may_have_exited;
  }

  /// The least and the greatest value that `index` really takes, in terms of what is known at the
  /// scope's entry. Empty if the access is conditional, or `index` is not linear in the loops.
  std::optional<std::pair<Expr, Expr>> extremes(const Expr& index) {
    if (is_conditional() || index->dtype.is_vector()) return std::nullopt;
    Polynomial rest = arith::normal_form(index, facts());
    Expr least = index_constant(0);
    Expr greatest = least;
    for (const auto& [var, extent] : ranges_in_scope()) {
      const auto line = rest.linear_in(var);
      if (!line || !is_known_at_entry(extent) || !is_known_at_entry(line->slope.to_expr()))
        return std::nullopt;
      const Expr travel = line->slope.to_expr() * (extent - 1);
      least = least + min(travel, 0);
      greatest = greatest + max(travel, 0);
      rest = line->rest;
    }
    if (!is_known_at_entry(rest.to_expr())) return std::nullopt;
    return std::pair(as_fact(least + rest.to_expr()), as_fact(greatest + rest.to_expr()));
  }

  /// The condition, worked out in floats, that no product in `index` overflows.
  static Expr cannot_overflow(const Expr& index) {
    Expr condition = bool_constant(true);
    for_each<Binary>(index, [&](const Binary& op) {
      if (op.op != BinaryOp::kMul || op.dtype != kIndex) return;
      const Expr size = call(Intrinsic::kAbs, {cast(kFloat64, op.a) * cast(kFloat64, op.b)});
      condition = condition & lt(size, float_constant(kFloat64, 0x1p56));
    });
    return condition;
  }

  Expr loops_are_nonempty() const {
    return all_of(
        transformed(ranges_in_scope(), [](const auto& range) { return lt(0, range.second); }));
  }

  /// Checks the first and the last element of the region that a call is given.
  void check(Address& box) {
    if (box.origin.empty()) return;
    Exprs last;
    for (size_t d = 0; d < box.origin.size(); ++d)
      last.push_back(box.origin[d] + box.extents[d] - 1);
    Exprs checked = last;
    check(*box.buffer, box.origin);
    check(*box.buffer, checked);
    for (size_t d = 0; d < last.size(); ++d) {
      // A run-time check of the last element is evaluated only if it is part of the address.
      if (checked[d] != last[d]) box.origin[d] = min(box.origin[d], checked[d]);
    }
  }

  bool is_within(const Expr& index, const Expr& extent) const {
    if (const auto* steps = index.as<Ramp>()) {
      return is_within(steps->base, extent) &&
             is_within(steps->base + steps->stride * (index->dtype.lanes - 1), extent);
    }
    return !index->dtype.is_vector() && proves(le(0, index) & lt(index, extent));
  }

  /// Checks one access. Subscripts that need a run-time check are wrapped in one, in place.
  void check(const Buffer& buffer, Exprs& indices, const Expr& mask = nullptr) {
    for (size_t d = 0; d < indices.size(); ++d) {
      Expr& index = indices[d];
      const Expr& extent = buffer.shape[d];
      if (is_within(index, extent) || is_int(loops_are_nonempty(), 0)) continue;
      const Expr in_loops = substitute(index, partial_axes_);
      if (in_loops != index && is_within(in_loops, extent)) continue;
      const std::string place = concat("axis ", d, " of '", buffer.name, "'");
      const auto range = mask || !is_known_at_entry(extent) ? std::nullopt : extremes(in_loops);
      if (!range) {
        if (!mask && !is_conditional() && !scope_.is_nested &&
            is_known_at_entry(loops_are_nonempty()) && proves(lt(index, 0) | le(extent, index))) {
          fail(ErrorKind::kIndex, "'", block_name_, "': index ", index, " is never within ", place,
               ", whose extent is ", extent);
        }
        Expr active = mask ? mask : broadcast(bool_constant(true), index->dtype.lanes);
        if (active->dtype.lanes > index->dtype.lanes) active = call(Intrinsic::kAnyLane, {active});
        index = make<Call>(index->dtype, Intrinsic::kCheckIndex,
                           Exprs{index, extent, active, make<StringImm>(kHandle, place)});
        continue;
      }
      const auto& [least, greatest] = *range;
      const std::string message =
          concat("'", block_name_, "': index ", index, " runs from ", least, " to ", greatest,
                 ", which is out of bounds for ", place, ", whose extent is ", extent);
      if (!scope_.is_nested && proves(lt(least, 0) | le(extent, greatest)))
        fail(ErrorKind::kIndex, message);
      for (const Expr& extreme : {least, greatest}) {
        require(logical_not(loops_are_nonempty()) | cannot_overflow(extreme), ErrorKind::kIndex,
                message);
      }
      require(logical_not(loops_are_nonempty()) | (le(0, least) & lt(greatest, extent)),
              ErrorKind::kIndex, message);
    }
  }

  Scope scope_;
  /// The bodies of nested scopes that are yet to be entered, each with the variable bound around
  /// it.
  std::unordered_map<Stmt, VarRef> scope_bodies_;
  std::string block_name_;
  Substitution partial_axes_;  // The bindings of axes that may not take every value.
  bool in_prefetch_ = false;
};

}  // namespace

PrimFuncRef check_bounds(const PrimFuncRef& func) {
  arith::Facts facts;
  Checker checker(facts, *func);
  return with(*func, [&](PrimFunc& checked) {
    checked.body = checker.stmt(func->body);
    checked.requirements = checker.requirements();
  });
}

}  // namespace tenloom::lower

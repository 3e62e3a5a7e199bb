#include "lower/check_bounds.h"

#include <algorithm>

#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;
using arith::Polynomial;

namespace {

class Checker final : public arith::ScopedRewriter {
 public:
  Checker(arith::Facts& facts, const PrimFunc& func)
      : ScopedRewriter(facts), known_at_call_(definitions(func)), requirements_(func.requirements) {
    for (const NodeRef& param : func.params) {
      if (!param.as<Buffer>()) continue;
      for (const Expr& extent : param.as<Buffer>()->shape)
        facts.assume(arith::simplify(le(0, extent)));
    }
  }

  const Requirements& requirements() const { return requirements_; }

  Expr expr(const Expr& e) override {
    Expr result = ScopedRewriter::expr(e);
    if (!result.as<Load>() || !e.as<Load>()) return result;
    return with(*result.as<Load>(), [this](Load& read) { check(*read.buffer, read.indices); });
  }

  Stmt stmt(const Stmt& s) override {
    if (const auto* scope = s.as<Allocate>()) {
      for (const BufferRef& buffer : scope->buffers) check_size(*buffer);
    }
    Stmt inner = s;
    while (inner.as<For>()) inner = inner.as<For>()->body;
    if (const auto* block = inner.as<Block>()) block_ = block->name;
    Stmt result = ScopedRewriter::stmt(s);
    if (s.as<Store>())
      return with(*result.as<Store>(), [this](Store& w) { check(*w.buffer, w.indices); });
    if (!s.as<Combine>()) return result;
    return with(*result.as<Combine>(), [this](Combine& step) {
      for (const BufferRef& buffer : step.buffers) check(*buffer, step.indices);
    });
  }

 private:
  Expr as_fact(const Expr& e) override { return arith::simplify(e, facts()); }

  bool proves(const Expr& condition) const { return arith::can_prove(condition, facts()); }

  bool is_known_at_call(const Expr& e) const {
    return !e->is_volatile && std::ranges::all_of(free_items(e), [this](const NodeRef& item) {
      return has(known_at_call_, item);
    });
  }

  void require(const Expr& condition, ErrorKind kind, const std::string& message) {
    const Expr simple = arith::simplify(condition);
    const auto is_same = [&](const auto& known) { return same(known->condition, simple); };
    if (is_int(simple, 1) || std::ranges::any_of(requirements_, is_same)) return;
    requirements_.push_back(make<Requirement>(simple, name_of(kind), message));
  }

  void check_size(const Buffer& buffer) {
    constexpr double kMaxBytes = 0x1p60;
    if (!std::ranges::all_of(buffer.shape, [this](const Expr& e) { return is_known_at_call(e); }))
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

  /// The least and the greatest value that `index` really takes, in terms of the sizes.
  std::optional<std::pair<Expr, Expr>> extremes(const Expr& index) const {
    if (is_guarded()) return std::nullopt;
    Polynomial rest = arith::normal_form(index, facts());
    Expr least = index_constant(0);
    Expr greatest = least;
    for (const auto& [var, extent] : ranges()) {
      const auto line = rest.linear_in(var);
      if (!line || !is_known_at_call(extent) || !is_known_at_call(line->slope.to_expr()))
        return std::nullopt;
      const Expr travel = line->slope.to_expr() * (extent - 1);
      least = least + min(travel, 0);
      greatest = greatest + max(travel, 0);
      rest = line->rest;
    }
    if (!is_known_at_call(rest.to_expr())) return std::nullopt;
    return std::pair(as_simple(least + rest.to_expr()), as_simple(greatest + rest.to_expr()));
  }

  Expr as_simple(const Expr& e) const { return arith::simplify(e, facts()); }

  /// The condition, worked out in floats, that no product in `index` overflows.
  static Expr is_moderate(const Expr& index) {
    Expr condition = bool_constant(true);
    for_each<Binary>(index, [&](const Binary& op) {
      if (op.op != BinaryOp::kMul || op.dtype != kIndex) return;
      const Expr size = call(Intrinsic::kAbs, {cast(kFloat64, op.a) * cast(kFloat64, op.b)});
      condition = condition & lt(size, float_constant(kFloat64, 0x1p56));
    });
    return condition;
  }

  Expr has_points() const {
    return all_of(transformed(ranges(), [](const auto& range) { return lt(0, range.second); }));
  }

  void check(const Buffer& buffer, Exprs& indices) {
    for (size_t d = 0; d < indices.size(); ++d) {
      Expr& index = indices[d];
      const Expr& extent = buffer.shape[d];
      if (proves(le(0, index) & lt(index, extent)) || is_int(has_points(), 0)) continue;
      const std::string place = concat("axis ", d, " of '", buffer.name, "'");
      const auto range = extremes(index);
      if (!range) {
        if (!is_guarded() && is_known_at_call(has_points()) &&
            proves(lt(index, 0) | le(extent, index))) {
          fail(ErrorKind::kIndex, "'", block_, "': index ", index, " is never within ", place,
               ", whose extent is ", extent);
        }
        index =
            make<Call>(kIndex, Intrinsic::kCheckIndex,
                       Exprs{index, extent, bool_constant(true), make<StringImm>(kHandle, place)});
        continue;
      }
      const auto& [least, greatest] = *range;
      const std::string message =
          concat("'", block_, "': index ", index, " runs from ", least, " to ", greatest,
                 ", which is out of bounds for ", place, ", whose extent is ", extent);
      if (proves(lt(least, 0) | le(extent, greatest))) fail(ErrorKind::kIndex, message);
      for (const Expr& extreme : {least, greatest}) {
        require(logical_not(has_points()) | is_moderate(extreme), ErrorKind::kIndex, message);
      }
      require(logical_not(has_points()) | (le(0, least) & lt(greatest, extent)), ErrorKind::kIndex,
              message);
    }
  }

  std::vector<NodeRef> known_at_call_;
  Requirements requirements_;
  std::string block_;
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

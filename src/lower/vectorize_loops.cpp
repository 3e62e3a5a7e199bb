#include <algorithm>
#include <bit>
#include <unordered_map>
#include <utility>

#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/dots.h"
#include "ir/loads.h"
#include "lower/passes.h"
#include "lower/shuffles.h"

namespace tenloom::lower {

using namespace ir;
using arith::Polynomial;

namespace {

Stmt as_store(const Combine& step) {
  const Expr old = load(step.buffers[0], step.indices);
  return store(step.buffers[0], step.indices, apply_reducer(*step.reducer, {old}, step.values)[0]);
}

/// Rewrites the body of one loop so that it does all the iterations at once.
class Lanes final : public Rewriter {
 public:
  Lanes(arith::Facts& facts, const Target& target, const Buffers& owned, VarRef lane, int count)
      : facts_(facts), target_(target), owned_(owned), lane_(std::move(lane)), count_(count) {}

  Expr expr(const Expr& e) override {
    if (const auto found = vectors_.find(e); found != vectors_.end()) return found->second;
    if (e->size == 1 && e != lane_) return e;
    if (const auto line = as_line(e))
      return ramp(line->rest.to_expr(), line->slope.to_expr(), count_);
    for (const auto& [read, vector] : loaded_) {
      if (same(read, e)) return vector;
    }
    if (const auto* read = e.as<Load>()) return masked_load(*read);
    if (const auto* op = e.as<Binary>()) {
      if (Expr narrow = narrow_comparison(e)) return narrow;
      return combined(op->op, expr(op->a), expr(op->b));
    }
    if (const auto* conversion = e.as<Cast>()) return converted(e->dtype, expr(conversion->value));
    if (const auto* binding = e.as<Let>()) {
      const Expr value = expr(binding->value);
      const VarRef var = rebind(binding->var, value);
      return let(var, value, expr(binding->body));
    }
    return e.as<Call>() ? intrinsic(*e.as<Call>()) : e;
  }

  Stmt stmt(const Stmt& s) override {
    if (const auto* write = s.as<Store>()) return masked_store(*write);
    if (const auto* step = s.as<Combine>()) {
      // It may have been kept for the lanes of a loop further out, which has stayed serial.
      const bool moves = expr(step->indices[0])->dtype.is_vector();
      return moves ? stmt(as_store(*step)) : sum_lanes(*step);
    }
    if (const auto* branch = s.as<If>()) return conditional(*branch);
    if (const auto* binding = s.as<Bind>()) {
      const Expr value = expr(binding->value);
      const VarRef var = rebind(binding->var, value);
      return make<Bind>(var, value, stmt(binding->body));
    }
    return s.as<Seq>() ? interleave_stores(children(s)) : children(s);
  }

 private:
  /// The lanes that are active: null for all.
  struct Mask {
    Expr lanes;
    bool has_any = true;
  };

  template <class Body>
  auto under(const Expr& condition, bool has_any, const Body& body) {
    const Mask outer = mask_;
    mask_ = {outer.lanes ? outer.lanes & condition : condition, has_any && !outer.lanes};
    auto result = body();
    mask_ = outer;
    return result;
  }

  VarRef rebind(const VarRef& var, const Expr& value) {
    vectors_.erase(var);
    if (!value->dtype.is_vector()) return var;
    const VarRef vector = make_var(var->name, value->dtype);
    vectors_[var] = vector;
    return vector;
  }

  bool uses_vectors(const Expr& e) const {
    bool found = false;
    for_each<Var>(e, [&](const Var& var) { found |= vectors_.contains(&var); });
    return found;
  }

  bool is_plain_index(const Expr& e) const {
    return !e->is_volatile && !contains<StringImm>(e) && !uses_vectors(e) && uses(e, lane_);
  }

  std::optional<Polynomial::Linear> as_line(const Expr& e) const {
    if (e->dtype != kIndex || !is_plain_index(e)) return std::nullopt;
    return Polynomial::of(e).linear_in(lane_);
  }

  /// What is non-negative where `condition` holds, if it moves by a small constant in each lane.
  std::optional<std::pair<int64_t, Expr>> as_limit(const Expr& condition) const {
    constexpr int64_t kMaxStep = 1 << 16;
    if (!is_plain_index(condition)) return std::nullopt;
    const auto [step, rest] = arith::slack_along(condition, lane_);
    if (step == 0 || std::abs(step) > kMaxStep) return std::nullopt;
    return std::pair(step, rest.to_expr());
  }

  /// Compares in 32 bits, by clamping the side that all lanes share.
  Expr narrow_comparison(const Expr& condition) const {
    const auto limit = as_limit(condition);
    if (!limit) return nullptr;
    const auto& [step, first] = *limit;
    const int64_t reach = std::abs(step) * count_;
    const Expr clamped = arith::simplify(max(min(first, reach), -reach), facts_);
    return le(ramp(constant(kInt32, 0), constant(kInt32, -step), count_), cast(kInt32, clamped));
  }

  /// A run is still a run when it starts where data says, as a row of a table does.
  static Expr combined(BinaryOp op, const Expr& a, const Expr& b) {
    const auto* steps = a.as<Ramp>() ? a.as<Ramp>() : b.as<Ramp>();
    const Expr& other = a.as<Ramp>() ? b : a;
    const bool is_shift = op == BinaryOp::kAdd || (op == BinaryOp::kSub && a.as<Ramp>());
    if (!steps || !is_shift || other->dtype != kIndex) return binary(op, a, b);
    return ramp(binary(op, steps->base, other), steps->stride, steps->dtype.lanes);
  }

  static Expr converted(DType dtype, const Expr& value) {
    const auto* steps = value.as<Ramp>();
    if (!steps || !dtype.is_integer() || dtype.bits > value->dtype.bits || dtype.is_index()) {
      return cast(dtype.with_lanes(value->dtype.lanes), value);
    }
    return ramp(cast(dtype, steps->base), cast(dtype, steps->stride), value->dtype.lanes);
  }

  /// Whether `code`, which all lanes share, may run. Without a mask it always may.
  Expr is_active() const {
    return mask_.has_any ? bool_constant(true) : call(Intrinsic::kAnyLane, {mask_.lanes});
  }

  /// Words that lie side by side are one run of their elements, and one word is a short run.
  Expr load_words(const Call& pack, const Load& first) {
    const int size = static_cast<int>(pack.args.size());
    const auto line = as_line(first.indices[0]);
    const bool is_one = !uses(first.indices[0], lane_) && !uses_vectors(first.indices[0]);
    if (!is_one && !(line && line->slope == size)) return nullptr;
    const int words = is_one ? 1 : count_;
    const Expr start = is_one ? first.indices[0] : line->rest.to_expr();
    const bool is_masked =
        mask_.lanes && !(is_always_in_bounds(*first.buffer, first.indices[0]) &&
                         is_always_in_bounds(*first.buffer, first.indices[0] + (size - 1)));
    const Expr mask = is_masked && !is_one
                          ? shuffled({mask_.lanes}, size * words, [&](int i) { return i / size; })
                          : nullptr;
    const Expr run =
        reinterpret(kInt32.with_lanes(words),
                    load(first.buffer, {ramp(start, index_constant(1), size * words)}, mask));
    return is_masked && is_one ? if_then_else(is_active(), run, 0) : run;
  }

  Expr intrinsic(const Call& e) {
    const Load* first = as_word_load(&e);
    if (Expr words = first ? load_words(e, *first) : nullptr) return words;
    if (e.op == Intrinsic::kIfThenElse) {
      const Expr condition = expr(e.args[0]);
      if (!condition->dtype.is_vector()) {
        const Expr a = expr(e.args[1]);
        return if_then_else(condition, a, expr(e.args[2]));
      }
      const VarRef taken = make_var("taken", condition->dtype);
      // What the condition has loaded needs no mask in the sides, and so is not loaded again.
      const size_t outer = loaded_.size();
      for (const Expr& read : unconditional_loads(e.args[0]))
        loaded_.emplace_back(read, expr(read));
      const Expr a = under(taken, false, [&] { return expr(e.args[1]); });
      const Expr b = under(logical_not(taken), false, [&] { return expr(e.args[2]); });
      loaded_.resize(outer);
      return let(taken, condition, select(taken, a, b));
    }
    Exprs args = transformed(e.args, [this](const Expr& arg) { return expr(arg); });
    const int lanes = args[0]->dtype.lanes;
    if (e.op == Intrinsic::kReinterpret) return reinterpret(e.dtype.with_lanes(lanes), args[0]);
    if (e.op != Intrinsic::kCheckIndex) return call(e.op, std::move(args));
    args[2] = lanes > 1 && mask_.lanes ? mask_.lanes : broadcast(is_active(), lanes);
    return make<Call>(args[0]->dtype, e.op, args);
  }

  bool is_always_in_bounds(const Buffer& buffer, const Expr& index) const {
    if (index->dtype != kIndex || index->is_volatile) return false;
    const arith::Facts::Scope scope(facts_);
    facts_.assume_range(lane_, index_constant(count_));
    return arith::can_prove(le(0, index) & lt(index, buffer.shape[0]), facts_);
  }

  Expr masked_load(const Load& read) {
    const Expr& subscript = read.indices[0];
    const Expr index = expr(subscript);
    const Expr mask =
        mask_.lanes && !is_always_in_bounds(*read.buffer, subscript) ? mask_.lanes : nullptr;
    if (!index->dtype.is_vector()) {
      const Expr element = load(read.buffer, {index});
      return mask ? if_then_else(is_active(), element, 0) : element;
    }
    Expr gathered = load(read.buffer, {index}, mask);
    if (index.as<Ramp>() || uses_vectors(subscript)) return gathered;
    if (Expr run =
            !mask && is_plain_index(subscript) ? load_by_pattern(read, lane_, count_) : nullptr)
      return run;
    if (Expr runs = is_plain_index(subscript) ? across_wrap(read, mask, gathered) : nullptr)
      return runs;
    const auto piece = usual_piece(subscript, lane_, count_);
    return piece ? if_then_else(piece->holds, expr(load(read.buffer, {piece->line})), gathered)
                 : gathered;
  }

  /// A vector that wraps at most once is parts of two runs. They need masks only where they leave
  /// the buffer. Null if the subscript does not wrap in that way.
  Expr across_wrap(const Load& read, const Expr& mask, const Expr& gathered) const {
    const Binary* wrap = nullptr;
    for_each<Binary>(read.indices[0], [&](const Binary& e) {
      if (e.op == BinaryOp::kFloorMod && uses(e.a, lane_) && !uses(e.b, lane_)) wrap = &e;
    });
    const auto line = wrap ? as_line(wrap->a) : std::nullopt;
    const Expr row = line ? arith::simplify(read.indices[0] - Expr(wrap)) : nullptr;
    if (!line || line->slope != 1 || uses(row, lane_)) return nullptr;
    const Expr& period = wrap->b;
    const Expr first = line->rest.to_expr();
    // LLVM would work out a remainder in every iteration, even in those that do not come here.
    const Expr place = arith::can_prove(le(0, first) & lt(first, 2 * period), facts_)
                           ? first - select(lt(first, period), index_constant(0), period)
                           : first % period;
    const Expr is_before = lt(ramp(constant(kInt32, 0), constant(kInt32, 1), count_),
                              cast(kInt32, min(period - place, count_)));
    const auto from_runs = [&](const Expr& mask_before, const Expr& mask_after) {
      const auto run = [&](const Expr& start, const Expr& lanes) {
        return load(read.buffer, {ramp(start, index_constant(1), count_)}, lanes);
      };
      return select(is_before, run(row + place, mask_before),
                    run(row + place - period, mask_after));
    };
    const auto where = [&](const Expr& lanes) { return mask ? lanes & mask : lanes; };
    const Expr fits = le(period, row + place) & le(row + place + count_, read.buffer->shape[0]);
    // A masked load that the CPU lacks becomes a branch for each lane, which is slow to compile.
    const Expr at_ends = read.dtype.bytes() >= target_.least_masked_bytes()
                             ? from_runs(where(is_before), where(logical_not(is_before)))
                             : gathered;
    const Expr runs = if_then_else(fits, from_runs(nullptr, nullptr), at_ends);
    return if_then_else(le(count_, period), runs, gathered);
  }

  Stmt masked_store(const Store& write) {
    const Expr index = broadcast(expr(write.indices[0]), count_);
    const Expr value = broadcast(expr(write.value), count_);
    // A masked store would keep a local buffer out of the registers.
    const bool is_run = index.as<Ramp>() && is_constant(index.as<Ramp>()->stride);
    if (mask_.lanes && is_run && write.buffer->scope == "local" && has(owned_, write.buffer) &&
        is_always_in_bounds(*write.buffer, write.indices[0])) {
      return store(write.buffer, {index}, select(mask_.lanes, value, load(write.buffer, {index})));
    }
    return store(write.buffer, {index}, value, mask_.lanes);
  }

  /// Combines the two halves of a vector until one lane is left.
  Stmt sum_lanes(const Combine& step) {
    const BinaryOp op = simple_operator(*step.reducer).value_or(BinaryOp::kAdd);
    const DType dtype = step.values[0]->dtype;
    Expr value = broadcast(expr(step.values[0]), count_);
    if (mask_.lanes) value = select(mask_.lanes, value, identity_of(op, dtype));
    for (int lanes = count_; lanes > 1; lanes = value->dtype.lanes) {
      const VarRef whole = make_var("lanes", value->dtype);
      const int half = (lanes + 1) / 2;
      const auto part = [&](int first) -> Expr {
        Exprs picks;
        for (int i = first; i < first + half; ++i) picks.push_back(constant(kInt32, i));
        return make<Shuffle>(dtype.with_lanes(half), Exprs{whole, identity_of(op, whole->dtype)},
                             picks);
      };
      value = let(whole, value, binary(op, part(0), part(half)));
    }
    const Expr index = expr(step.indices[0]);
    return if_then(is_active(), store(step.buffers[0], {index},
                                      binary(op, load(step.buffers[0], {index}), value)));
  }

  Stmt conditional(const If& branch) {
    Exprs limits;
    Exprs others;
    for (const Expr& guard : conjuncts(branch.condition)) {
      const auto limit = branch.else_case ? std::nullopt : as_limit(guard);
      (limit && limit->first < 0 ? limits : others).push_back(guard);
    }
    if (!limits.empty()) return tail(all_of(limits), if_then(all_of(others), branch.then_case));

    const Expr condition = expr(branch.condition);
    const auto side = [this](const Stmt& s) { return s ? stmt(s) : nullptr; };
    if (!condition->dtype.is_vector())
      return if_then(condition, side(branch.then_case), side(branch.else_case));
    const VarRef taken = make_var("taken", condition->dtype);
    return make<Bind>(
        taken, condition,
        sequence({under(taken, false, [&] { return side(branch.then_case); }),
                  under(logical_not(taken), false, [&] { return side(branch.else_case); })}));
  }

  /// For a condition that holds in the first lanes and not in the rest.
  Stmt tail(const Expr& limit, const Stmt& body) {
    const auto in_lane = [&](int lane) {
      return arith::simplify(substitute(limit, {{lane_, index_constant(lane)}}), facts_);
    };
    const Expr in_all = in_lane(count_ - 1);
    if (is_int(in_all, 1)) return stmt(body);
    const Stmt whole = is_int(in_all, 0) ? sequence({}) : stmt(body);
    const arith::Facts::Scope scope(facts_);
    const Expr in_first = in_lane(0);
    facts_.assume(in_all, false);
    facts_.assume(in_first);
    const VarRef active = make_var("active", kBool.with_lanes(count_));
    const Stmt part =
        make<Bind>(active, expr(limit), under(active, true, [&] { return stmt(body); }));
    return if_then(in_all, whole, if_then(in_first, part));
  }

  arith::Facts& facts_;
  const Target& target_;
  const Buffers& owned_;
  VarRef lane_;
  int count_;
  Mask mask_;
  std::unordered_map<Expr, Expr> vectors_;
  std::vector<std::pair<Expr, Expr>> loaded_;  // By the conditions of the choices around here.
};

/// Whether every lane can go through the same statements.
bool has_uniform_control(const For& loop) {
  bool uniform = !loop.has_effects && !contains<Allocate>(loop.body) &&
                 !contains<Evaluate>(loop.body) && !contains<While>(loop.body);
  for_each<For>(loop.body, [&](const For& inner) {
    uniform &= is_constant(inner.extent) && inner.mode == LoopKind::kSerial;
  });
  for_each<ExprNode>(loop.body, [&](const ExprNode& e) { uniform &= !e.dtype.is_vector(); });
  return uniform;
}

class Vectorizer final : public arith::ScopedRewriter {
 public:
  Vectorizer(arith::Facts& facts, const Target& target) : ScopedRewriter(facts), target_(target) {}

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    if (const auto* step = s.as<Combine>()) return as_store(*step);
    const auto* loop = s.as<For>();
    if (!loop || loop->mode != LoopKind::kVectorized) {
      const Buffers outer = owned_;
      if (loop && loop->mode == LoopKind::kParallel) owned_.clear();
      if (const auto* scope = s.as<Allocate>())
        owned_.insert(owned_.end(), scope->buffers.begin(), scope->buffers.end());
      Stmt result = ScopedRewriter::stmt(s);
      owned_ = outer;
      return result;
    }
    const int64_t count = as_int(loop->extent).value_or(0);
    if (count < 2 || !has_uniform_control(*loop)) {
      return stmt(make<For>(loop->var, loop->extent, LoopKind::kSerial, loop->body));
    }
    return Lanes(facts(), target_, owned_, loop->var, static_cast<int>(count)).stmt(loop->body);
  }

 private:
  const Target& target_;
  Buffers owned_;  // Those that no other thread touches.
};

}  // namespace

Stmt vectorize_loops(const Stmt& body, const Target& target) {
  arith::Facts facts;
  return Vectorizer(facts, target).stmt(body);
}

}  // namespace tenloom::lower

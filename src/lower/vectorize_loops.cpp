// Replaces each vectorized loop by statements on vectors. Conditions that vary by lane become
// masks.
//
//     vectorized l in 8:              if i + 7 < n: B[i:i+8] = A[i:i+8] * 2
//       if i + l < n:            ->   elif i < n:   B[i:i+8] = A[i:i+8] * 2, masked by i + l < n
//         B[i + l] = A[i + l] * 2
//
// A "run" is a range of consecutive elements, which one contiguous load reads.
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
class BodyVectorizer final : public Rewriter {
 public:
  BodyVectorizer(arith::Facts& facts, const Target& target, const Buffers& thread_private,
                 VarRef lane, int count)
      : facts_(facts),
        target_(target),
        thread_private_(thread_private),
        lane_(std::move(lane)),
        lane_count_(count) {}

  Expr expr(const Expr& e) override {
    if (const auto found = vectors_.find(e); found != vectors_.end()) return found->second;
    if (e->size == 1 && e != lane_) return e;
    if (const auto line = as_linear(e))
      return ramp(line->rest.to_expr(), line->slope.to_expr(), lane_count_);
    for (const auto& [read, vector] : loaded_) {
      if (same(read, e)) return vector;
    }
    if (const auto* read = e.as<Load>()) return masked_load(*read);
    if (const auto* op = e.as<Binary>()) {
      if (Expr narrow = narrow_comparison(e)) return narrow;
      return vector_binary(op->op, expr(op->a), expr(op->b));
    }
    if (const auto* conversion = e.as<Cast>())
      return vector_cast(e->dtype, expr(conversion->value));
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
      // A Combine may have been kept for an outer vectorized loop that has since become serial. If
      // its element varies with this loop's lane, it is an ordinary store.
      const bool varies_by_lane = expr(step->indices[0])->dtype.is_vector();
      return varies_by_lane ? stmt(as_store(*step)) : reduce_lanes(*step);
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
  /// The predicate under which the current statement runs.
  struct Mask {
    Expr lanes;           // Null if all lanes are active.
    bool has_any = true;  // Whether at least one lane is known to be active.
  };

  template <class Body>
  auto with_mask(const Expr& condition, bool has_any, const Body& body) {
    const Mask outer = mask_;
    mask_ = {outer.lanes ? outer.lanes & condition : condition, has_any && !outer.lanes};
    auto result = body();
    mask_ = outer;
    return result;
  }

  /// The variable to bind to `value`: `var` itself, or a vector in its place if `value` is one.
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

  /// Whether `e` depends on the lane, and on no memory, bounds check or vector variable.
  bool is_pure_lane_function(const Expr& e) const {
    return !e->is_volatile && !has_runtime_check(e) && !uses_vectors(e) && uses(e, lane_);
  }

  std::optional<Polynomial::Linear> as_linear(const Expr& e) const {
    if (e->dtype != kIndex || !is_pure_lane_function(e)) return std::nullopt;
    return Polynomial::of(e).linear_in(lane_);
  }

  /// The inequality `0 <= first + step * lane`.
  struct LaneLimit {
    int64_t step;
    Expr first;
  };

  /// `condition` as such an inequality, if its step is a small constant other than zero.
  std::optional<LaneLimit> as_limit(const Expr& condition) const {
    constexpr int64_t kMaxStep = 1 << 16;
    if (!is_pure_lane_function(condition)) return std::nullopt;
    const auto [step, rest] = arith::slack_along(condition, lane_);
    if (step == 0 || std::abs(step) > kMaxStep) return std::nullopt;
    return LaneLimit{step, rest.to_expr()};
  }

  /// A limit on the lane as a comparison of 32-bit vectors, which clamping its scalar side makes
  /// exact. Null for any other condition.
  Expr narrow_comparison(const Expr& condition) const {
    const auto limit = as_limit(condition);
    if (!limit) return nullptr;
    const auto& [step, first] = *limit;
    const int64_t reach = std::abs(step) * lane_count_;
    const Expr clamped = arith::simplify(max(min(first, reach), -reach), facts_);
    return le(ramp(constant(kInt32, 0), constant(kInt32, -step), lane_count_),
              cast(kInt32, clamped));
  }

  /// Keeps a ramp plus or minus a scalar index as a ramp. A load then stays contiguous even where
  /// its start comes from data, as with a row of an embedding table.
  static Expr vector_binary(BinaryOp op, const Expr& a, const Expr& b) {
    const auto* steps = a.as<Ramp>() ? a.as<Ramp>() : b.as<Ramp>();
    const Expr& other = a.as<Ramp>() ? b : a;
    const bool is_shift = op == BinaryOp::kAdd || (op == BinaryOp::kSub && a.as<Ramp>());
    if (!steps || !is_shift || other->dtype != kIndex) return binary(op, a, b);
    return ramp(binary(op, steps->base, other), steps->stride, steps->dtype.lanes);
  }

  static Expr vector_cast(DType dtype, const Expr& value) {
    const auto* steps = value.as<Ramp>();
    if (!steps || !dtype.is_integer() || dtype.bits > value->dtype.bits || dtype.is_index()) {
      return cast(dtype.with_lanes(value->dtype.lanes), value);
    }
    return ramp(cast(dtype, steps->base), cast(dtype, steps->stride), value->dtype.lanes);
  }

  /// The condition under which scalar code, which all lanes share, may run.
  Expr any_lane_active() const {
    return mask_.has_any ? bool_constant(true) : call(Intrinsic::kAnyLane, {mask_.lanes});
  }

  /// Vectorizes a pack of adjacent elements into a 32-bit word as one contiguous load, if the
  /// lanes' words are adjacent or are all the same word. Otherwise null.
  Expr load_words(const Call& pack, const Load& first) {
    const int size = static_cast<int>(pack.args.size());
    const auto line = as_linear(first.indices[0]);
    const bool is_uniform = !uses(first.indices[0], lane_) && !uses_vectors(first.indices[0]);
    if (!is_uniform && !(line && line->slope == size)) return nullptr;
    const int words = is_uniform ? 1 : lane_count_;
    const Expr start = is_uniform ? first.indices[0] : line->rest.to_expr();
    const bool is_masked =
        mask_.lanes && !(is_always_in_bounds(*first.buffer, first.indices[0]) &&
                         is_always_in_bounds(*first.buffer, first.indices[0] + (size - 1)));
    const Expr mask = is_masked && !is_uniform
                          ? shuffled({mask_.lanes}, size * words, [&](int i) { return i / size; })
                          : nullptr;
    const Expr run =
        reinterpret(kInt32.with_lanes(words),
                    load(first.buffer, {ramp(start, index_constant(1), size * words)}, mask));
    return is_masked && is_uniform ? if_then_else(any_lane_active(), run, 0) : run;
  }

  /// Branches around a value with masked loads where a part of `condition` that all lanes share is
  /// false, as in a stencil's first row. Such loads may lie far outside their buffers, and on an
  /// unmapped page even one with an empty mask takes hundreds of cycles.
  Expr skipped_unless(const Expr& condition, const Expr& value) const {
    Exprs shared = conjuncts(condition);
    std::erase_if(shared, [this](const Expr& part) {
      return part->is_volatile || has_runtime_check(part) || uses(part, lane_) ||
             uses_vectors(part);
    });
    bool has_masked_load = false;
    for_each<Load>(value,
                   [&](const Load& read) { has_masked_load |= static_cast<bool>(read.mask); });
    if (shared.empty() || !has_masked_load) return value;
    return if_then_else(all_of(shared), value,
                        cast(value->dtype.with_lanes(1), constant(kInt32, 0)));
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
      // Loads that the condition has already made need no mask, so the branches reuse them.
      const size_t outer = loaded_.size();
      for (const Expr& read : unconditional_loads(e.args[0]))
        loaded_.emplace_back(read, expr(read));
      const Expr a =
          skipped_unless(e.args[0], with_mask(taken, false, [&] { return expr(e.args[1]); }));
      const Expr b = with_mask(logical_not(taken), false, [&] { return expr(e.args[2]); });
      loaded_.resize(outer);
      return let(taken, condition, select(taken, a, b));
    }
    Exprs args = transformed(e.args, [this](const Expr& arg) { return expr(arg); });
    const int lanes = args[0]->dtype.lanes;
    if (e.op == Intrinsic::kReinterpret) return reinterpret(e.dtype.with_lanes(lanes), args[0]);
    if (e.op != Intrinsic::kCheckIndex) return call(e.op, std::move(args));
    Expr& active = args[2];
    active = lanes > 1 && mask_.lanes ? mask_.lanes : broadcast(any_lane_active(), lanes);
    return make<Call>(args[0]->dtype, e.op, args);
  }

  bool is_always_in_bounds(const Buffer& buffer, const Expr& index) const {
    if (index->dtype != kIndex || index->is_volatile) return false;
    const arith::Facts::Scope scope(facts_);
    facts_.assume_range(lane_, index_constant(lane_count_));
    return arith::can_prove(le(0, index) & lt(index, buffer.shape[0]), facts_);
  }

  Expr masked_load(const Load& read) {
    const Expr& subscript = read.indices[0];
    const Expr index = expr(subscript);
    const Expr mask =
        mask_.lanes && !is_always_in_bounds(*read.buffer, subscript) ? mask_.lanes : nullptr;
    if (!index->dtype.is_vector()) {
      const Expr element = load(read.buffer, {index});
      return mask ? if_then_else(any_lane_active(), element, 0) : element;
    }
    Expr gathered = load(read.buffer, {index}, mask);
    if (index.as<Ramp>() || uses_vectors(subscript)) return gathered;
    if (is_pure_lane_function(subscript)) {
      if (Expr run = mask ? nullptr : load_by_pattern(read, lane_, lane_count_)) return run;
      if (Expr runs = load_across_wrap(read, mask, gathered)) return runs;
    }
    const auto piece = main_linear_piece(subscript, lane_, lane_count_);
    return piece ? if_then_else(piece->holds, expr(load(read.buffer, {piece->line})), gathered)
                 : gathered;
  }

  /// Loads `x[(i + lane) % period]`, where it wraps at most once, as a blend of two runs. They need
  /// masks only where they leave the buffer. Null if the subscript has another form.
  Expr load_across_wrap(const Load& read, const Expr& mask, const Expr& gathered) const {
    const Binary* wrap = nullptr;
    for_each<Binary>(read.indices[0], [&](const Binary& e) {
      if (e.op == BinaryOp::kFloorMod && uses(e.a, lane_) && !uses(e.b, lane_)) wrap = &e;
    });
    const auto line = wrap ? as_linear(wrap->a) : std::nullopt;
    const Expr row = line ? arith::simplify(read.indices[0] - Expr(wrap)) : nullptr;
    if (!line || line->slope != 1 || uses(row, lane_)) return nullptr;
    const Expr& period = wrap->b;
    const Expr first = line->rest.to_expr();
    // Avoids the remainder where it can: LLVM would compute it even in iterations that skip this.
    const Expr offset = arith::can_prove(le(0, first) & lt(first, 2 * period), facts_)
                            ? first - select(lt(first, period), index_constant(0), period)
                            : first % period;
    const Expr is_before = lt(ramp(constant(kInt32, 0), constant(kInt32, 1), lane_count_),
                              cast(kInt32, min(period - offset, lane_count_)));
    const auto from_runs = [&](const Expr& mask_before, const Expr& mask_after) {
      const auto run = [&](const Expr& start, const Expr& lanes) {
        return load(read.buffer, {ramp(start, index_constant(1), lane_count_)}, lanes);
      };
      return select(is_before, run(row + offset, mask_before),
                    run(row + offset - period, mask_after));
    };
    const auto where = [&](const Expr& lanes) { return mask ? lanes & mask : lanes; };
    const Expr both_in_bounds =
        le(period, row + offset) & le(row + offset + lane_count_, read.buffer->shape[0]);
    // A masked load that the CPU lacks becomes a branch for each lane, which is slow to compile.
    const Expr at_ends = read.dtype.bytes() >= target_.least_masked_bytes()
                             ? from_runs(where(is_before), where(logical_not(is_before)))
                             : gathered;
    const Expr runs = if_then_else(both_in_bounds, from_runs(nullptr, nullptr), at_ends);
    return if_then_else(le(lane_count_, period), runs, gathered);
  }

  Stmt masked_store(const Store& write) {
    const Expr index = broadcast(expr(write.indices[0]), lane_count_);
    const Expr value = broadcast(expr(write.value), lane_count_);
    // A masked store would keep a local buffer out of the registers.
    const bool is_run = index.as<Ramp>() && is_constant(index.as<Ramp>()->stride);
    if (mask_.lanes && is_run && write.buffer->scope == "local" &&
        has(thread_private_, write.buffer) &&
        is_always_in_bounds(*write.buffer, write.indices[0])) {
      return store(write.buffer, {index}, select(mask_.lanes, value, load(write.buffer, {index})));
    }
    return store(write.buffer, {index}, value, mask_.lanes);
  }

  /// A horizontal reduction: combines the two halves of a vector until one lane is left.
  Stmt reduce_lanes(const Combine& step) {
    const BinaryOp op = simple_operator(*step.reducer).value_or(BinaryOp::kAdd);
    const DType dtype = step.values[0]->dtype;
    Expr value = broadcast(expr(step.values[0]), lane_count_);
    if (mask_.lanes) value = select(mask_.lanes, value, identity_of(op, dtype));
    for (int lanes = lane_count_; lanes > 1; lanes = value->dtype.lanes) {
      const VarRef whole = make_var("lanes", value->dtype);
      const int half = (lanes + 1) / 2;
      // With an odd number of lanes, the upper half ends in the identity.
      const auto part = [&](int first) {
        const Exprs padded{whole, identity_of(op, whole->dtype)};
        return shuffled(padded, half, [first](int i) { return first + i; });
      };
      value = let(whole, value, binary(op, part(0), part(half)));
    }
    const Expr index = expr(step.indices[0]);
    return if_then(any_lane_active(), store(step.buffers[0], {index},
                                            binary(op, load(step.buffers[0], {index}), value)));
  }

  Stmt conditional(const If& branch) {
    Exprs limits;
    Exprs others;
    for (const Expr& guard : conjuncts(branch.condition)) {
      const auto limit = branch.else_case ? std::nullopt : as_limit(guard);
      const bool is_upper_limit = limit && limit->step < 0;
      (is_upper_limit ? limits : others).push_back(guard);
    }
    if (!limits.empty())
      return with_masked_tail(all_of(limits), if_then(all_of(others), branch.then_case));

    const Expr condition = expr(branch.condition);
    const auto side = [this](const Stmt& s) { return s ? stmt(s) : nullptr; };
    if (!condition->dtype.is_vector())
      return if_then(condition, side(branch.then_case), side(branch.else_case));
    const VarRef taken = make_var("taken", condition->dtype);
    return make<Bind>(
        taken, condition,
        sequence({with_mask(taken, false, [&] { return side(branch.then_case); }),
                  with_mask(logical_not(taken), false, [&] { return side(branch.else_case); })}));
  }

  /// Vectorizes `body` under a `limit` that holds in the first lanes and not in the rest: one
  /// unmasked version for a full vector, and a masked one for a partial vector.
  Stmt with_masked_tail(const Expr& limit, const Stmt& body) {
    const auto in_lane = [&](int lane) {
      return arith::simplify(substitute(limit, {{lane_, index_constant(lane)}}), facts_);
    };
    const Expr in_all = in_lane(lane_count_ - 1);
    if (is_int(in_all, 1)) return stmt(body);
    const Stmt whole = is_int(in_all, 0) ? sequence({}) : stmt(body);
    const arith::Facts::Scope scope(facts_);
    const Expr in_first = in_lane(0);
    facts_.assume(in_all, false);
    facts_.assume(in_first);
    const VarRef active = make_var("active", kBool.with_lanes(lane_count_));
    const Stmt part =
        make<Bind>(active, expr(limit), with_mask(active, true, [&] { return stmt(body); }));
    return if_then(in_all, whole, if_then(in_first, part));
  }

  arith::Facts& facts_;
  const Target& target_;
  const Buffers& thread_private_;
  VarRef lane_;
  int lane_count_;
  Mask mask_;
  std::unordered_map<Expr, Expr> vectors_;  // From scalar variables to their vectors.
  /// The loads in the conditions of the enclosing if_then_else calls, each with its vector.
  std::vector<std::pair<Expr, Expr>> loaded_;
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
      const Buffers outer = thread_private_;
      if (loop && loop->mode == LoopKind::kParallel) thread_private_.clear();
      if (const auto* scope = s.as<Allocate>())
        thread_private_.insert(thread_private_.end(), scope->buffers.begin(), scope->buffers.end());
      Stmt result = ScopedRewriter::stmt(s);
      thread_private_ = outer;
      return result;
    }
    const int64_t count = as_int(loop->extent).value_or(0);
    if (count < 2 || !has_uniform_control(*loop)) {
      return stmt(make<For>(loop->var, loop->extent, LoopKind::kSerial, loop->body));
    }
    return BodyVectorizer(facts(), target_, thread_private_, loop->var, static_cast<int>(count))
        .stmt(loop->body);
  }

 private:
  const Target& target_;
  Buffers thread_private_;  // The buffers that no other thread touches.
};

}  // namespace

Stmt vectorize_loops(const Stmt& body, const Target& target) {
  arith::Facts facts;
  return Vectorizer(facts, target).stmt(body);
}

}  // namespace tenloom::lower

#include "autoschedule/masks.h"

#include <algorithm>

#include "autoschedule/band.h"
#include "autoschedule/finite.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

std::vector<const Call*> choices_in(const Nest& stage) {
  std::vector<const Call*> choices;
  for_each<Call>(stage.body, [&](const Call& e) {
    if (as_choice(&e)) choices.push_back(&e);
  });
  return choices;
}

Expr value_of(const Nest& stage) {
  if (const auto* write = stage.body.as<Store>()) return write->value;
  const auto* step = stage.body.as<Combine>();
  return step && simple_operator(*step->reducer) ? step->values[0] : nullptr;
}

/// Propagates the value of the masked columns through a tile's stages, as constant propagation
/// would, to find the loops that can leave those columns out.
class MaskPropagator {
 public:
  MaskPropagator(const RowsPlan& plan, Band band, Expr extent)
      : plan_(plan),
        band_(std::move(band)),
        extent_(std::move(extent)),
        loops_(plan.stages.size()) {}

  /// Says whether some loops can be shortened, and no stage needs the columns that they leave out.
  bool run() {
    for (size_t i = 0; i < loops_.size(); ++i) {
      if (!follow(i)) return false;
    }
    for (size_t i = loops_.size(); i-- > 0;) {
      if (!loops_[i]) loops_[i] = producer_loop_to_shorten(i);
    }
    return std::ranges::any_of(loops_, [](const VarRef& loop) { return static_cast<bool>(loop); });
  }

  /// For each stage, the loop to shorten or null.
  const Vars& loops() const { return loops_; }
  /// Buffers that multiply masked zeros, each with the position of the stage that reads it.
  using Reads = std::vector<std::pair<BufferRef, size_t>>;
  const Reads& must_be_finite() const { return must_be_finite_; }

 private:
  /// A buffer's shortened axis, and the value of the elements that are left out.
  struct Columns {
    size_t axis;
    Masked value;
  };

  bool follow(size_t position) {
    position_ = position;
    const Nest& stage = plan_.stages[position];
    const Expr value = value_of(stage);
    for (const Loop& loop : value ? stage.loops : Loops{}) {
      if (!same(loop.extent, extent_) || !reads_only_along(stage, loop.var)) continue;
      const Reads before = must_be_finite_;
      if (take(stage, loop, masked(value, loop, stage))) {
        loops_[position] = loop.var;
        return true;
      }
      must_be_finite_ = before;
    }
    return reads_only_along(stage, nullptr);
  }

  bool reads_only_along(const Nest& stage, const VarRef& loop) const {
    bool is_along = true;
    for_each<Load>(stage.code(), [&](const Load& read) {
      const auto found = shortened_.find(read.buffer);
      if (found != shortened_.end()) is_along &= read.indices[found->second.axis] == loop;
    });
    return is_along;
  }

  /// Whether the loop can be shortened, given the stage's value in the masked columns. For a map,
  /// records its result as shortened.
  bool take(const Nest& stage, const Loop& loop, Masked value) {
    if (value == Masked::kUnknown) return false;
    if (const auto* step = stage.body.as<Combine>()) {
      const auto op = simple_operator(*step->reducer);
      return stage.reduces(loop.var) &&
             (op == BinaryOp::kMax || (op == BinaryOp::kAdd && value == Masked::kZero));
    }
    const auto axis = axis_of(stage, loop.var);
    if (axis) shortened_[result_of(stage)] = {*axis, value};
    return axis.has_value();
  }

  /// The axis that the loop subscripts in the stage's result, if that is a temporary of the tile.
  std::optional<size_t> axis_of(const Nest& stage, const VarRef& loop) const {
    const Exprs indices = result_indices(stage);
    const auto found = std::ranges::find(indices, Expr(loop));
    if (found == indices.end() || !has(plan_.temporaries, result_of(stage))) return std::nullopt;
    return found - indices.begin();
  }

  /// The value of `e` in the masked columns.
  Masked masked(const Expr& e, const Loop& columns, const Nest& stage) {
    const auto of = [&](const Expr& part) { return masked(part, columns, stage); };
    if (const auto* read = e.as<Load>())
      return shortened_.contains(read->buffer) ? shortened_[read->buffer].value : Masked::kUnknown;
    if (const auto* conversion = e.as<Cast>())
      return e->dtype.is_float() ? of(conversion->value) : Masked::kUnknown;
    if (as_call(e, Intrinsic::kExp) || as_call(e, Intrinsic::kExp2))
      return of(e.as<Call>()->args[0]) == Masked::kMinusInfinity ? Masked::kZero : Masked::kUnknown;
    if (const Call* choice = as_choice(e)) {
      const auto band = band_of(*choice, columns.var, stage.loops);
      return band && band->has_ends_of(band_) ? band->value : Masked::kUnknown;
    }
    const auto* op = e.as<Binary>();
    if (!op || !e->dtype.is_float()) return Masked::kUnknown;
    const Masked first = of(op->a);
    if (first != Masked::kUnknown) return combined(op->op, first, op->b, columns);
    const bool commutes = op->op == BinaryOp::kAdd || op->op == BinaryOp::kMul;
    return commutes ? combined(op->op, of(op->b), op->a, columns) : Masked::kUnknown;
  }

  /// The value of `value op other` in the masked columns.
  Masked combined(BinaryOp op, Masked value, const Expr& other, const Loop& columns) {
    const bool scales = op == BinaryOp::kMul || op == BinaryOp::kDiv;
    const bool is_uniform = !uses(other, columns.var);
    if (value == Masked::kMinusInfinity) {
      const bool is_positive = other.as<FloatImm>() && other.as<FloatImm>()->value > 0;
      const bool shifts = op == BinaryOp::kAdd || op == BinaryOp::kSub;
      const bool is_kept = (scales && is_positive) || (shifts && is_uniform);
      return is_kept ? value : Masked::kUnknown;
    }
    if (value != Masked::kZero || !scales) return Masked::kUnknown;
    if (is_uniform) return value;
    const Load* read = checkable_load(other);
    const auto writes_it = [&](const Nest& s) {
      return has(buffers_written(s.body), read->buffer);
    };
    if (op != BinaryOp::kMul || !read || std::ranges::any_of(plan_.stages, writes_it))
      return Masked::kUnknown;
    const std::pair entry(read->buffer, position_);
    if (!has(must_be_finite_, entry)) must_be_finite_.push_back(entry);
    return value;
  }

  /// The loop of a producer along which only shortened loops read its result.
  VarRef producer_loop_to_shorten(size_t position) const {
    const Nest& stage = plan_.stages[position];
    for (const Loop& loop : value_of(stage) ? stage.spatial_loops() : Loops{}) {
      const auto axis = axis_of(stage, loop.var);
      if (!axis || !same(loop.extent, extent_)) continue;
      bool is_along = true;
      for (size_t i = position + 1; i < loops_.size(); ++i) {
        for_each<Load>(plan_.stages[i].code(), [&](const Load& read) {
          is_along &= read.buffer != result_of(stage) || read.indices[*axis] == loops_[i];
        });
      }
      if (is_along) return loop.var;
    }
    return nullptr;
  }

  const RowsPlan& plan_;
  Band band_;
  Expr extent_;
  Vars loops_;
  std::unordered_map<BufferRef, Columns> shortened_;
  Reads must_be_finite_;
  size_t position_ = 0;  // The position of the stage that is being followed.
};

void shorten(RowsPlan& plan, const MaskPropagator& propagator, const Band& band, const Expr& extent,
             int64_t lanes) {
  // Each end keeps one masked column, if there is one.
  Expr end = band.end ? max(band.end / lanes + 1, 1) * lanes : extent;
  Expr start = band.first ? max(min(band.first - 1, min(end, extent) - 1) / lanes, 0) * lanes
                          : index_constant(0);
  plan.checks = transformed(propagator.must_be_finite(), [&](const auto& read) {
    return finiteness_check(read.first, plan.group.run().stages[plan.group.members()[read.second]]);
  });
  for (const Nest& check : plan.checks) {
    end = select(check_passes(check), end, extent);
    if (band.first) start = select(check_passes(check), start, 0);
  }
  const auto named = [&](const char* name, const Expr& value, int64_t hint) {
    VarRef size = make<Var>(kIndex, name, kInt64, true, hint);
    plan.sizes.emplace_back(size, max(value, 0));
    return size;
  };
  if (band.first) start = named("first_column", start, 0);
  const Expr columns =
      named("columns", band.first ? min(end, extent) - start : end, estimate(extent));
  for (size_t i = 0; i < plan.stages.size(); ++i) {
    Nest& stage = plan.stages[i];
    const VarRef& loop = propagator.loops()[i];
    if (!loop) continue;
    stage.loops[stage.position(loop)].extent = min(columns, extent);
    for (Stmt* code : {&stage.init, &stage.body}) *code = substitute(*code, {{loop, start + loop}});
  }
  plan.is_masked = true;
  plan.costs.fused /= 2;  // A triangle leaves half of the work, and a band less.
}

}  // namespace

bool has_choices(const Nest& stage) { return !choices_in(stage).empty(); }

void bound_by_mask(RowsPlan& plan, const Machine& machine) {
  // The fewest vectors of columns that are worth bounding. Loops of variable extent cost time to
  // compile and to run.
  constexpr int64_t kFewestVectors = 16;
  const int lanes = machine.lanes(kFloat32.bytes());
  for (const Nest& stage : plan.stages) {
    const std::vector<const Call*> choices = choices_in(stage);
    for (const Loop& loop : stage.loops) {
      for (const Call* choice : choices) {
        const auto band = band_of(*choice, loop.var, stage.loops);
        const auto moves = [&](const Expr& end) { return end && uses_any(end, plan.tiles); };
        if (!band || !(moves(band->first) || moves(band->end)) ||
            estimate(loop.extent) < kFewestVectors * lanes)
          continue;
        const Expr extent = loop.extent;
        MaskPropagator propagator(plan, *band, extent);
        if (propagator.run()) return shorten(plan, propagator, *band, extent, lanes);
      }
    }
  }
}

}  // namespace tenloom::autoschedule

#include "autoschedule/pieces.h"

#include <algorithm>

#include "arith/accesses.h"
#include "arith/simplify.h"
#include "graph/access.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

/// How often a stage may read each element. One that reads more is better off as a contraction.
constexpr double kMostReads = 2;
/// The terms that each partial result must stand for, to be worth its own trip through memory.
constexpr double kTermsOfAPartial = 8;

arith::Accesses accesses_of(const Nest& stage) {
  return arith::accesses_in(sequence({stage.init, stage.body}));
}

}  // namespace

Pieces::Pieces(const Loops& axes, int64_t length)
    : extents_(extents_of(axes)), lengths_(axes.size(), index_constant(1)) {
  lengths_.back() = index_constant(length);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    loops_.push_back({copy_var(axes[axis].var, "_piece"),
                      arith::simplify(ceil_div(extents_[axis], lengths_[axis])),
                      LoopKind::kParallel});
  }
}

Pieces::Member Pieces::add_map(const Nest& map) {
  Member member{map, vars_of(nontrivial(map.loops))};
  member.along.resize(loops_.size());
  record(member);
  return member;
}

std::optional<Pieces::Member> Pieces::try_add(const Nest& stage) {
  const double work = volume(extents_of(stage.loops));
  arith::Accesses accesses = accesses_of(stage);
  std::erase_if(accesses, [&](const arith::Access& a) { return !dimensions_.contains(a.buffer); });
  // One access decides which loops run along the axes. An input may be read in any way, so results
  // come first, and then larger buffers.
  std::ranges::stable_sort(accesses, std::greater(), [&](const arith::Access& access) {
    return std::pair(has(results_, access.buffer), volume(access.buffer->shape));
  });
  if (accesses.empty() || work > kMostReads * volume(accesses[0].buffer->shape))
    return std::nullopt;
  Member member{stage, loops_along(stage, accesses[0].buffer, accesses[0].indices)};
  const auto keeps_to_its_piece = [&](const arith::Access& access) {
    return !has(results_, access.buffer) ||
           loops_along(stage, access.buffer, access.indices) == member.along;
  };
  if (member.along.empty() || !std::ranges::all_of(accesses, keeps_to_its_piece))
    return std::nullopt;

  if (const Loops reduced = reduced_by(member); !reduced.empty()) {
    const Combine& step = *stage.body.as<Combine>();
    const Exprs shape = extents_of(joined({reduced, stage.spatial_loops()}));
    if (!simple_operator(*step.reducer) || volume(shape) * kTermsOfAPartial > work)
      return std::nullopt;
    member.partials =
        make<Buffer>(stage.name + "_partials", step.buffers[0]->dtype, shape, "global");
  }
  record(member);
  return member;
}

BufferRef Pieces::make_private(const BufferRef& result) {
  private_[result] = with(*result, [&](Buffer& part) {
    // A symbolic axis may be far shorter than the piece that was planned for its hint.
    for (size_t axis = 0; axis + 1 < loops_.size(); ++axis)
      part.shape[dimensions_.at(result)[axis]] = lengths_[axis];
    part.shape[dimensions_.at(result).back()] = min(lengths_.back(), extents_.back());
  });
  return private_[result];
}

Nest Pieces::within_piece(const Member& member) const {
  Nest stage = member.stage;
  if (member.partials) {
    const Combine& step = *member.stage.body.as<Combine>();
    const Exprs place = point_of(joined({reduced_by(member), stage.spatial_loops()}));
    stage.init = store(member.partials, place, neutral_values(*step.reducer)[0]);
    stage.body = make<Combine>(Buffers{member.partials}, place, step.reducer, step.values);
  }
  Substitution point;
  for (size_t axis = 0; axis < loops_.size(); ++axis) {
    const Expr& length = lengths_[axis];
    const Expr first = loops_[axis].var * length;
    Loop& loop = stage.loops[stage.position(member.along[axis])];
    loop.extent = is_int(length, 1) || is_int(extents_[axis] % length, 0)
                      ? length
                      : min(extents_[axis] - first, length);
    point[loop.var] = is_int(length, 1) ? first : first + loop.var;
  }
  const auto to_private = [&](BufferRef& buffer, Exprs& indices) {
    const auto part = private_.find(buffer);
    if (part == private_.end()) return;
    for (size_t axis = 0; axis < loops_.size(); ++axis)
      indices[dimensions_.at(buffer)[axis]] = member.along[axis];
    buffer = part->second;
  };
  for (Stmt* code : {&stage.init, &stage.body}) {
    *code = rewrite<Load>(substitute(*code, point), [&](const Load& read) {
      return with(read, [&](Load& own) { to_private(own.buffer, own.indices); });
    });
    *code = rewrite<Store>(*code, [&](const Store& write) {
      return with(write, [&](Store& own) { to_private(own.buffer, own.indices); });
    });
    *code = rewrite<Combine>(*code, [&](const Combine& step) {
      return with(step, [&](Combine& own) { to_private(own.buffers[0], own.indices); });
    });
  }
  return stage;
}

Nest Pieces::total_of(const Member& member) const {
  const Nest& stage = member.stage;
  const Loops pieces =
      transformed(reduced_by(member), [](const Loop& loop) { return Loop{loop.var, loop.extent}; });
  const Expr partial = load(member.partials, point_of(joined({pieces, stage.spatial_loops()})));
  Nest total{stage.name + "_total",
             joined({stage.spatial_loops(), pieces}),
             vars_of(pieces),
             {},
             stage.init,
             with(*stage.body.as<Combine>(), [&](Combine& step) { step.values = {partial}; })};
  total.renew_loops(0);
  return total;
}

Vars Pieces::loops_along(const Nest& stage, const BufferRef& buffer, const Exprs& indices) const {
  Vars along;
  for (const size_t dimension : dimensions_.at(buffer)) {
    const auto loop = std::ranges::find_if(
        stage.loops, [&](const Loop& each) { return indices[dimension] == each.var; });
    if (loop == stage.loops.end() || has(along, loop->var) ||
        !same(loop->extent, extents_[along.size()]))
      return {};
    along.push_back(loop->var);
  }
  return along;
}

Loops Pieces::reduced_by(const Member& member) const {
  Loops reduced;
  for (size_t axis = 0; axis < loops_.size(); ++axis) {
    if (member.stage.reduces(member.along[axis])) reduced.push_back(loops_[axis]);
  }
  return reduced;
}

void Pieces::record(const Member& member) {
  for (const arith::Access& access : accesses_of(member.stage)) {
    const std::vector<size_t> dimensions = transformed(member.along, [&](const VarRef& loop) {
      return static_cast<size_t>(std::ranges::find(access.indices, Expr(loop)) -
                                 access.indices.begin());
    });
    const size_t not_found = access.indices.size();
    if (has(dimensions, not_found)) continue;
    dimensions_.emplace(access.buffer, dimensions);
    if (access.writes && !has(results_, access.buffer)) results_.push_back(access.buffer);
  }
}

}  // namespace tenloom::autoschedule

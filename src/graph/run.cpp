#include "graph/run.h"

#include <algorithm>

#include "arith/dependence.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// Whether no two spatial iterations touch the same element of a result. A script may declare an
/// axis spatial when it is not, so this is proved.
bool has_independent_points(const Nest& stage, const Stmt& code) {
  if (code->has_effects && contains<Return>(code)) return false;
  if (is_formula(stage)) return true;
  arith::Facts facts;
  const Vars points = vars_of(nontrivial(stage.spatial_loops()));
  return std::ranges::all_of(arith::outputs_of(code), [&](const BufferRef& buffer) {
    const arith::Accesses accesses = arith::accesses_in(code, buffer);
    return arith::separating_loops(accesses, points, facts).size() == points.size();
  });
}

/// Whether a reduction writes every element of its result. Its spatial points are known to write
/// different elements, so counting them is enough.
bool fills_its_result(const Nest& stage) {
  const Expr elements = product(stage.body.as<Combine>()->buffers[0]->shape);
  return stage.guards.empty() &&
         arith::can_prove(eq(product(extents_of(stage.spatial_loops())), elements));
}

}  // namespace

Users::Users(const Run& run) {
  for (size_t i = 0; i < run.stages.size(); ++i) {
    const Stmt code = run.stages[i].code();
    for (const BufferRef& buffer : buffers_read(code)) readers_[buffer].push_back(i);
    for (const BufferRef& buffer : buffers_written(code)) writers_[buffer] = i;
  }
}

const std::vector<size_t>& Users::readers(const BufferRef& buffer) const {
  static const std::vector<size_t> none;
  const auto found = readers_.find(buffer);
  return found == readers_.end() ? none : found->second;
}

std::optional<size_t> Users::writer(const BufferRef& buffer) const {
  const auto found = writers_.find(buffer);
  return found == writers_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Nest> as_stage(const Stmt& code) {
  std::optional<Nest> stage = Nest::of_stage(code);
  if (!stage || !has_independent_points(*stage, code)) return std::nullopt;
  const auto depends_on_reduction = [&](const Loop& loop) {
    return uses_any(loop.extent, stage->reduction_loops());
  };
  if (std::ranges::any_of(stage->spatial_loops(), depends_on_reduction)) return std::nullopt;
  if (const auto* step = stage->body.as<Combine>();
      step && !stage->init &&
      !uses_any(load(step->buffers[0], step->indices), stage->reduction_loops())) {
    // A reduction with no initial value starts from what its buffers hold.
    stage->init = sequence(transformed(step->buffers, [&](const BufferRef& b) {
      return store(b, step->indices, load(b, step->indices));
    }));
  }
  return stage;
}

bool is_formula(const Nest& stage) {
  const Stmt code = stage.code();
  const Loops loops = stage.spatial_loops();
  if (code->has_effects || !stage.guards.empty() || stage.reduction.empty() != !stage.init ||
      is_empty(stage.body))
    return false;
  const auto is_whole = [&](const BufferRef& buffer, const Exprs& indices) {
    return indices == point_of(loops) && same(buffer->shape, extents_of(loops));
  };
  const auto sets_all = [&](const Stmt& s) {
    const auto* write = s.as<Store>();
    return write && !write->mask && is_whole(write->buffer, write->indices);
  };
  const auto* guard = stage.body.as<If>();
  const auto* step = (guard && !guard->else_case ? guard->then_case : stage.body).as<Combine>();
  const Stmt first = stage.init ? stage.init : stage.body;
  const Buffers results = buffers_written(first);
  if (stage.init && !(step && step->buffers == results && is_whole(results[0], step->indices)))
    return false;
  return std::ranges::all_of(statements_of(first), sets_all) &&
         std::ranges::none_of(buffers_read(code), [&](auto& read) { return has(results, read); });
}

Expr read_of(const Nest& stage, const Loops& loops) {
  return load(result_of(stage), point_of(loops));
}

BufferRef result_of(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  if (step) return step->buffers[0];
  return stage.body.as<Store>() ? stage.body.as<Store>()->buffer : buffers_written(stage.body)[0];
}

Exprs result_indices(const Nest& stage) {
  return stage.body.as<Combine>() ? stage.body.as<Combine>()->indices
                                  : stage.body.as<Store>()->indices;
}

Nest make_map_stage(const std::string& name, const Loops& loops, const Stmt& body) {
  return Nest{name, loops, {}, {}, nullptr, body};
}

void replace_in_body(Nest& stage, const Expr& part, const Expr& replacement) {
  stage.body = rewrite<ExprNode>(
      stage.body, [&](const ExprNode& e) { return same(part, Expr(&e)) ? replacement : nullptr; });
}

void tidy(Nest& stage) {
  arith::Facts facts = stage.facts();
  if (const auto* write = stage.body.as<Store>()) {
    // Simplifying turns the variable of a loop of extent 1 into 0. A read at the stage's own point
    // gets the store's subscripts back, so that it is still recognized as one.
    const Exprs point =
        transformed(write->indices, [&](const Expr& i) { return arith::simplify(i, facts); });
    const auto restored = [&](const Load& read) -> Expr {
      const bool is_here =
          same(read.indices, point) && same(read.buffer->shape, write->buffer->shape);
      return is_here ? load(read.buffer, write->indices) : nullptr;
    };
    stage.body = with(*write, [&](Store& s) {
      s.value = rewrite<Load>(arith::simplify(s.value, facts), restored);
    });
  } else if (const auto* step = stage.body.as<Combine>()) {
    stage.body = with(*step, [&](Combine& c) {
      for (Expr& value : c.values) value = arith::simplify(value, facts);
    });
  }
}

bool only_pads(const Nest& stage) {
  const auto* write = stage.body.as<Store>();
  const Call* choice = write ? as_call(write->value, Intrinsic::kIfThenElse) : nullptr;
  return choice && !contains<Load>(choice->args[0]) && choice->args[1].as<Load>() &&
         is_constant(choice->args[2]);
}

Stmt as_epilogue(const Nest& consumer, const Nest& producer) {
  const auto* step = producer.body.as<Combine>();
  if (!step || step->buffers.size() != 1 || !schedule::is_pointwise(consumer) ||
      !same(step->buffers[0]->shape, extents_of(consumer.loops)) || !fills_its_result(producer)) {
    return nullptr;
  }
  const Exprs& point = consumer.body.as<Store>()->indices;
  bool is_aligned = true;
  for_each<Load>(consumer.body, [&](const Load& read) {
    is_aligned &= read.buffer != step->buffers[0] || same(read.indices, point);
  });
  Substitution loops;
  for (size_t d = 0; d < point.size(); ++d) loops[point[d]] = step->indices[d];
  return is_aligned ? substitute(consumer.body, loops) : nullptr;
}

}  // namespace tenloom::graph

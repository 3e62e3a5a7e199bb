#include "driver/model/network.h"

#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "autoschedule/steps.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::driver {

using namespace ir;

Network::Network(const PrimFunc& func, size_t input_count, size_t weight_count) {
  for (const NodeRef& item : definitions(func)) {
    if (item.as<Var>()) {
      sizes.emplace_back(item.as<Var>());
      continue;
    }
    (inputs.size() < input_count     ? inputs
     : weights.size() < weight_count ? weights
                                     : outputs)
        .emplace_back(item.as<Buffer>());
  }
  graph.parameters = outputs;
  constants.insert(weights.begin(), weights.end());
  const auto* scope = func.body.as<Allocate>();
  for (const Stmt& code : statements_of(scope ? scope->body : func.body)) {
    std::optional<Nest> stage = Nest::of_stage(code);
    if (!stage || code->has_effects)
      fail(ErrorKind::kValue, "a model is made of formulas, with no scan and no call out");
    graph.stages.push_back(std::move(*stage));
  }
}

bool Network::is_constant(const NodeRef& code) const {
  bool constant = true;
  walk(code, [&](const Node& node) {
    if (Load::includes(node)) constant &= constants.contains(static_cast<const Load&>(node).buffer);
    if (Var::includes(node)) constant &= !has(sizes, VarRef(static_cast<const Var*>(&node)));
  });
  return constant;
}

bool Network::is_output(const BufferRef& buffer) const { return has(outputs, buffer); }

Nest Network::new_stage(const std::string& name, const Loops& loops, const Expr& value,
                        const std::string& scope) {
  const BufferRef result = make<Buffer>(name, value->dtype, extents_of(loops), scope);
  Nest stage{name, loops, {}, {}, nullptr, store(result, point_of(loops), value)};
  stage.renew_loops(0);
  tidy(stage);
  if (is_constant(stage.code())) constants.insert(result);
  return stage;
}

Nest Network::new_reduction(const std::string& name, BinaryOp op, const Loops& loops,
                            const Loops& steps, const Expr& value) {
  const DType dtype = value->dtype;
  const BufferRef result = make<Buffer>(name, dtype, extents_of(loops), "global");
  Nest stage{
      name,
      autoschedule::joined({loops, steps}),
      vars_of(steps),
      {},
      store(result, point_of(loops), identity_of(op, dtype)),
      make<Combine>(Buffers{result}, point_of(loops), make_reducer(op, dtype), Exprs{value})};
  stage.renew_loops(0);
  tidy(stage);
  if (is_constant(stage.code())) constants.insert(result);
  return stage;
}

Expr Network::read_of(const Nest& stage, const Loops& loops) {
  return load(result_of(stage), point_of(loops));
}

BufferRef Network::result_of(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  if (step) return step->buffers[0];
  return stage.body.as<Store>() ? stage.body.as<Store>()->buffer : buffers_written(stage.body)[0];
}

Exprs Network::result_indices(const Nest& stage) {
  return stage.body.as<Combine>() ? stage.body.as<Combine>()->indices
                                  : stage.body.as<Store>()->indices;
}

void Network::tidy(Nest& stage) {
  arith::Facts facts = stage.facts();
  if (const auto* write = stage.body.as<Store>()) {
    // A read at the stage's own point goes on looking like one, though a loop has one iteration.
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

std::optional<Weighted> Weighted::of(const Nest& stage, const Network& network) {
  constexpr int64_t kFewestColumns = 4;
  const auto* step = stage.body.as<Combine>();
  const Binary* times = step && simple_operator(*step->reducer) == BinaryOp::kAdd
                            ? as_binary(step->values[0], BinaryOp::kMul)
                            : nullptr;
  if (!times || !stage.is_rectangular() || network.is_constant(stage) || contains<StringImm>(times))
    return std::nullopt;
  for (const auto& [weight, data] : {std::pair(times->b, times->a), {times->a, times->b}}) {
    if (!contains<Load>(weight) || !network.is_constant(weight)) continue;
    std::optional<Loop> column;
    for (const Loop& loop : nontrivial(stage.loops)) {
      if (!uses(weight, loop.var) && !is_int(loop.extent, 0)) continue;
      const int64_t extent = as_int(loop.extent).value_or(0);
      if (extent <= 0) return std::nullopt;
      if (!stage.reduces(loop.var) && !uses(data, loop.var) &&
          extent >= (column ? as_int(column->extent) : kFewestColumns))
        column = loop;
    }
    if (column) return Weighted{weight, data, *column};
  }
  return std::nullopt;
}

void Weighted::store_in(Nest& stage) const {
  stage.body =
      with(*stage.body.as<Combine>(), [this](Combine& step) { step.values = {data * weight}; });
}

}  // namespace tenloom::driver

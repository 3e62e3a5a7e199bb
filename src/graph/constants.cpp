#include "graph/constants.h"

#include <algorithm>

#include "graph/access.h"
#include "graph/roles.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

Constants::Constants(Graph& graph) : folds_(true) {
  const Buffers given = Roles(*graph.func).buffers(Role::kConstant);
  buffers_.insert(given.begin(), given.end());
  for_each<StringImm>(find_attribute(graph.func->attributes, kTrained), [&](const StringImm& name) {
    for (const BufferRef& input : buffers_of(*graph.func)) {
      if (input->name == name.value) trained_.insert(input);
    }
  });
  buffers_.insert(trained_.begin(), trained_.end());
  for (const NodeRef& item : definitions(*graph.func)) {
    if (item.as<Buffer>()) unfoldable_.emplace(item.as<Buffer>());
    if (item.as<Var>()) variables_.insert(item);
  }
  std::unordered_set<BufferRef> written;
  for_each_step(graph.body, [&](Step& step) {
    if (step.as<Size>()) variables_.insert(step.as<Size>()->var);
    if (step.as<Repeat>()) variables_.insert(step.as<Repeat>()->counter);
    if (!step.as<Nest>() && !step.as<Opaque>()) return;
    for (const BufferRef& buffer : buffers_written(step.code())) {
      if (contains(buffer)) fail(ErrorKind::kValue, "the constant '", buffer->name, "' is written");
      if (!written.insert(buffer).second) unfoldable_.insert(buffer);
    }
  });
}

bool Constants::reads_trained(const NodeRef& code) const {
  return has_trained() &&
         std::ranges::any_of(buffers_read(code), [this](auto& b) { return trained_.contains(b); });
}

void Constants::add_results(const Nest& stage) {
  const Buffers results = buffers_written(stage.body);
  buffers_.insert(results.begin(), results.end());
  if (reads_trained(stage.code())) trained_.insert(results.begin(), results.end());
}

void Constants::adopt(Nest& stage) {
  stage.renew_loops(0);
  tidy(stage);
  if (is_constant(stage.code())) add_results(stage);
}

bool Constants::is_constant(const NodeRef& code) const {
  bool constant = folds_;
  walk(folds_ ? code : nullptr, [&](const Node& node) {
    if (Load::includes(node)) constant &= contains(static_cast<const Load&>(node).buffer);
    if (Var::includes(node)) constant &= !variables_.contains(&node);
  });
  return constant;
}

bool Constants::is_decoding(const Nest& stage) const {
  if (!folds_ || !schedule::is_pointwise(stage) || !is_constant(stage.code())) return false;
  const Buffers sources = buffers_read(stage.body);
  const auto largest = std::ranges::max_element(sources, {}, bytes_of);
  const BufferRef result = result_of(stage);
  return largest != sources.end() && (*largest)->dtype.bytes() < result->dtype.bytes() &&
         bytes_of(*largest) < bytes_of(result);
}

void Constants::fold(const Nest& stage) {
  // The bytes by which folding may enlarge a constant. This admits a small table that is expensive
  // to compute, such as position embeddings.
  constexpr double kAllowedGrowth = 1 << 20;
  if (!folds_ || !is_constant(stage.code())) return;
  const Buffers results = buffers_written(stage.body);
  if (std::ranges::any_of(results, [this](auto& b) { return unfoldable_.contains(b); })) return;
  double bytes_read = 0;
  for (const BufferRef& source : buffers_read(stage.body)) bytes_read += bytes_of(source);
  const bool grows = stage.reduction.empty() && bytes_read > 0 &&
                     bytes_of(results[0]) > bytes_read + kAllowedGrowth;
  if (!grows) add_results(stage);
}

Nest Constants::new_stage(const std::string& name, const Loops& loops, const Expr& value,
                          const std::string& scope) {
  const BufferRef result = make<Buffer>(name, value->dtype, extents_of(loops), scope);
  Nest stage = make_map_stage(name, loops, store(result, point_of(loops), value));
  adopt(stage);
  return stage;
}

Nest Constants::new_reduction(const std::string& name, BinaryOp op, const Loops& loops,
                              const Loops& steps, const Expr& value) {
  const DType dtype = value->dtype;
  const BufferRef result = make<Buffer>(name, dtype, extents_of(loops), "global");
  Nest stage{
      name,
      joined({loops, steps}),
      vars_of(steps),
      {},
      store(result, point_of(loops), identity_of(op, dtype)),
      make<Combine>(Buffers{result}, point_of(loops), make_reducer(op, dtype), Exprs{value})};
  adopt(stage);
  return stage;
}

double bytes_of(const BufferRef& buffer) {
  return volume(buffer->shape) * static_cast<double>(buffer->dtype.bytes());
}

std::optional<Product> summed_product(const Nest& stage) {
  const auto* step = stage.body.as<Combine>();
  if (!step || simple_operator(*step->reducer) != BinaryOp::kAdd) return std::nullopt;
  std::optional<Product> found;
  for_each<Call>(step->values[0], [&](const Call& e) {
    if (!found && e.op == Intrinsic::kDot) found = {e.args[1], e.args[2]};
  });
  const Binary* times = as_binary(step->values[0], BinaryOp::kMul);
  return !found && times ? Product{times->a, times->b} : found;
}

bool has_weights(const Nest& stage, const Constants& constants) {
  const auto times = summed_product(stage);
  const auto is_weight = [&](const Expr& e) {
    return contains<Load>(e) && constants.is_constant(e);
  };
  return times && is_weight(times->a) != is_weight(times->b);
}

std::optional<Weighted> Weighted::of(const Nest& stage, const Constants& constants) {
  // The least extent of a loop that can be the columns.
  constexpr int64_t kFewestColumns = 4;
  const auto times = summed_product(stage);
  if (!times || !stage.is_rectangular() || constants.is_constant(stage) ||
      has_runtime_check(stage.body))
    return std::nullopt;
  for (const auto& [weight, data] : {std::pair(times->b, times->a), {times->a, times->b}}) {
    if (!contains<Load>(weight) || !constants.is_constant(weight)) continue;
    std::optional<Loop> column;
    for (const Loop& loop : nontrivial(stage.loops)) {
      if (!uses(weight, loop.var) && !is_int(loop.extent, 0)) continue;
      const int64_t extent = as_int(loop.extent).value_or(0);
      if (extent <= 0) return std::nullopt;
      if (!stage.reduces(loop.var) && !uses(data, loop.var) &&
          extent >= (column ? as_int(column->extent) : kFewestColumns))
        column = loop;
    }
    // A trainable weight is packed at each call, which pays only if each element takes part in more
    // than this many products.
    constexpr double kFewestUses = 256;
    const double uses_of_each =
        volume(extents_of(stage.loops)) / volume(extents_of(loops_used(stage.loops, weight)));
    if (constants.reads_trained(weight) && uses_of_each <= kFewestUses) return std::nullopt;
    if (column) return Weighted{weight, data, *column};
  }
  return std::nullopt;
}

}  // namespace tenloom::graph

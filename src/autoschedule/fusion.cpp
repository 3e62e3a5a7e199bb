#include "autoschedule/fusion.h"

#include <algorithm>

#include "arith/simplify.h"
#include "autoschedule/access.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

constexpr uint32_t kMaxInlinedSize = 300;

/// A product is widened before it is rounded, as a fused multiply-add would leave it.
Expr widened(const Expr& value) {
  if (const Call* choice = as_call(value, Intrinsic::kIfThenElse))
    return if_then_else(choice->args[0], widened(choice->args[1]), widened(choice->args[2]));
  const Binary* times = as_binary(value, BinaryOp::kMul);
  return times ? cast(kFloat32, times->a) * cast(kFloat32, times->b) : cast(kFloat32, value);
}

/// Whether it is one cheap operation on a load and something that is broadcast, and so is not worth
/// a pass.
bool is_trifling(const Nest& stage) {
  const auto* op = stage.body.as<Store>()->value.as<Binary>();
  const auto is_broadcast = [&](const Expr& e) {
    return !std::ranges::all_of(nontrivial(stage.loops),
                                [&](const Loop& l) { return uses(e, l.var); });
  };
  return op && op->op <= BinaryOp::kMul && is_free(op->a) && is_free(op->b) &&
         (is_broadcast(op->a) || is_broadcast(op->b));
}

/// For a reduction, whose points are known to be different elements.
bool fills_its_result(const Nest& stage) {
  const Expr elements = product(stage.body.as<Combine>()->buffers[0]->shape);
  return stage.guards.empty() &&
         arith::can_prove(eq(product(extents_of(stage.spatial_loops())), elements));
}

}  // namespace

bool is_free(const Expr& value) {
  if (const auto* conversion = value.as<Cast>()) return is_free(conversion->value);
  const auto* read = value.as<Load>();
  if (!read) return is_constant(value) || value.as<Var>();
  return std::ranges::none_of(read->indices, [](const Expr& index) { return index->is_volatile; });
}

bool reads_once(const Nest& reader, const BufferRef& buffer) {
  std::vector<const Load*> reads;
  const Stmt code = reader.code();
  for_each<Load>(code, [&](const Load& read) {
    if (read.buffer == buffer) reads.push_back(&read);
  });
  if (reads.empty()) return true;
  const Exprs& indices = reads[0]->indices;
  if (!std::ranges::all_of(reads, [&](const Load* read) { return same(read->indices, indices); }))
    return false;
  const Loops loops = nontrivial(reader.loops);
  const bool uses_every_loop =
      std::ranges::all_of(loops, [&](const Loop& loop) { return uses(reads[0], loop.var); });
  return uses_every_loop &&
         estimate(product(extents_of(loops))) <= estimate(product(buffer->shape));
}

bool has_plain_reads(const Nest& reader, const BufferRef& buffer) {
  bool plain = std::ranges::none_of(reader.loops,
                                    [&](const Loop& loop) { return uses(loop.extent, buffer); });
  for_each<Address>(reader.code(),
                    [&](const Address& address) { plain &= address.buffer != buffer; });
  for_each<Load>(reader.code(), [&](const Load& read) {
    if (read.buffer == buffer) plain &= !contains<StringImm>(&read) && read.size <= kMaxInlinedSize;
  });
  return plain;
}

Users::Users(const Graph& graph) {
  for (size_t i = 0; i < graph.stages.size(); ++i) {
    const Stmt code = graph.stages[i].code();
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

void widen_half_sums(Graph& graph) {
  std::vector<Nest> stages;
  for (Nest& stage : graph.stages) {
    const Ref<const Combine> step = stage.body.as<Combine>();
    if (!step || !stage.init.as<Store>() || !same(stage.init.as<Store>()->indices, step->indices) ||
        has(buffers_read(stage.body), step->buffers[0]) || !step->values[0]->dtype.is_half() ||
        simple_operator(*step->reducer) != BinaryOp::kAdd) {
      stages.push_back(std::move(stage));
      continue;
    }
    const BufferRef& result = step->buffers[0];
    const BufferRef sum =
        make<Buffer>(result->name + "_f32", kFloat32, result->shape, result->scope);
    Nest rounding{stage.name + "_round",
                  stage.spatial_loops(),
                  {},
                  {},
                  nullptr,
                  store(result, step->indices, cast(result->dtype, load(sum, step->indices)))};
    rounding.renew_loops(0);
    stage.init = store(sum, step->indices, cast(kFloat32, stage.init.as<Store>()->value));
    stage.body = make<Combine>(Buffers{sum}, step->indices, make_reducer(BinaryOp::kAdd, kFloat32),
                               Exprs{widened(step->values[0])});
    stages.push_back(std::move(stage));
    stages.push_back(std::move(rounding));
  }
  graph.stages = std::move(stages);
}

void total_by_rows(Graph& graph) {
  std::vector<Nest> stages;
  const auto is_temporary = [&](const BufferRef& buffer) { return !has(graph.parameters, buffer); };
  for (Nest& stage : graph.stages) {
    const Ref<const Combine> step = stage.body.as<Combine>();
    const Loops loops = nontrivial(stage.loops);
    const auto op = step ? simple_operator(*step->reducer) : std::nullopt;
    if (op && stage.init && loops.size() > 1 && nontrivial(stage.spatial_loops()).empty() &&
        stage.guards.empty() && stage.is_rectangular() && !stage.body->has_effects &&
        !has(buffers_read(stage.body), step->buffers[0]) &&
        std::ranges::any_of(buffers_read(stage.body), is_temporary)) {
      const Loop& row = loops[0];
      const DType dtype = step->buffers[0]->dtype;
      const BufferRef totals =
          make<Buffer>(step->buffers[0]->name + "_rows", dtype, Exprs{row.extent}, "global");
      const Substitution units = unit_loops_at_zero(stage.loops);
      Nest rows{stage.name + "_rows",
                loops,
                vars_of({loops.begin() + 1, loops.end()}),
                {},
                store(totals, {row.var}, identity_of(*op, dtype)),
                make<Combine>(Buffers{totals}, Exprs{row.var}, step->reducer,
                              Exprs{substitute(step->values[0], units)})};
      rows.renew_loops(0);
      stages.push_back(std::move(rows));
      stage.body = with(*step, [&](Combine& c) { c.values = {load(totals, {row.var})}; });
      stage.loops = stage.spatial_loops();
      stage.loops.push_back(row);
      stage.reduction = {row.var};
    }
    stages.push_back(std::move(stage));
  }
  graph.stages = std::move(stages);
}

std::vector<std::string> inline_stages(Graph& graph) {
  std::vector<std::string> names;
  const Users all(graph);
  std::unordered_map<BufferRef, Nest> inlined;
  std::vector<Nest> kept;
  for (Nest& stage : graph.stages) {
    stage.init = schedule::inline_loads(stage.init, inlined);
    stage.body = schedule::inline_loads(stage.body, inlined);
    if (schedule::is_pointwise(stage)) {
      const Store& write = *stage.body.as<Store>();
      const std::vector<size_t>& users = all.readers(write.buffer);
      const auto is_plain = [&](size_t user) {
        return has_plain_reads(graph.stages[user], write.buffer);
      };
      const auto is_read_once = [&](size_t user) {
        return reads_once(graph.stages[user], write.buffer);
      };
      if (!has(graph.parameters, write.buffer) && write.value->size <= kMaxInlinedSize &&
          std::ranges::all_of(users, is_plain) &&
          (is_free(write.value) || ((users.size() == 1 || is_trifling(stage)) &&
                                    std::ranges::all_of(users, is_read_once)))) {
        inlined.emplace(write.buffer, stage);
        names.push_back(stage.name);
        continue;
      }
    }
    kept.push_back(stage);
  }
  graph.stages = std::move(kept);
  return names;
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

}  // namespace tenloom::autoschedule

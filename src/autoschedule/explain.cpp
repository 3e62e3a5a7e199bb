#include "autoschedule/explain.h"

#include <algorithm>
#include <cmath>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/dots.h"
#include "ir/printer.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

/// A size's upper bound in bytes or KiB, or its formula if it has no bound that fits 32 bits.
std::string size_text(const Expr& bytes) {
  const Expr size = arith::simplify(bytes);
  const arith::Interval range = arith::Facts().bounds(size);
  if (!range.fits(kInt32)) return concat(size, " bytes");
  return range.hi >= 10240 ? concat(range.hi >> 10, " KiB") : concat(range.hi, " bytes");
}

std::string comparison_text(double winner, double runner_up) {
  const auto rounded = [](double cycles) { return std::llround(std::min(cycles, 1e18)); };
  return concat(" That is about ", rounded(winner), " cycles, against ", rounded(runner_up));
}

/// The names of the buffers that the packed operands read.
std::string packed_names(const Exprs& operands, const std::vector<bool>& is_packed) {
  std::vector<std::string> names;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!is_packed[i]) continue;
    for (const BufferRef& buffer : buffers_read(operands[i])) names.push_back(buffer->name);
  }
  return join(names);
}

/// Adds a line for each temporary that is not in registers. `is_threaded` says that `s` is inside a
/// parallel loop.
void collect_scratch(const Stmt& s, bool is_threaded, std::vector<std::string>& lines) {
  if (const auto* scope = s.as<Allocate>()) {
    for (const BufferRef& buffer : scope->buffers) {
      const std::string line = concat("  ", buffer->name, ": ",
                                      size_text(product(buffer->shape) * buffer->dtype.bytes()),
                                      is_threaded ? " for each thread" : "");
      if (buffer->scope != "local" && !has(lines, line)) lines.push_back(line);
    }
  }
  is_threaded |= s.as<For>() && s.as<For>()->mode == LoopKind::kParallel;
  for_each_child(*s, [&](const Node& child) {
    if (StmtNode::includes(child))
      collect_scratch(static_cast<const StmtNode*>(&child), is_threaded, lines);
  });
}

/// A sentence that names the stage's dot product instruction, or "" if it uses none.
std::string dot_instruction_text(const Nest& stage, const Machine& machine) {
  const DotInstruction* row = nullptr;
  for_each<Call>(stage.body, [&](const Call& e) {
    if (e.op == Intrinsic::kDot) row = instruction_for(e, machine.target);
  });
  return row ? concat(" Each dot of ", row->depth(), " steps is one ", row->name, '.') : "";
}

}  // namespace

std::string explain(const Machine& machine) {
  if (machine.gpu)
    return concat("For a GPU of ", machine.gpu->processors, " processors, with blocks of up to ",
                  machine.gpu->max_threads, " threads and ", machine.gpu->shared_bytes >> 10,
                  " KiB of shared memory.");
  return concat("For ", machine.threads, " threads, each with ", machine.vector_registers,
                " vector registers of ", machine.vector_bytes, " bytes and ",
                machine.l2_bytes >> 10, " KiB of second-level cache.");
}

std::string explain(const MapPlan& plan, const Nest& stage) {
  if (!plan.lane_loop) return concat(stage.name, " is one element.");
  std::string text = concat(stage.name, " is a map, in vectors of ", plan.lanes, " along ",
                            plan.lane_loop, ", where its result is dense.");
  if (!plan.tile_loop) return text;
  return concat(text, " An input is dense along ", plan.tile_loop,
                ", and so is transposed in square tiles.");
}

std::string explain(const ReductionPlan& plan, const Nest& stage, const Machine& machine) {
  std::string text = concat(stage.name, " is a reduction with nothing to pack");
  text += plan.lane_loop ? concat(", in ", plan.lanes, " lanes along ", plan.lane_loop,
                                  ", its cheapest loop to load.")
                         : ", in scalars.";
  text += dot_instruction_text(stage, machine);
  if (plan.steps_per_task > 0)
    text += concat(" Its results are few, so threads take ", plan.steps_per_task, " steps each.");
  if (plan.row_loop)
    text += concat(" Its windows overlap, so ", plan.rows, " rows of ", plan.row_loop,
                   " share their loads.");
  if (plan.streams > 1) text += concat(" It reads ", plan.streams, " streams at once.");
  return text + (plan.cascades ? " A long sum is added in blocks, for accuracy." : "");
}

std::string explain(const ContractionPlan& plan, const Nest& stage,
                    const std::optional<graph::Epilogue>& epilogue, const Machine& machine) {
  const Operands operands = operands_of(stage, plan.column_loop, plan.row_loop);
  std::string text =
      concat(stage.name, " is a contraction. Its tile is ", plan.rows, " rows of ", plan.row_loop,
             " by ", plan.vectors, " vectors of ", plan.lanes, " along ", plan.column_loop,
             ", which takes the fewest cycles of those that fit ", machine.vector_registers,
             " registers.");
  text += dot_instruction_text(stage, machine);
  if (plan.depth_block.loop)
    text += concat(" It takes ", plan.depth_block.loop, " in blocks of ", plan.depth_block.factor,
                   ", which stay in the cache.");
  if (const std::string names = packed_names(operands.columns, plan.pack_columns); !names.empty()) {
    text += concat(" It packs ", names, " into panels.");
  }
  if (const std::string names = packed_names(operands.rows, plan.pack_rows); !names.empty())
    text += concat(" It packs ", names, " for each tile of rows.");
  return epilogue ? concat(text, ' ', epilogue->stage.name,
                           " is fused, and runs as each tile is finished.")
                  : text;
}

std::string explain(const Offers& offers) {
  if (!offers.contraction || !offers.reduction) return "";
  const auto [least, most] = std::minmax(offers.contraction->cycles, offers.reduction->cycles);
  return concat(comparison_text(least, most),
                offers.contraction_wins() ? " with nothing packed." : " with a register tile.");
}

std::string explain(const RowsPlan& plan) {
  Expr bytes = index_constant(0);
  for (const BufferRef& buffer : plan.temporaries)
    bytes = bytes + product(buffer->shape) * buffer->dtype.bytes();
  const std::string names = join(plan.stages, [](const Nest& stage) { return stage.name; });
  const std::string tiles = concat("tiles of ", plan.rows, " along ", plan.tiles.back().var);
  const auto [fused, apart] = plan.costs;
  const char* mask =
      plan.is_masked ? " Each tile keeps to the columns that its mask lets through." : "";
  if (plan.stages.size() == 1) return concat(names, " runs in ", tiles, '.', mask);
  if (fused >= apart)
    return concat(names, " do not share tiles.", comparison_text(apart, fused), " in ", tiles, '.');
  const std::string kept =
      plan.temporaries.empty() ? "results" : concat(size_text(bytes), " of temporaries");
  return concat(names, " are fused, and run in ", tiles, ", so that their ", kept,
                " stay in the cache.", comparison_text(fused, apart), " apart.", mask);
}

std::string explain(const RunningPlan& plan, const Nest& stage) {
  return concat(stage.name, " is a running total along ", plan.loop.var,
                ", so each result goes on from its neighbour.");
}

std::string explain(const ScatterPlan& plan, const Nest& stage) {
  return concat(stage.name, " is a scatter: each term goes straight to its place along ",
                join(plan.named_loops), '.');
}

std::string explain_scratch(const Stmt& body) {
  std::vector<std::string> lines{"Scratch memory:"};
  collect_scratch(body, false, lines);
  return lines.size() == 1 ? "No scratch memory." : join(lines, std::identity(), "\n");
}

}  // namespace tenloom::autoschedule

#include "autoschedule/prefetch.h"

#include "arith/accesses.h"
#include "arith/simplify.h"
#include "graph/access.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/dots.h"
#include "ir/loads.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;

namespace {

struct Run {
  BufferRef buffer;
  Exprs start;
  Expr condition = bool_constant(true);  // Of the whole vector, as in a concatenation.
};
using Runs = std::vector<Run>;

bool is_large(const BufferRef& buffer, const Machine& machine) {
  return estimate(product(buffer->shape)) >= machine.l2_bytes / buffer->dtype.bytes();
}

/// The first run of elements that a vector of `code` touches in each large buffer.
Runs runs_in(const Stmt& code, const VarRef& lane, const Machine& machine) {
  const std::vector<NodeRef> in_scope = free_items(code);
  const auto is_known = [&](const Expr& e) {
    bool known = !e->is_volatile && !contains<StringImm>(e);
    for_each<Var>(e, [&](const Var& var) { known &= has(in_scope, NodeRef(&var)); });
    return known;
  };
  Runs runs;
  for (const arith::Access& access : arith::accesses_in(code)) {
    const Expr offset = flat_index(*access.buffer, access.indices);
    if (!is_known(offset) || !is_large(access.buffer, machine) ||
        std::ranges::count(runs, access.buffer, &Run::buffer) > 0 ||
        !Access{arith::Polynomial::of(arith::simplify(offset))}.has_stride(lane, 1)) {
      continue;
    }
    runs.push_back({access.buffer, transformed(access.indices, [&](const Expr& index) {
                      return substitute(index, {{lane, index_constant(0)}});
                    })});
    for (const Expr& guard : access.guards) {
      if (is_known(guard) && !uses(guard, lane))
        runs.back().condition = runs.back().condition & guard;
    }
  }
  return runs;
}

/// Puts before each vectorized block the requests that `wanted` makes of the runs that it touches.
Stmt with_requests(const Stmt& code, const Machine& machine,
                   FunctionRef<Runs(const Block&, const Run&)> wanted) {
  return rewrite<For>(code, [&](const For& lanes) -> Stmt {
    const auto* block = lanes.mode == LoopKind::kVectorized ? lanes.body.as<Block>() : nullptr;
    if (!block) return nullptr;
    Stmts steps;
    for (const Run& own :
         runs_in(substitute(block->body, bindings_of(*block)), lanes.var, machine)) {
      for (auto [buffer, element, condition] : wanted(*block, own)) {
        const int64_t line = Machine::kLineBytes / buffer->dtype.bytes();
        for (int64_t lane = 0; lane < estimate(lanes.extent); lane += line) {
          steps.push_back(if_then(condition, prefetch_of(buffer, element)));
          element.back() = element.back() + line;
        }
      }
    }
    return steps.empty() ? nullptr : sequence({sequence(steps), &lanes});
  });
}

/// Puts before each vectorized block one request for each buffer that it reads, so many elements
/// ahead as `distance` says, unless that is null.
Stmt with_requests_for_loads(const Stmt& code, FunctionRef<Expr(const Load&)> distance) {
  return rewrite<For>(code, [&](const For& lanes) -> Stmt {
    const auto* block = lanes.mode == LoopKind::kVectorized ? lanes.body.as<Block>() : nullptr;
    if (!block) return nullptr;
    Buffers requested;
    Stmts steps;
    for (const Expr& e : unconditional_loads(substitute(block->body, bindings_of(*block)))) {
      const Load& read = *(e.as<Load>() ? e.as<Load>() : as_word_load(e));
      const Expr ahead = distance(read);
      if (!ahead || has(requested, read.buffer) || contains<StringImm>(e)) continue;
      requested.push_back(read.buffer);
      Exprs element = transformed(read.indices, [&](const Expr& index) {
        return substitute(index, {{lanes.var, index_constant(0)}});
      });
      element.back() = element.back() + ahead;
      steps.push_back(prefetch_of(read.buffer, element));
    }
    return steps.empty() ? nullptr : sequence({sequence(steps), &lanes});
  });
}

/// Whether the same subscripts go through both at about the same pace.
bool are_alike(const BufferRef& a, const BufferRef& b) {
  return std::ranges::equal(a->shape, b->shape, [](const Expr& x, const Expr& y) {
    return 8 * std::abs(estimate(x) - estimate(y)) <= estimate(x);
  });
}

}  // namespace

Stmt prefetch_streams(const Stmt& map, const Machine& machine) {
  constexpr int64_t kBytesAhead = 2048;
  if (machine.prefetches_across_pages) return map;
  return with_requests(map, machine, [](const Block& /*block*/, Run run) {
    run.start.back() = run.start.back() + kBytesAhead / run.buffer->dtype.bytes();
    return Runs{run};
  });
}

Stmt prefetch_next_rows(const ReductionPlan& plan, const Nest& stage, const Stmt& code,
                        const Machine& machine) {
  std::unordered_map<BufferRef, Expr> distances;  // In elements, from a row to its successor.
  for_each<Load>(stage.body, [&](const Load& read) {
    const auto stride = reads_in(&read, stage)[0].stride(plan.stream_loop);
    if (stride && *stride != 0 && !stride->to_expr()->is_volatile &&
        !uses_any(stride->to_expr(), stage.loops) && is_large(read.buffer, machine))
      distances.emplace(read.buffer, stride->to_expr() * plan.streams);
  });
  return with_requests_for_loads(code, [&](const Load& read) {
    const auto distance = distances.find(read.buffer);
    return distance == distances.end() ? nullptr : distance->second;
  });
}

Stmt prefetch_panels(const Stmt& code) {
  constexpr int64_t kBytesAhead = 4096;  // 1,024 gains less in benchmarks/language.py.
  return with_requests_for_loads(code, [](const Load& read) -> Expr {
    const bool is_panel = read.buffer->scope == kPanels;
    return is_panel ? index_constant(kBytesAhead / read.dtype.bytes()) : nullptr;
  });
}

Stmt prefetch_next_tile(const RowsPlan& plan, const Stmt& tile, const Machine& machine) {
  const VarRef position = plan.tiles.back().var;
  const BufferRef result = buffers_written(plan.stages.back().body)[0];
  std::unordered_map<BufferRef, std::vector<std::string>> readers;
  Buffers inputs;
  for (const Nest& stage : plan.stages) {
    for (const BufferRef& buffer : buffers_read(stage.body)) {
      if (readers[buffer].empty() && !has(plan.temporaries, buffer) && is_large(buffer, machine))
        inputs.push_back(buffer);
      readers[buffer].push_back(stage.name);
    }
  }
  const auto is_read_last = [&](const BufferRef& input) {
    return readers[input].back() == plan.stages.back().name;
  };
  return with_requests(tile, machine, [&](const Block& block, const Run& run) {
    const Exprs next = transformed(run.start, [&](const Expr& index) {
      return substitute(index, {{position, position + 1}});
    });
    Runs requests;
    if (next == run.start) return requests;
    for (const BufferRef& input : inputs) {
      const bool reads = run.buffer == input && readers[input].back() == block.name;
      const bool has_one_reader = readers[input].size() == 1;
      const bool passes_on = !is_read_last(input) && are_alike(input, result);
      if (has_one_reader ? run.buffer == result && passes_on : reads)
        requests.push_back({input, next});
      if (reads && passes_on) requests.push_back({result, run.start});
    }
    if (run.buffer == result && std::ranges::all_of(inputs, is_read_last))
      requests.push_back({result, next});
    return requests;
  });
}

}  // namespace tenloom::autoschedule

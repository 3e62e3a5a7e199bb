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

/// The contiguous elements that one vector accesses.
struct Span {
  BufferRef buffer;
  Exprs start;
  Expr condition = bool_constant(true);  // A guard on the whole vector, as in a concatenation.
};
using Spans = std::vector<Span>;

bool is_large(const BufferRef& buffer, const Machine& machine) {
  return estimate(product(buffer->shape)) >= machine.l2_bytes / buffer->dtype.bytes();
}

/// The first contiguous access of `code` along `lane` in each large buffer.
Spans spans_in(const Stmt& code, const VarRef& lane, const Machine& machine) {
  const std::vector<NodeRef> in_scope = free_items(code);
  const auto is_known = [&](const Expr& e) {
    bool known = !e->is_volatile && !has_runtime_check(e);
    for_each<Var>(e, [&](const Var& var) { known &= has(in_scope, NodeRef(&var)); });
    return known;
  };
  Spans spans;
  for (const arith::Access& access : arith::accesses_in(code)) {
    const Expr offset = flat_index(*access.buffer, access.indices);
    if (!is_known(offset) || !is_large(access.buffer, machine) ||
        std::ranges::count(spans, access.buffer, &Span::buffer) > 0 ||
        !Access{arith::Polynomial::of(arith::simplify(offset))}.has_stride(lane, 1)) {
      continue;
    }
    spans.push_back({access.buffer, transformed(access.indices, [&](const Expr& index) {
                       return substitute(index, {{lane, index_constant(0)}});
                     })});
    for (const Expr& guard : access.guards) {
      if (is_known(guard) && !uses(guard, lane))
        spans.back().condition = spans.back().condition & guard;
    }
  }
  return spans;
}

/// Puts the statements that `requests` gives ahead of each vectorized loop around a block.
Stmt before_vector_loops(const Stmt& code, FunctionRef<Stmts(const For&, const Block&)> requests) {
  return rewrite<For>(code, [&](const For& lanes) -> Stmt {
    const auto* block = lanes.mode == LoopKind::kVectorized ? lanes.body.as<Block>() : nullptr;
    if (!block) return nullptr;
    const Stmts steps = requests(lanes, *block);
    return steps.empty() ? nullptr : sequence({sequence(steps), &lanes});
  });
}

/// For each span that a vectorized block accesses, prefetches every cache line of the spans that
/// `wanted` gives.
Stmt with_requests(const Stmt& code, const Machine& machine,
                   FunctionRef<Spans(const Block&, const Span&)> wanted) {
  return before_vector_loops(code, [&](const For& lanes, const Block& block) {
    Stmts steps;
    const Stmt body = substitute(block.body, bindings_of(block));
    for (const Span& own : spans_in(body, lanes.var, machine)) {
      for (auto [buffer, element, condition] : wanted(block, own)) {
        const int64_t line = Machine::kLineBytes / buffer->dtype.bytes();
        for (int64_t lane = 0; lane < estimate(lanes.extent); lane += line) {
          steps.push_back(if_then(condition, prefetch_of(buffer, element)));
          element.back() = element.back() + line;
        }
      }
    }
    return steps;
  });
}

/// Gives each vectorized block one prefetch for each buffer that it reads, `distance` elements
/// ahead of the load. A null distance means no prefetch.
Stmt with_requests_for_loads(const Stmt& code, FunctionRef<Expr(const Load&)> distance) {
  return before_vector_loops(code, [&](const For& lanes, const Block& block) {
    Buffers requested;
    Stmts steps;
    for (const Expr& e : unconditional_loads(substitute(block.body, bindings_of(block)))) {
      const Load& read = *(e.as<Load>() ? e.as<Load>() : as_word_load(e));
      const Expr ahead = distance(read);
      if (!ahead || has(requested, read.buffer) || has_runtime_check(e)) continue;
      requested.push_back(read.buffer);
      Exprs element = transformed(read.indices, [&](const Expr& index) {
        return substitute(index, {{lanes.var, index_constant(0)}});
      });
      element.back() = element.back() + ahead;
      steps.push_back(prefetch_of(read.buffer, element));
    }
    return steps;
  });
}

/// Whether the shapes agree to within an eighth, so that the same subscripts go through both
/// buffers at about the same pace.
bool are_alike(const BufferRef& a, const BufferRef& b) {
  return std::ranges::equal(a->shape, b->shape, [](const Expr& x, const Expr& y) {
    return 8 * std::abs(estimate(x) - estimate(y)) <= estimate(x);
  });
}

}  // namespace

Stmt prefetch_streams(const Stmt& map, const Machine& machine) {
  constexpr int64_t kBytesAhead = 2048;
  if (machine.prefetches_across_pages) return map;
  return with_requests(map, machine, [](const Block& /*block*/, Span span) {
    span.start.back() = span.start.back() + kBytesAhead / span.buffer->dtype.bytes();
    return Spans{span};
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
  return with_requests(tile, machine, [&](const Block& block, const Span& span) {
    const Exprs next = transformed(span.start, [&](const Expr& index) {
      return substitute(index, {{position, position + 1}});
    });
    Spans requests;
    if (next == span.start) return requests;
    for (const BufferRef& input : inputs) {
      const bool reads = span.buffer == input && readers[input].back() == block.name;
      const bool has_one_reader = readers[input].size() == 1;
      const bool is_read_early = !is_read_last(input) && are_alike(input, result);
      // An input's only reader is busy loading it, so the writer of the result prefetches it.
      const bool fetches_input = has_one_reader ? span.buffer == result && is_read_early : reads;
      if (fetches_input) requests.push_back({input, next});
      if (reads && is_read_early) requests.push_back({result, span.start});
    }
    if (span.buffer == result && std::ranges::all_of(inputs, is_read_last))
      requests.push_back({result, next});
    return requests;
  });
}

}  // namespace tenloom::autoschedule

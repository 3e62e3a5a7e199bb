#include "autoschedule/prefetch.h"

#include "autoschedule/access.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::autoschedule {

using namespace ir;
using schedule::Nest;

namespace {

Stmt request(const BufferRef& buffer, const Exprs& element) {
  const Expr pointer = address(buffer, false, element, Exprs(element.size(), index_constant(1)));
  return make<Evaluate>(make<Call>(DType(), Intrinsic::kPrefetch, Exprs{pointer}));
}

/// Whether `reader` is the last of several stages that read `input`.
bool reads_last(const RowsPlan& plan, const std::string& reader, const BufferRef& input) {
  std::vector<std::string> readers;
  for (const Nest& stage : plan.stages) {
    if (uses(stage.body, input)) readers.push_back(stage.name);
  }
  return readers.size() > 1 && readers.back() == reader;
}

}  // namespace

Stmt prefetch_next_tile(const RowsPlan& plan, const Stmt& tile, const Machine& machine) {
  const VarRef position = plan.tiles.back().var;
  const BufferRef result = buffers_written(plan.stages.back().body)[0];
  return rewrite<For>(tile, [&](const For& lanes) -> Stmt {
    const auto* block = lanes.mode == LoopKind::kVectorized ? lanes.body.as<Block>() : nullptr;
    if (!block) return nullptr;
    const Stmt code = substitute(block->body, bindings_of(*block));
    Stmts requests;
    Buffers seen = plan.temporaries;
    for_each<Load>(code, [&](const Load& read) {
      const BufferRef& input = read.buffer;
      const Expr offset = flat_index(*input, read.indices);
      if (has(seen, input) || offset->is_volatile || !uses(offset, position) ||
          !uses(offset, lanes.var) || !reads_last(plan, block->name, input) ||
          estimate(product(input->shape)) * input->dtype.bytes() < machine.l2_bytes ||
          contains<Let>(code)) {
        return;
      }
      seen.push_back(input);
      const int64_t step = Machine::kLineBytes / input->dtype.bytes();
      for (int64_t lane = 0; lane < estimate(lanes.extent); lane += step) {
        const auto in_tile = [&](const Expr& number) {
          return transformed(read.indices, [&](const Expr& index) {
            return substitute(index, {{lanes.var, index_constant(lane)}, {position, number}});
          });
        };
        requests.push_back(request(input, in_tile(position + 1)));
        if (!uses(code, result) && same(result->shape, input->shape))
          requests.push_back(request(result, in_tile(position)));
      }
    });
    return requests.empty() ? nullptr : sequence({sequence(requests), &lanes});
  });
}

}  // namespace tenloom::autoschedule

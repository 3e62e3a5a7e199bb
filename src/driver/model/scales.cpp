#include <algorithm>

#include "driver/model/network.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::driver {

using namespace ir;

namespace {

/// `slope * sum + offset`, of which both are constants.
struct Affine {
  Expr slope;
  Expr offset;
};

class Folder {
 public:
  Folder(const Network& network, BufferRef sum) : network_(network), sum_(std::move(sum)) {}

  std::optional<Affine> affine(const Expr& e) const {
    if (e.as<Load>() && e.as<Load>()->buffer == sum_)
      return Affine{constant(e->dtype, 1), constant(e->dtype, 0)};
    const auto* op = e.as<Binary>();
    if (!op || op->op > BinaryOp::kDiv) return std::nullopt;
    const bool is_left = uses(op->a, sum_);
    const Expr& other = is_left ? op->b : op->a;
    const auto inner = network_.is_constant(other) ? affine(is_left ? op->a : op->b) : std::nullopt;
    if (!inner || (op->op == BinaryOp::kDiv && !is_left)) return std::nullopt;
    const auto applied = [&](const Expr& part) {
      return is_left ? binary(op->op, part, other) : binary(op->op, other, part);
    };
    if (op->op >= BinaryOp::kMul) return Affine{applied(inner->slope), applied(inner->offset)};
    return Affine{op->op == BinaryOp::kSub && !is_left ? negate(inner->slope) : inner->slope,
                  applied(inner->offset)};
  }

  /// The largest parts of `e` that are affine in the sum.
  void find(const Expr& e, Exprs& parts) const {
    if (!uses(e, sum_)) return;
    if (affine(e)) return parts.push_back(e);
    for_each_child(*e, [&](const Node& child) {
      if (ExprNode::includes(child)) find(static_cast<const ExprNode*>(&child), parts);
    });
  }

 private:
  const Network& network_;
  BufferRef sum_;
};

/// Gives the stage of the offsets, if it has folded anything.
std::optional<Nest> fold(Network& network, Nest& sum, Weighted weighted, Nest& map) {
  const BufferRef result = Network::result_of(sum);
  const Store& write = *map.body.as<Store>();
  const Folder folder(network, result);
  Exprs parts;
  folder.find(write.value, parts);
  if (!std::ranges::all_of(parts, [&](const Expr& part) { return same(part, parts[0]); }) ||
      contains<Let>(map.body))
    return std::nullopt;
  const auto [slope, offset] = folder.affine(parts[0]).value_or(Affine{});
  // A number costs no more where it is.
  if (!contains<Load>(slope)) return std::nullopt;

  Substitution to_sum;
  const Exprs indices = Network::result_indices(sum);
  for (size_t d = 0; d < indices.size(); ++d) to_sum[write.indices[d]] = indices[d];
  const Expr factor = substitute(slope, to_sum);
  const auto is_new = [&](const Loop& loop) {
    return uses(factor, loop.var) && !uses(weighted.weight, loop.var);
  };
  Loops along = map.loops;
  std::erase_if(along, [&](const Loop& loop) { return !uses(offset, loop.var); });
  if (std::ranges::any_of(sum.loops, is_new) ||
      !std::ranges::all_of(extents_of(along), is_constant))
    return std::nullopt;

  weighted.weight = weighted.weight * factor;
  weighted.store_in(sum);
  Nest offsets = network.new_stage(sum.name + "_offset", along, offset);
  const Expr folded = load(result, write.indices) + Network::read_of(offsets, along);
  map.body = rewrite<ExprNode>(
      map.body, [&](const ExprNode& e) { return same(Expr(&e), parts[0]) ? folded : nullptr; });
  return offsets;
}

}  // namespace

void fold_scales(Network& network) {
  const autoschedule::Users users(network.graph);
  std::vector<Nest>& stages = network.graph.stages;
  std::vector<Nest> added;
  for (Nest& stage : stages) {
    const auto weighted = Weighted::of(stage, network);
    const BufferRef result = Network::result_of(stage);
    if (!weighted || users.readers(result).size() != 1 || network.is_output(result) ||
        (result->dtype != kFloat32 && result->dtype != kFloat64))
      continue;
    Nest& map = stages[users.readers(result)[0]];
    if (!same(stage.init.as<Store>()->value, constant(result->dtype, 0)) ||
        !autoschedule::as_epilogue(map, stage))
      continue;
    if (auto offsets = fold(network, stage, *weighted, map)) added.push_back(std::move(*offsets));
  }
  // The constants come first, since a sum may now read ones that came after it.
  const auto rest = std::ranges::stable_partition(
      stages, [&](const Nest& stage) { return network.is_constant(stage); });
  stages.insert(rest.begin(), added.begin(), added.end());
}

}  // namespace tenloom::driver

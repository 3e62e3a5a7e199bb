#include "ir/function.h"

#include <unordered_set>

#include "ir/build.h"
#include "ir/index.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

/// The variable that `e` is, or that it converts.
NodeRef variable_in(const NodeRef& e) {
  return e.as<Cast>() ? variable_in(e.as<Cast>()->value) : e;
}

PrimFuncRef with_values(const PrimFuncRef& func, const Substitution& values) {
  return with(*downcast<PrimFunc>(with_exact_values(func, values)), [](PrimFunc& changed) {
    for (NodeRef& param : changed.params) param = variable_in(param);
  });
}

}  // namespace

NodeRef with_exact_values(const NodeRef& root, const Substitution& values) {
  const auto exact = [](const Node& node) -> NodeRef {
    if (StmtNode::includes(node)) return with_exact_guard(static_cast<const StmtNode*>(&node));
    return ExprNode::includes(node) ? exact_again(static_cast<const ExprNode*>(&node)) : nullptr;
  };
  const bool had_data = std::ranges::any_of(values, [](const Substitution::value_type& change) {
    return change.first.as<Var>() && !change.first.as<Var>()->dtype.is_index();
  });
  const auto changed = [&](const NodeRef& node, const Substitution& changes) {
    return had_data ? rewrite<Node>(substitute(node, changes), exact) : substitute(node, changes);
  };
  Substitution all = values;
  for_each<Buffer>(root, [&](const Buffer& buffer) {
    const Exprs shape = transformed(
        buffer.shape, [&](const Expr& e) { return downcast<ExprNode>(changed(e, values)); });
    if (shape != buffer.shape)
      all.try_emplace(&buffer, with(buffer, [&](Buffer& b) { b.shape = shape; }));
  });
  return changed(root, all);
}

DType result_of(const PrimFunc& func) {
  DType result;
  if (!func.body->has_effects) return result;
  for_each<Return>(func.body, [&](const Return& exit) {
    if (exit.value) result = exit.value->dtype;
  });
  return result;
}

PrimFuncRef declare_sizes(const PrimFuncRef& func) {
  std::unordered_set<NodeRef> whole_extents;
  std::unordered_set<NodeRef> in_ranges;
  const auto note_range = [&](const Expr& extent) {
    for_each<Var>(extent, [&](const Var& var) { in_ranges.insert(&var); });
  };
  for (const NodeRef& param : func->params) {
    if (!param.as<Buffer>()) continue;
    for (const Expr& extent : param.as<Buffer>()->shape) {
      whole_extents.insert(variable_in(extent));
      note_range(extent);
    }
  }
  for_each<For>(func->body, [&](const For& loop) { note_range(loop.extent); });

  Substitution indices;
  for (const NodeRef& item : definitions(*func)) {
    const auto* var = item.as<Var>();
    if (!var) continue;
    const bool is_size = whole_extents.contains(item) || !has(func->params, item);
    const bool is_index =
        var->dtype == kInt32 || (var->dtype == kInt64 && in_ranges.contains(item));
    if (is_size && !is_index && !var->dtype.is_index()) {
      fail(ErrorKind::kType, "the size '", var->name, "' must be int32 or int64, not ", var->dtype);
    }
    if (!is_index && var->is_size == is_size) continue;
    const VarRef index = make<Var>(kIndex, var->name, var->declared, is_size);
    indices[item] = cast(var->dtype, index);
  }
  return indices.empty() ? func : with_values(func, indices);
}

PrimFuncRef specialize(const PrimFuncRef& func, const Substitution& values) {
  const std::vector<NodeRef> known = definitions(*func);
  Substitution typed;
  for (const auto& [key, value] : values) {
    const NodeRef item = variable_in(key);
    if (!item.as<Var>() || !has(known, item) || !value.as<ExprNode>()) {
      fail(ErrorKind::kValue, "specialize: ", key, " is not a scalar parameter or a size of '",
           func->name, "'");
    }
    const DType dtype = item.as<Var>()->dtype;
    const Expr given = downcast<ExprNode>(value);
    if (item.as<Var>()->is_size && as_int(given).value_or(0) < 0) {
      fail(ErrorKind::kValue, "specialize: the size ", key, " cannot be ", given);
    }
    typed[item] = dtype.is_index() ? as_index(given) : cast(dtype, given);
  }
  const PrimFuncRef rest = with(*func, [&](PrimFunc& f) {
    std::erase_if(f.params, [&](const NodeRef& param) { return typed.contains(param); });
  });
  return declare_sizes(with_values(rest, typed));
}

}  // namespace tenloom::ir

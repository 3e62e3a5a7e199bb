// Substituting for the sizes and scalar parameters of a function.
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
  const auto is_of_data = [](const Substitution::value_type& change) {
    return change.first.as<Var>() && !change.first.as<Var>()->dtype.is_index();
  };
  const bool replaces_data = std::ranges::any_of(values, is_of_data);
  const auto changed = [&](const NodeRef& node, const Substitution& changes) {
    return replaces_data ? rewrite<Node>(substitute(node, changes), exact)
                         : substitute(node, changes);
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

Stmt with_real_layouts(const Stmt& body, const std::vector<NodeRef>& params,
                       const std::vector<DeclaredLayout>& layouts) {
  std::unordered_set<NodeRef> defined(params.begin(), params.end());
  for (const NodeRef& param : params) {
    for (const Expr& extent : param.as<Buffer>() ? param.as<Buffer>()->shape : Exprs{})
      for_each<Var>(extent, [&](const Var& size) { defined.insert(&size); });
  }
  std::unordered_set<NodeRef> address_taken;
  for_each<Address>(body, [&](const Address& pointer) { address_taken.insert(pointer.buffer); });
  Substitution values;
  Stmts steps;
  for (const auto& [declared, real, buffer, refusal] : layouts) {
    const VarRef var = variable_in(declared).as<Var>();
    if (var && defined.insert(var).second) {
      values[var] = cast(var->dtype, real);
    } else if (address_taken.contains(buffer)) {
      steps.push_back(make<Assert>(eq(as_index(declared), real), "ScheduleError", refusal));
    }
  }
  steps.push_back(body);
  return downcast<StmtNode>(with_exact_values(sequence(steps), values));
}

VarRef index_for(const Var& scalar, bool is_size, bool bounds_a_range) {
  const DType dtype = scalar.dtype;
  if (dtype.is_index() || dtype == kInt32 || (dtype == kInt64 && (is_size || bounds_a_range)))
    return make<Var>(kIndex, scalar.name, scalar.declared, is_size, scalar.hint);
  if (is_size)
    fail(ErrorKind::kType, "the size '", scalar.name, "' must be int32 or int64, not ", dtype);
  return nullptr;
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
    if (var->dtype.is_index() && var->is_size == is_size) continue;
    if (const VarRef index = index_for(*var, is_size, in_ranges.contains(item)))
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

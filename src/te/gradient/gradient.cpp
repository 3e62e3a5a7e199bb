// Propagates cotangents back through the stages of a graph, and through the formula of each.
#include "te/gradient/gradient.h"

#include <algorithm>
#include <map>
#include <set>
#include <unordered_set>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "runtime/text.h"
#include "te/control.h"
#include "te/cuts.h"
#include "te/gradient/derivatives.h"
#include "te/gradient/placement.h"
#include "te/gradient/recurrences.h"
#include "te/gradient/reductions.h"
#include "te/gradient/residuals.h"
#include "te/scans.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

/// `e` with its Lets inlined, and with equal reads merged into one node.
Expr canonical(const Expr& e) {
  std::vector<Ref<const TensorRead>> reads;
  const Expr plain = rewrite<Let>(
      e, [](const Let& local) { return substitute(local.body, {{local.var, local.value}}); });
  return rewrite<TensorRead>(plain, [&](const TensorRead& access) {
    const auto known = std::ranges::find_if(reads, [&](const auto& other) {
      return is_same_tensor(*other->producer, *access.producer) &&
             same(other->indices, access.indices);
    });
    return known == reads.end() ? reads.emplace_back(&access) : *known;
  });
}

/// If `e` is a read that is padded with a constant outside the tensor's bounds, that read.
/// Otherwise null.
Ref<const TensorRead> padded_read(const Expr& e, const Axes& axes) {
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  const auto* access =
      choice && is_constant(choice->args[2]) ? choice->args[1].as<TensorRead>() : nullptr;
  if (!access ||
      std::ranges::any_of(access->indices, [](const Expr& i) { return contains<TensorRead>(i); }))
    return nullptr;
  IndexFacts known(axes);
  for (size_t d = 0; d < access->indices.size(); ++d)
    known.assume(le(0, access->indices[d]) & lt(access->indices[d], access->producer->shape[d]));
  return known.prove(choice->args[0]) ? access : nullptr;
}

/// Whether `e` only reads elements or constants, casts them, and chooses between them by index.
bool is_view(const Expr& e) {
  if (const auto* conversion = e.as<Cast>()) return is_view(conversion->value);
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  if (!choice) return e.as<TensorRead>() || is_constant(e);
  return !contains<TensorRead>(choice->args[0]) && is_view(choice->args[1]) &&
         is_view(choice->args[2]);
}

/// The sum of the cotangents that reach a node along several paths. Its guards hold wherever those
/// of any path do.
Sum merged(const std::vector<Sum>& paths) {
  Sum total = paths[0];
  // The guards that all paths start with are kept as they are.
  for (const Sum& path : paths)
    total.guards.erase(std::ranges::mismatch(total.guards, path.guards).in1, total.guards.end());
  total.value = nullptr;
  Expr is_reached = bool_constant(false);
  for (const Sum& path : paths) {
    const Expr own =
        all_in_order({path.guards.begin() + std::ssize(total.guards), path.guards.end()});
    const Expr part = if_then_else(own, path.value, 0);
    total.value = total.value ? total.value + part : part;
    is_reached = is_reached | own;
  }
  total.add_guard(is_reached);
  return total;
}

/// The rule that has `op` among its outputs, or null.
const Rule* rule_of(const OperationRef& op, const Rules& rules) {
  if (op->tag_name != kOwnGradient) return nullptr;
  const auto found = std::ranges::find_if(rules, [&](const Rule& rule) {
    return std::ranges::any_of(rule.outputs, [&](auto& output) { return output->op == op; });
  });
  return found == rules.end() ? nullptr : &*found;
}

/// For a traversal, the output of a rule stands for an operation that reads the rule's inputs.
OperationRef as_ruled(const OperationRef& op, const Rules& rules) {
  const Rule* rule = rule_of(op, rules);
  return rule ? make<ExternOp>("", "", rule->inputs, Buffers{}, Buffers{}, sequence({})) : op;
}

TensorRef zeros(const std::string& name, const Exprs& shape, DType dtype) {
  return compute(name, axes_over(shape), {constant(dtype, 0)})[0];
}

bool are_all_null(const Tensors& tensors) {
  return std::ranges::all_of(tensors, [](const TensorRef& tensor) { return !tensor; });
}

class Differentiator {
 public:
  Differentiator(const Tensors& inputs, const Exprs& batch, const Rules& rules)
      : batch_(axes_over(batch, "batch")), rules_(rules) {
    for (const TensorRef& input : inputs) {
      input_ops_.insert(input->op);
      active_.insert(key_of(*input));
    }
  }

  void add(const TensorRef& tensor, const TensorRef& part) {
    parts_[key_of(*tensor)].push_back(part);
  }

  void run(const Tensors& outputs) {
    const auto with_rule = [this](const OperationRef& op) { return as_ruled(op, rules_); };
    const std::vector<OperationRef> operations = operations_reachable_from(outputs, with_rule);
    for (const OperationRef& op : operations) {
      if (op->tag_name == kStopGradient || !is_active(with_rule(op))) continue;
      for (const TensorRef& result : outputs_of(op)) active_.insert(key_of(*result));
    }
    for (auto op = operations.rbegin(); op != operations.rend(); ++op) {
      stage_name_ = (*op)->name;
      if ((*op)->tag_name == kStopGradient || !is_active(with_rule(*op))) continue;
      const Rule* rule = rule_for(*op);
      const auto has_same_rule = [&](const OperationRef& other) { return rule_for(other) == rule; };
      if (!rule) {
        pull_operation(*op);
      } else if (std::none_of(op + 1, operations.rend(), has_same_rule)) {
        apply_rule(*rule);
      }
    }
  }

  /// The sum of the cotangents that have reached `tensor`, or null if none has.
  TensorRef total_of(const TensorRef& tensor) {
    Tensors& parts = parts_[key_of(*tensor)];
    if (parts.empty() || !tensor->dtype.is_float()) return nullptr;
    if (parts.size() > 1 || parts[0]->dtype != tensor->dtype) {
      const Axes axes = axes_over(shape_for(*tensor), "ax");
      Exprs terms =
          transformed(parts, [&](const TensorRef& part) { return read(part, point_of(axes)); });
      // Appends the sums of pairs until one is left, which makes a balanced tree of additions.
      for (size_t i = 0; i + 1 < terms.size(); i += 2) terms.push_back(terms[i] + terms[i + 1]);
      parts = compute(tensor->op->name + "_grad", axes, {cast(tensor->dtype, terms.back())});
    }
    return parts[0];
  }

  Tensors totals_of(const Tensors& tensors) {
    return transformed(tensors, [this](const TensorRef& tensor) { return total_of(tensor); });
  }

  Exprs shape_for(const SymbolicTensor& tensor) const {
    Exprs shape = extents_of(batch_);
    shape.insert(shape.end(), tensor.shape.begin(), tensor.shape.end());
    return shape;
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... reason) const {
    fail(ErrorKind::kValue, "cannot differentiate '", stage_name_, "': ", reason...);
  }

  /// Whether `code` reads a tensor that depends on one of the inputs.
  bool is_active(const NodeRef& code) const {
    bool found = false;
    for_each<SymbolicTensor>(
        code, [&](const SymbolicTensor& t) { found |= active_.contains(key_of(t)); });
    return found;
  }

  const Rule* rule_for(const OperationRef& op) const { return rule_of(op, rules_); }

  /// Applies a user's rule. It runs once, when the cotangents of all its outputs are complete.
  void apply_rule(const Rule& rule) {
    Tensors heads = totals_of(rule.outputs);
    if (are_all_null(heads)) return;
    if (!batch_.empty()) refuse("its own gradient takes one head, and not a batch of them");
    for (size_t i = 0; i < heads.size(); ++i) {
      const SymbolicTensor& output = *rule.outputs[i];
      if (!heads[i]) heads[i] = zeros(output.op->name + "_grad", output.shape, output.dtype);
    }
    const Tensors rule_gradients = with_replaced(rule.gradients, rule.heads, heads);
    for (size_t i = 0; i < rule_gradients.size(); ++i) add(rule.inputs[i], rule_gradients[i]);
  }

  void pull_operation(const OperationRef& op) {
    const Tensors results = outputs_of(op);
    const Tensors heads = totals_of(results);
    if (are_all_null(heads)) return;
    if (op.as<ScanOp>()) {
      const auto is_wanted = [this](const TensorRef& tensor) { return is_active(tensor); };
      for (const TensorGradient& part : scan_gradients(op, heads, extents_of(batch_), is_wanted))
        add(part.tensor, part.gradient);
      return;
    }
    if (const auto* change = op.as<UpdateOp>()) return pull_update(*change, heads[0]);
    for (size_t i = 0; i < results.size(); ++i) {
      if (heads[i]) pull_stage(results[i], heads[i]);
    }
  }

  /// Each write gets the cotangent of the element that it wrote, unless a later write replaced it.
  void pull_update(const UpdateOp& op, const TensorRef& head) {
    if (op.combiner && simple_operator(*op.combiner) != BinaryOp::kAdd)
      refuse("an update has a derivative only if it replaces or adds");
    Sum sum{joined({batch_, op.axis}), {}, read(head, joined({point_of(batch_), op.indices}))};
    sum.add_guard(op.condition);
    TensorRef kept = head;
    if (!op.combiner) {
      Expr write_number = constant(kInt64, 0);
      for (const AxisRef& axis : op.axis)
        write_number = write_number * cast(kInt64, axis->extent) + cast(kInt64, axis->var);
      const Axes own = axes_over(op.base->shape);
      const TensorRef writers =
          update(op.name + "_writers", compute("unwritten", own, {constant(kInt64, -1)})[0],
                 op.axis, op.indices, write_number, op.condition, nullptr);
      sum.add_guard(le(read(writers, op.indices), write_number));
      const Axes axes = joined({batch_, own});
      kept = compute(
          op.name + "_kept_grad", axes,
          {if_then_else(lt(read(writers, point_of(own)), 0), read(head, point_of(axes)), 0)})[0];
    }
    if (is_active(op.base)) add(op.base, kept);
    const Expr value = canonical(op.value);
    pull(sum, value, value);
  }

  void pull_stage(const TensorRef& result, const TensorRef& head) {
    if (result->op->tag_name == kOwnGradient)
      refuse("its own gradient serves only under jit, and not on the state of a scan");
    if (result->op->tag_name == kLoopOverExamples) {
      refuse(
          "under vmap it runs for one example at a time. If that is for a size from data, put vmap "
          "outside grad. Otherwise pass its result through te.stop_gradient, or give jit a "
          "gradient");
    }
    const auto* stage = result->op.as<ComputeOp>();
    if (!stage) {
      refuse(
          result->op.as<ExternOp>() ? "an extern stage has no formula" : "it is a branch or a loop",
          ": state it with te.compute, pass its result through te.stop_gradient, or give jit a "
          "gradient");
    }
    Sum sum{batch_, {}, nullptr};
    sum.axes.insert(sum.axes.end(), stage->axis.begin(), stage->axis.end());
    sum.value = read(head, point_of(sum.axes));
    const Expr value = read(result, point_of(stage->axis));
    const Expr body = canonical(stage->body[result->value_index]);
    const auto* reduction = body.as<Reduce>();
    if (!reduction) return pull(sum, body, value);
    if (!simple_operator(*reduction->combiner)) {
      refuse("its combiner is none of sum, product, max and min, but ",
             join(reduction->combiner->result));
    }
    for (const auto& [terms, source] : reduction_gradients(*stage, *reduction, sum, value))
      pull(terms, source, source);
  }

  /// Propagates `sum`, the cotangent of `root`, back to the reads in it. `result` has the value of
  /// `root`, and may be cheaper to evaluate.
  void pull(const Sum& sum, const Expr& root, const Expr& result) {
    const std::vector<const Node*> order = nodes_in(root);
    std::unordered_set<const Node*> active;
    for (const Node* node : order) {
      if (SymbolicTensor::includes(*node) && is_active(node)) active.insert(node);
      if (node->size == 1) continue;
      for_each_child(*node, [&](const Node& child) {
        if (active.contains(&child)) active.insert(node);
      });
    }
    std::unordered_map<const Node*, std::vector<Sum>> paths{{root.get(), {sum}}};
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (!paths.contains(*node) || !active.contains(*node)) continue;
      const Expr e = static_cast<const ExprNode*>(*node);
      Sum terms = merged(paths.extract(*node).mapped());
      if (pull_as_a_whole(terms, e)) continue;
      if (is_worth_storing(terms, e))
        terms.value =
            read(terms.to_stage(stage_name_ + "_terms", terms.axes), point_of(terms.axes));
      for (const OperandGradient& contribution :
           operand_gradients(e, e == root ? result : e, terms.value)) {
        Sum& path = paths[contribution.operand.get()].emplace_back(terms);
        path.value = contribution.gradient;
        if (contribution.guard) path.add_guard(contribution.guard);
      }
    }
  }

  /// Whether the terms are expensive, and the gradients of several reads in `e` would each
  /// recompute them in a reduction.
  bool is_worth_storing(const Sum& terms, const Expr& e) const {
    constexpr int64_t kExpensive = 24;  // In cycles. Any math function takes at least this many.
    if (!terms.guards.empty() || !terms.is_rectangular() ||
        operation_cycles(terms.value) < kExpensive)
      return false;
    std::unordered_set<const TensorRead*> summed;
    for_each<TensorRead>(e, [&](const TensorRead& access) {
      const Axes own = terms.axes_in(joined({point_of(batch_), access.indices}));
      if (is_active(&access) && own.size() < terms.axes.size()) summed.insert(&access);
    });
    return summed.size() > 1;
  }

  /// The nodes of `root`, children first, with tensors as leaves.
  static std::vector<const Node*> nodes_in(const Expr& root) {
    std::vector<const Node*> order;
    rewrite_node(root, [&](const NodeRef& node) {
      order.push_back(node.get());
      return node;
    });
    return order;
  }

  /// Handles `e` without the chain rule for its operator, if it is a read or is broadcast along
  /// some of the axes. Returns whether it has.
  bool pull_as_a_whole(const Sum& sum, const Expr& e) {
    const Call* function = e.as<Call>();
    if (function && !is_operator(function->op))
      refuse(info(function->op).name,
             " has no derivative: pass its argument through te.stop_gradient");
    const Ref<const TensorRead> access =
        e.as<TensorRead>() ? e.as<TensorRead>() : padded_read(e, sum.axes);
    if (access) {
      if (active_.contains(key_of(*access->producer))) place(sum, *access);
      return true;
    }
    if (is_view(e) || !sum.is_rectangular()) return false;
    const auto operand = summed_over_broadcast(sum, e);
    if (operand) pull(*operand, e, e);
    return operand.has_value();
  }

  /// The terms summed over the axes that `e` does not use, so that the chain rule through `e` runs
  /// on fewer points. Empty if there is no such axis, or if summing first does not pay.
  std::optional<Sum> summed_over_broadcast(const Sum& sum, const Expr& e) const {
    const std::string name = stage_name_ + "_operand_grad";
    Exprs needed = point_of(batch_);
    needed.push_back(e);
    const Axes own = sum.axes_in(needed);
    needed.insert(needed.end(), sum.guards.begin(), sum.guards.end());
    const Axes guarded = sum.axes_in(needed);
    const auto drops_any = [&](const Axes& kept) {
      return std::ranges::any_of(sum.axes,
                                 [&](auto& a) { return !has(kept, a) && !is_int(a->extent, 1); });
    };
    // Under an equality guard there are far fewer terms than a stage over its axes would have.
    const auto is_equation = [](const Expr& guard) {
      return as_binary(guard, BinaryOp::kEq) &&
             as_binary(guard, BinaryOp::kEq)->a->dtype.is_integer();
    };
    if (std::ranges::any_of(sum.guards, is_equation)) return std::nullopt;
    if (drops_any(guarded)) return sum.reduced_to(name, guarded);
    if (!drops_any(own) || contains<TensorRead>(all_in_order(sum.guards))) return std::nullopt;
    // `e` may be safe to evaluate only where some term's guards hold, so the terms are counted.
    Sum count = sum;
    count.value = constant(kInt64, 1);
    Sum total = sum.reduced_to(name, own);
    total.add_guard(lt(0, count.reduced_to(name + "_count", own).value));
    return total;
  }

  void place(const Sum& sum, const TensorRead& access) {
    const TensorRef& tensor = access.producer;
    if (const auto source = behind_padding(access);
        source && sum.axes.size() > batch_.size() + access.indices.size())
      return place(sum, *source);
    Exprs subscripts = point_of(batch_);
    for (const Expr& index : access.indices)
      subscripts.push_back(index->dtype.is_bool() ? cast(kInt32, index) : index);
    add(tensor, placed(tensor->op->name + "_grad", sum, subscripts, shape_for(*tensor)));
  }

  /// If `access` reads a stage that only pads a tensor, the same read of that tensor, so that no
  /// gradient is computed for the border. Otherwise null.
  Ref<const TensorRead> behind_padding(const TensorRead& access) const {
    const auto* stage = access.producer->op.as<ComputeOp>();
    if (!stage || input_ops_.contains(stage) || stage->tag_name == kStopGradient) return nullptr;
    const auto source = padded_read(stage->body[access.producer->value_index], stage->axis);
    if (!source || source->indices.size() != access.indices.size()) return nullptr;
    Exprs indices;
    for (size_t d = 0; d < access.indices.size(); ++d) {
      const Expr shift = simplified(source->indices[d] - stage->axis[d]->var, {});
      // The stage must cover all of its source, or a subscript outside it might be inside that.
      const Expr fits =
          le(shift, 0) & le(source->producer->shape[d], stage->axis[d]->extent + shift);
      if (!is_constant(shift) || !IndexFacts({}).prove(fits) ||
          contains<TensorRead>(access.indices[d]))
        return nullptr;
      indices.push_back(access.indices[d] + shift);
    }
    return read(source->producer, indices).as<TensorRead>();
  }

  Axes batch_;
  const Rules& rules_;
  std::unordered_set<OperationRef> input_ops_;
  std::set<TensorKey> active_;
  std::map<TensorKey, Tensors> parts_;
  std::string stage_name_;
};

/// The extents that a head has before those of its output.
Exprs batch_of(const TensorRef& output, const TensorRef& head) {
  const ptrdiff_t rank = std::ssize(head->shape) - std::ssize(output->shape);
  if (rank < 0 || !std::equal(output->shape.begin(), output->shape.end(),
                              head->shape.begin() + rank, are_equal)) {
    fail(ErrorKind::kValue, "gradient: expected a head whose shape ends in ",
         tuple_text(output->shape), ", that of '", output->op->name, "', got ",
         tuple_text(head->shape));
  }
  return {head->shape.begin(), head->shape.begin() + rank};
}

TensorRef identity_on(const TensorRef& tensor) {
  const Axes rows = axes_over(tensor->shape, "row");
  const Axes columns = axes_over(tensor->shape, "column");
  Expr is_diagonal = bool_constant(true);
  for (size_t d = 0; d < rows.size(); ++d)
    is_diagonal = is_diagonal & eq(rows[d]->var, columns[d]->var);
  return compute("identity", joined({rows, columns}), {cast(tensor->dtype, is_diagonal)})[0];
}

}  // namespace

Rules rules_in_reach(const Tensors& outputs, const Rules& rules) {
  const Scans scans(operations_reachable_from(outputs));
  const OperationRef dead_end = placeholder("", {}, kBool)->op;
  const auto as_differentiated = [&](const OperationRef& op) {
    return op.as<BranchOp>() || op.as<LoopOp>() ? dead_end : as_ruled(op, rules);
  };
  std::vector<const Rule*> found;
  for (const OperationRef& op : operations_reachable_from(outputs, as_differentiated)) {
    const Rule* rule = rule_of(op, rules);
    if (rule && !scans.is_in_a_cell(op) && !has(found, rule)) found.push_back(rule);
  }
  return transformed(found, [](const Rule* rule) { return *rule; });
}

Tensors gradients(const Tensors& outputs, const Tensors& heads, const Tensors& inputs,
                  const Rules& rules) {
  if (outputs.empty()) return Tensors(inputs.size());
  Differentiator differentiator(inputs, batch_of(outputs[0], heads[0]), rules);
  for (size_t i = 0; i < outputs.size(); ++i) differentiator.add(outputs[i], heads.at(i));
  differentiator.run(outputs);
  return differentiator.totals_of(inputs);
}

Tensors gradient(const TensorRef& output, const Tensors& inputs, TensorRef head,
                 const Rules& rules) {
  Tensors involved = inputs;
  involved.push_back(output);
  for (const TensorRef& tensor : involved) {
    if (tensor->dtype.is_float()) continue;
    fail(ErrorKind::kType, "gradient: '", tensor->op->name, "' is ", tensor->dtype,
         ", and only floats have derivatives");
  }
  if (!head) head = identity_on(output);
  Tensors results = gradients({output}, {head}, inputs, rules);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (results[i]) continue;
    Exprs shape = batch_of(output, head);
    shape.insert(shape.end(), inputs[i]->shape.begin(), inputs[i]->shape.end());
    results[i] = zeros(inputs[i]->op->name + "_grad", shape, inputs[i]->dtype);
  }
  return with_recomputation(results, {output, head});
}

}  // namespace tenloom::te::graph

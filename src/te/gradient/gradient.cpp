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

namespace tenloom::te::graph {

using namespace ir;

namespace {

/// Without Lets, and with one node for equal reads.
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

/// The read in `e`, if that only pads it. Null otherwise.
Ref<const TensorRead> padded_read(const Expr& e, const Axes& axes) {
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  const auto* access =
      choice && is_constant(choice->args[2]) ? choice->args[1].as<TensorRead>() : nullptr;
  if (!access ||
      std::ranges::any_of(access->indices, [](const Expr& i) { return contains<TensorRead>(i); }))
    return nullptr;
  Indices known(axes);
  for (size_t d = 0; d < access->indices.size(); ++d)
    known.assume(le(0, access->indices[d]) & lt(access->indices[d], access->producer->shape[d]));
  return known.prove(choice->args[0]) ? access : nullptr;
}

/// Whether it is an element, at most converted or chosen.
bool is_view(const Expr& e) {
  if (const auto* conversion = e.as<Cast>()) return is_view(conversion->value);
  const Call* choice = as_call(e, Intrinsic::kIfThenElse);
  if (!choice) return e.as<TensorRead>() || is_constant(e);
  return !contains<TensorRead>(choice->args[0]) && is_view(choice->args[1]) &&
         is_view(choice->args[2]);
}

/// The total of what a node receives along several ways. Its guards hold on any of them.
Sum merged(const std::vector<Sum>& ways) {
  Sum total = ways[0];
  for (const Sum& way : ways)
    total.guards.erase(std::ranges::mismatch(total.guards, way.guards).in1, total.guards.end());
  Expr is_reached = bool_constant(false);
  for (const Sum& way : ways) {
    const Expr own = in_turn({way.guards.begin() + std::ssize(total.guards), way.guards.end()});
    const Expr part = if_then_else(own, way.value, 0);
    total.value = &way == ways.data() ? part : total.value + part;
    is_reached = is_reached | own;
  }
  total.add_guard(is_reached);
  return total;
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
      wanted_.insert(input->op);
      varying_.insert(key_of(*input));
    }
  }

  void add(const TensorRef& tensor, const TensorRef& part) {
    parts_[key_of(*tensor)].push_back(part);
  }

  void run(const Tensors& outputs) {
    // What a rule gives a gradient to counts as an input of its outputs.
    const auto with_rule = [this](const OperationRef& op) -> OperationRef {
      const Rule* rule = rule_for(op);
      return rule ? make<ExternOp>("", "", rule->inputs, Buffers{}, Buffers{}, sequence({})) : op;
    };
    const std::vector<OperationRef> operations = operations_behind(outputs, with_rule);
    for (const OperationRef& op : operations) {
      if (op->tag_name == kStopGradient || !varies(with_rule(op))) continue;
      for (const TensorRef& result : outputs_of(op)) varying_.insert(key_of(*result));
    }
    for (auto op = operations.rbegin(); op != operations.rend(); ++op) {
      stage_name_ = (*op)->name;
      if ((*op)->tag_name == kStopGradient || !varies(with_rule(*op))) continue;
      const Rule* rule = rule_for(*op);
      const auto shares_it = [&](const OperationRef& other) { return rule_for(other) == rule; };
      if (!rule) {
        pull_operation(*op);
      } else if (std::none_of(op + 1, operations.rend(), shares_it)) {
        follow(*rule);
      }
    }
  }

  /// Null if nothing has reached it.
  TensorRef total_of(const TensorRef& tensor) {
    Tensors& parts = parts_[key_of(*tensor)];
    if (parts.empty() || !tensor->dtype.is_float()) return nullptr;
    if (parts.size() > 1 || parts[0]->dtype != tensor->dtype) {
      const Axes axes = axes_over(shape_for(*tensor), "ax");
      Exprs terms =
          transformed(parts, [&](const TensorRef& part) { return read(part, point_of(axes)); });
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

  bool varies(const NodeRef& code) const {
    bool found = false;
    for_each<SymbolicTensor>(
        code, [&](const SymbolicTensor& t) { found |= varying_.contains(key_of(t)); });
    return found;
  }

  const Rule* rule_for(const OperationRef& op) const {
    if (op->tag_name != kOwnGradient) return nullptr;
    const auto found = std::ranges::find_if(rules_, [&](const Rule& rule) {
      return std::ranges::any_of(rule.outputs, [&](auto& output) { return output->op == op; });
    });
    return found == rules_.end() ? nullptr : &*found;
  }

  /// It runs once, when the last of its outputs to be reached has all of its gradient.
  void follow(const Rule& rule) {
    Tensors heads = totals_of(rule.outputs);
    if (are_all_null(heads)) return;
    if (!batch_.empty()) refuse("its own gradient takes one head, and not a batch of them");
    for (size_t i = 0; i < heads.size(); ++i) {
      const SymbolicTensor& output = *rule.outputs[i];
      if (!heads[i]) heads[i] = zeros(output.op->name + "_grad", output.shape, output.dtype);
    }
    const Tensors shares = with_replaced(rule.gradients, rule.heads, heads);
    for (size_t i = 0; i < shares.size(); ++i) add(rule.inputs[i], shares[i]);
  }

  void pull_operation(const OperationRef& op) {
    const Tensors results = outputs_of(op);
    const Tensors heads = totals_of(results);
    if (are_all_null(heads)) return;
    if (op.as<ScanOp>()) {
      const auto is_wanted = [this](const TensorRef& tensor) { return varies(tensor); };
      for (const Part& part : scan_gradients(op, heads, extents_of(batch_), is_wanted))
        add(part.tensor, part.gradient);
      return;
    }
    if (const auto* change = op.as<UpdateOp>()) return pull_update(*change, heads[0]);
    for (size_t i = 0; i < results.size(); ++i) {
      if (heads[i]) pull_stage(results[i], heads[i]);
    }
  }

  /// Each point gets the head of the element that it wrote, unless a later one replaced that.
  void pull_update(const UpdateOp& op, const TensorRef& head) {
    if (op.combiner && simple_operator(*op.combiner) != BinaryOp::kAdd)
      refuse("an update has a derivative only if it replaces or adds");
    Sum sum{joined({batch_, op.axis}), {}, read(head, joined({point_of(batch_), op.indices}))};
    sum.add_guard(op.condition);
    TensorRef kept = head;
    if (!op.combiner) {
      Expr turn = constant(kInt64, 0);
      for (const AxisRef& axis : op.axis)
        turn = turn * cast(kInt64, axis->extent) + cast(kInt64, axis->var);
      const Axes own = axes_over(op.base->shape);
      const TensorRef writers =
          update(op.name + "_writers", compute("unwritten", own, {constant(kInt64, -1)})[0],
                 op.axis, op.indices, turn, op.condition, nullptr);
      sum.add_guard(le(read(writers, op.indices), turn));
      const Axes axes = joined({batch_, own});
      kept = compute(
          op.name + "_kept_grad", axes,
          {if_then_else(lt(read(writers, point_of(own)), 0), read(head, point_of(axes)), 0)})[0];
    }
    if (varies(op.base)) add(op.base, kept);
    const Expr value = canonical(op.value);
    pull(sum, value, value);
  }

  void pull_stage(const TensorRef& result, const TensorRef& head) {
    if (result->op->tag_name == kOwnGradient)
      refuse("its own gradient serves only under jit, and not on the state of a scan");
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
    for (const auto& [terms, source] : flows_of(*stage, *reduction, sum, value))
      pull(terms, source, source);
  }

  /// Passes each term of `sum` back through `root`, whose value `result` also gives.
  void pull(const Sum& sum, const Expr& root, const Expr& result) {
    const std::vector<const Node*> order = nodes_in(root);
    std::unordered_set<const Node*> active;
    for (const Node* node : order) {
      if (SymbolicTensor::includes(*node) && varies(node)) active.insert(node);
      if (node->size == 1) continue;
      for_each_child(*node, [&](const Node& child) {
        if (active.contains(&child)) active.insert(node);
      });
    }
    std::unordered_map<const Node*, std::vector<Sum>> ways{{root.get(), {sum}}};
    for (auto node = order.rbegin(); node != order.rend(); ++node) {
      if (!ways.contains(*node) || !active.contains(*node)) continue;
      const Expr e = static_cast<const ExprNode*>(*node);
      Sum terms = merged(ways.extract(*node).mapped());
      if (arrives(terms, e)) continue;
      if (is_worth_storing(terms, e))
        terms.value =
            read(terms.to_stage(stage_name_ + "_terms", terms.axes), point_of(terms.axes));
      for (const Share& share : shares_of(e, e == root ? result : e, terms.value)) {
        Sum& way = ways[share.operand.get()].emplace_back(terms);
        way.value = share.gradient;
        if (share.guard) way.add_guard(share.guard);
      }
    }
  }

  /// Whether the terms are dear, and several reductions behind `e` would each work them out.
  bool is_worth_storing(const Sum& terms, const Expr& e) const {
    constexpr int64_t kDear = 24;  // Cycles: any math function.
    if (!terms.guards.empty() || !terms.is_rectangular() || operation_cycles(terms.value) < kDear)
      return false;
    std::unordered_set<const TensorRead*> summed;
    for_each<TensorRead>(e, [&](const TensorRead& access) {
      const Axes own = terms.axes_in(joined({point_of(batch_), access.indices}));
      if (varies(&access) && own.size() < terms.axes.size()) summed.insert(&access);
    });
    return summed.size() > 1;
  }

  /// Children first, as far as the tensors.
  static std::vector<const Node*> nodes_in(const Expr& root) {
    std::vector<const Node*> order;
    rewrite_node(root, [&](const NodeRef& node) {
      order.push_back(node.get());
      return node;
    });
    return order;
  }

  /// Deals with `e` as a whole, if it can be, and says whether it has.
  bool arrives(const Sum& sum, const Expr& e) {
    const Call* function = e.as<Call>();
    if (function && !is_operator(function->op))
      refuse(info(function->op).name,
             " has no derivative: pass its argument through te.stop_gradient");
    const Ref<const TensorRead> access =
        e.as<TensorRead>() ? e.as<TensorRead>() : padded_read(e, sum.axes);
    if (access) {
      if (varying_.contains(key_of(*access->producer))) place(sum, *access);
      return true;
    }
    if (is_view(e) || !sum.is_rectangular()) return false;
    const auto operand = summed_for(sum, e);
    if (operand) pull(*operand, e, e);
    return operand.has_value();
  }

  /// The terms summed over what `e` does not use, if there is any, before the way on through it.
  std::optional<Sum> summed_for(const Sum& sum, const Expr& e) const {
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
    // An equation leaves far fewer terms than a stage over its axes would have.
    const auto is_equation = [](const Expr& guard) {
      return as_binary(guard, BinaryOp::kEq) &&
             as_binary(guard, BinaryOp::kEq)->a->dtype.is_integer();
    };
    if (std::ranges::any_of(sum.guards, is_equation)) return std::nullopt;
    if (drops_any(guarded)) return sum.reduced_to(name, guarded);
    if (!drops_any(own) || contains<TensorRead>(in_turn(sum.guards))) return std::nullopt;
    // It may be evaluated only where some term reaches it.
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

  /// What `access` reads through a stage that only pads, whose border then needs no gradient.
  Ref<const TensorRead> behind_padding(const TensorRead& access) const {
    const auto* stage = access.producer->op.as<ComputeOp>();
    if (!stage || wanted_.contains(stage) || stage->tag_name == kStopGradient) return nullptr;
    const auto source = padded_read(stage->body[access.producer->value_index], stage->axis);
    if (!source || source->indices.size() != access.indices.size()) return nullptr;
    Exprs indices;
    for (size_t d = 0; d < access.indices.size(); ++d) {
      const Expr shift = simplified(source->indices[d] - stage->axis[d]->var, {});
      // Otherwise a subscript outside the stage might be inside its source.
      const Expr fits =
          le(shift, 0) & le(source->producer->shape[d], stage->axis[d]->extent + shift);
      if (!is_constant(shift) || !Indices({}).prove(fits) ||
          contains<TensorRead>(access.indices[d]))
        return nullptr;
      indices.push_back(access.indices[d] + shift);
    }
    return read(source->producer, indices).as<TensorRead>();
  }

  Axes batch_;
  const Rules& rules_;
  std::unordered_set<OperationRef> wanted_;
  std::set<TensorKey> varying_;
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
  Axes axes = axes_over(tensor->shape, "row");
  Expr is_diagonal = bool_constant(true);
  for (const AxisRef& column : axes_over(tensor->shape, "column")) {
    is_diagonal = is_diagonal & eq(axes[axes.size() - tensor->shape.size()]->var, column->var);
    axes.push_back(column);
  }
  return compute("identity", axes, {cast(tensor->dtype, is_diagonal)})[0];
}

}  // namespace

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

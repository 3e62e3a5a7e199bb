#include "te/create_prim_func.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "ir/build.h"
#include "ir/index.h"
#include "ir/printer.h"
#include "ir/share.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

/// Producers before consumers.
std::vector<OperationRef> operations_behind(const Tensors& outputs) {
  std::vector<OperationRef> order;
  std::unordered_set<OperationRef> entered;
  std::vector<std::pair<OperationRef, bool>> stack;
  const auto push = [&](const Tensors& tensors) {
    for (auto it = tensors.rbegin(); it != tensors.rend(); ++it)
      stack.emplace_back((*it)->op, false);
  };
  push(outputs);
  while (!stack.empty()) {
    const auto [op, inputs_done] = stack.back();
    stack.pop_back();
    if (inputs_done) {
      order.push_back(op);
    } else if (entered.insert(op).second) {
      stack.emplace_back(op, true);
      push(inputs_of(*op));
    }
  }
  return order;
}

class Converter {
 public:
  explicit Converter(const std::vector<NodeRef>& params) : params_(params) {
    for (const NodeRef& param : params) {
      if (const auto* tensor = param.as<SymbolicTensor>()) {
        if (!listed_.emplace(key_of(*tensor), tensor).second) refuse_twice(tensor->op->name);
        tensors_.emplace_back(tensor);
      } else if (!param.as<Var>()) {
        fail(ErrorKind::kType, "create_prim_func: expected tensors and variables, got ",
             param ? to_script(*param) : "None");
      } else if (std::ranges::count(params, param) > 1) {
        refuse_twice(param.as<Var>()->name);
      }
    }
  }

  PrimFuncRef convert(std::string name) {
    const std::vector<OperationRef> operations = operations_behind(tensors_);
    declare_scalars(operations);
    Stmts stages;
    Buffers temporaries;
    for (const OperationRef& op : operations) {
      stage_name_ = op->name;
      const Buffers buffers = declare_buffers(op, temporaries);
      if (const auto* compute = op.as<ComputeOp>()) stages.push_back(stage(*compute, buffers));
      if (const auto* call = op.as<ExternOp>()) stages.push_back(stage(*call, buffers));
    }
    const auto params = transformed(params_, [&](const NodeRef& param) -> NodeRef {
      if (const auto* tensor = param.as<SymbolicTensor>()) return buffers_.at(key_of(*tensor));
      const auto* conversion = values_.at(param).as<Cast>();
      return conversion ? conversion->value : values_.at(param);
    });
    return make<PrimFunc>(std::move(name), params, Requirements{},
                          allocate(temporaries, sequence(stages)));
  }

 private:
  using TensorKey = std::pair<const Operation*, int64_t>;

  static TensorKey key_of(const SymbolicTensor& t) { return {t.op.get(), t.value_index}; }

  [[noreturn]] static void refuse_twice(const std::string& name) {
    fail(ErrorKind::kValue, "create_prim_func: '", name, "' is listed twice");
  }

  /// Sizes become indices, and so do int32 scalars, whose products cannot overflow an index.
  void declare_scalars(const std::vector<OperationRef>& operations) {
    std::unordered_set<NodeRef> in_ranges;
    std::unordered_set<NodeRef> whole_extents;
    Vars sizes;
    for (const TensorRef& tensor : tensors_) {
      for (const Expr& extent : tensor->shape) {
        whole_extents.insert(extent);
        for_each<Var>(extent, [&](const Var& size) { sizes.emplace_back(&size); });
      }
    }
    for (const OperationRef& op : operations) {
      for_each<Axis>(op, [&](const Axis& axis) {
        for_each<Var>(&axis, [&](const Var& bound) { in_ranges.insert(&bound); });
      });
    }
    const auto declare = [&](const VarRef& var, bool is_index, bool is_size) {
      if (values_.contains(var)) return;
      values_[var] = is_index ? as_data(make<Var>(kIndex, var->name, var->dtype, is_size)) : var;
    };
    for (const VarRef& size : sizes) {
      if (!size->dtype.is_signed() || size->dtype.bits < 32) {
        fail(ErrorKind::kType, "the size '", size->name, "' must be int32 or int64, not ",
             size->dtype);
      }
      declare(size, true, whole_extents.contains(size) || !has(params_, size));
    }
    for (const NodeRef& param : params_) {
      const auto* scalar = param.as<Var>();
      if (!scalar) continue;
      declare(scalar,
              scalar->dtype == kInt32 || (scalar->dtype == kInt64 && in_ranges.contains(param)),
              false);
    }
  }

  Buffers declare_buffers(const OperationRef& op, Buffers& temporaries) {
    const Tensors outputs = outputs_of(op);
    return transformed(outputs, [&](const TensorRef& tensor) {
      const std::string name =
          outputs.size() == 1 ? op->name : concat(op->name, "_v", tensor->value_index);
      const Exprs shape =
          transformed(tensor->shape, [&](const Expr& e) { return as_index(expr(e)); });
      const BufferRef buffer = make<Buffer>(name, tensor->dtype, shape, "global");
      if (!listed_.contains(key_of(*tensor))) {
        if (op.as<PlaceholderOp>()) {
          fail(ErrorKind::kValue, "create_prim_func: the placeholder '", name,
               "' is read, but is not among the parameters");
        }
        temporaries.push_back(buffer);
      }
      return buffers_[key_of(*tensor)] = buffer;
    });
  }

  Stmt stage(const ComputeOp& op, const Buffers& buffers) {
    const auto* reduction = op.body[0].as<Reduce>();
    Axes declared = op.axis;
    if (reduction) declared.insert(declared.end(), reduction->axis.begin(), reduction->axis.end());

    Axes axes;
    Vars loops;
    Substitution to_loops;
    for (const AxisRef& axis : declared) {
      const DType dtype = axis->var->dtype;
      const VarRef point = make<Var>(kIndex, "v_" + axis->var->name, dtype, false);
      const Expr extent = as_index(expr(axis->extent));
      values_[axis->var] = cast(dtype, as_index(expr(axis->min)) + point);
      axes.push_back(make<Axis>(point, index_constant(0), extent, axis->role));
      loops.push_back(make<Var>(kIndex, axis->var->name, dtype, false));
      to_loops[point] = loops.back();
    }
    Exprs indices;
    for (size_t d = 0; d < op.axis.size(); ++d) indices.emplace_back(axes[d]->var);

    const auto assign = [&](const Exprs& values) {
      Stmts stores;
      for (size_t i = 0; i < values.size(); ++i) {
        stores.push_back(store(buffers[i], indices, expr(values[i])));
      }
      return sequence(stores);
    };
    Stmt init;
    if (reduction)
      init = assign(reduction->init.empty() ? reduction->combiner->identity : reduction->init);
    const Stmt body = reduction ? step(*reduction, buffers, indices) : assign(op.body);
    for (const AxisRef& axis : declared) values_.erase(axis->var);

    Stmt nest = make<Block>(unique_name(op.name), axes, Exprs(loops.begin(), loops.end()),
                            bool_constant(true), init, body);
    for (size_t d = axes.size(); d-- > 0;) {
      nest = make<For>(loops[d], substitute(axes[d]->extent, to_loops), LoopKind::kSerial, nest);
    }
    return nest;
  }

  Stmt stage(const ExternOp& op, const Buffers& outputs) {
    Substitution buffers;
    for (size_t i = 0; i < op.inputs.size(); ++i)
      buffers[op.input_buffers[i]] = buffers_.at(key_of(*op.inputs[i]));
    for (size_t i = 0; i < outputs.size(); ++i) buffers[op.output_buffers[i]] = outputs[i];
    const Stmt body = rewrite<ExprNode>(substitute(op.body, buffers),
                                        [this](const ExprNode& e) { return converted(&e); });
    return make<Block>(unique_name(op.name), Axes{}, Exprs{}, bool_constant(true), nullptr, body);
  }

  Stmt step(const Reduce& reduction, const Buffers& buffers, const Exprs& indices) {
    const Reducer& combiner = *reduction.combiner;
    for (const NodeRef& operand : definitions(combiner))
      values_[operand] = downcast<ExprNode>(operand);
    const auto convert = [this](const Expr& e) { return expr(e); };
    const ReducerRef converted =
        make<Reducer>(combiner.lhs, combiner.rhs, transformed(combiner.result, convert),
                      transformed(combiner.identity, convert));
    const Exprs values = transformed(reduction.source, convert);
    const Expr condition = as_guard(expr(reduction.condition));
    if (const auto op = simple_operator(combiner)) {
      const Expr value = if_then_else(condition, values[0], identity_of(*op, values[0]->dtype));
      return make<Combine>(buffers, indices, converted, Exprs{value});
    }
    return if_then(condition, make<Combine>(buffers, indices, converted, values));
  }

  Expr expr(const Expr& e) {
    return name_shared(
        rewrite<ExprNode>(e, [this](const ExprNode& node) { return converted(&node); }));
  }

  Expr converted(const Expr& e) const {
    if (const auto* var = e.as<Var>()) {
      const auto found = values_.find(e);
      if (found != values_.end()) return found->second;
      fail(ErrorKind::kValue, "create_prim_func: '", stage_name_, "' uses the variable '",
           var->name,
           "', which is not one of its axes, a size of a parameter or a parameter itself");
    }
    if (const auto* access = e.as<TensorRead>()) {
      return load(buffers_.at(key_of(*access->producer)), transformed(access->indices, as_index));
    }
    if (e.as<Cast>() && e->dtype == kIndex) return as_index(e.as<Cast>()->value);
    const Call* choice = as_call(e, Intrinsic::kIfThenElse);
    if (!choice) choice = as_call(e, Intrinsic::kSelect);
    if (choice && (contains<Load>(choice->args[1]) || contains<Load>(choice->args[2]))) {
      // Select is allowed to be lazy too, and programs guard subscripts with it.
      return if_then_else(as_guard(choice->args[0]), choice->args[1], choice->args[2]);
    }
    return nullptr;
  }

  std::string unique_name(const std::string& name) {
    std::string candidate = name;
    while (!block_names_.insert(candidate).second) candidate = concat(name, '_', ++repeats_[name]);
    return candidate;
  }

  const std::vector<NodeRef>& params_;
  Tensors tensors_;
  std::map<TensorKey, TensorRef> listed_;
  std::map<TensorKey, BufferRef> buffers_;
  std::unordered_map<NodeRef, Expr> values_;
  std::unordered_set<std::string> block_names_;
  std::unordered_map<std::string, int> repeats_;
  std::string stage_name_;
};

}  // namespace

PrimFuncRef create_prim_func(const std::vector<NodeRef>& params, std::string name) {
  PrimFuncRef func = Converter(params).convert(std::move(name));
  verify(func);
  return func;
}

}  // namespace tenloom::te::graph

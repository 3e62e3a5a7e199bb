// Gives each tensor a buffer and each operation a statement, in the region where it runs.
#include "te/create_prim_func.h"

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/function.h"
#include "ir/index.h"
#include "ir/printer.h"
#include "ir/share.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "runtime/text.h"
#include "te/control.h"
#include "te/regions.h"
#include "te/scans.h"
#include "te/statements.h"
#include "te/tensor.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

class Converter {
 public:
  explicit Converter(const std::vector<NodeRef>& params) : params_(params) {
    for (const NodeRef& param : params) {
      if (const auto* tensor = param.as<SymbolicTensor>()) {
        if (!parameter_tensors_.emplace(key_of(*tensor), tensor).second)
          refuse_twice(tensor->op->name);
        if (has_shape_from_data(tensor)) {
          fail(ErrorKind::kValue, "create_prim_func: the shape of '", tensor->op->name,
               "' depends on data, so no caller could allocate it: return it from tenloom.jit");
        }
        tensors_.emplace_back(tensor);
      } else if (!param.as<Var>()) {
        fail(ErrorKind::kType, "create_prim_func: expected tensors and variables, got ",
             param ? to_script(*param) : "None");
      } else if (std::ranges::count(params, param) > 1) {
        refuse_twice(param.as<Var>()->name);
      }
    }
  }

  Conversion convert(std::string name, const Tensors& checks) {
    const Tensors roots = joined({checks, tensors_});
    const std::vector<OperationRef> operations = operations_reachable_from(roots);
    declare_scalars(operations);
    scans_.emplace(operations);
    regions_ = regions_of(operations, roots);
    const Stmt body = region({}, {}, {});
    const auto params = transformed(params_, [&](const NodeRef& param) -> NodeRef {
      if (const auto* tensor = param.as<SymbolicTensor>()) return buffers_.at(key_of(*tensor));
      const auto* conversion = values_.at(param).as<Cast>();
      return conversion ? conversion->value : values_.at(param);
    });
    result_.func = make<PrimFunc>(std::move(name), params, Requirements{}, body);
    verify(result_.func);
    return std::move(result_);
  }

 private:
  [[noreturn]] static void refuse_twice(const std::string& name) {
    fail(ErrorKind::kValue, "create_prim_func: '", name, "' is listed twice");
  }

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
    const auto declare = [&](const VarRef& var, bool is_size) {
      if (values_.contains(var)) return;
      const VarRef index = index_for(*var, is_size, in_ranges.contains(var));
      result_.scalars[var] = values_[var] = index ? as_data(index) : var;
    };
    for (const VarRef& size : sizes) {
      in_ranges.insert(size);
      declare(size, whole_extents.contains(size) || !has(params_, size));
    }
    for (const NodeRef& param : params_) {
      if (param.as<Var>()) declare(param.as<Var>(), false);
    }
    for (const OperationRef& op : operations) {
      for_each<Var>(op, [&](const Var& var) { declare_from_data(var); });
      for (const TensorRef& result : op.as<ExternOp>() ? outputs_of(op) : Tensors{}) {
        for (const Expr& extent : result->shape)
          for_each<Var>(extent, [&](const Var& var) { declare_from_data(var); });
      }
    }
  }

  void declare_from_data(const Var& var) {
    if (!var.source || values_.contains(&var)) return;
    const VarRef index = index_for(var, var.is_size, true);
    values_[&var] = as_data(index);
    variable_of_[var.source.as<SymbolicTensor>()->op] = index;
  }

  /// The statements of a region's operations, followed by a copy of each of `results` into its
  /// buffer among `targets`.
  Stmt region(const ControlRegion& region, const Tensors& results, const Buffers& targets) {
    Buffers outer = std::exchange(temporaries_, {});
    std::vector<OperationRef>& operations = regions_[region];
    // Binding a variable ends a run of stages that could be fused. So the variables that depend on
    // no stage are bound first.
    std::unordered_set<OperationRef> later;
    const auto is_later = [&](const TensorRef& input) { return later.contains(input->op); };
    for (const OperationRef& op : operations) {
      if ((!op.as<PlaceholderOp>() && !variable_of_.contains(op)) ||
          std::ranges::any_of(inputs_of(*op), is_later))
        later.insert(op);
    }
    std::ranges::stable_partition(operations, [&](auto& op) { return !later.contains(op); });
    for (const OperationRef& op : operations) {
      if (op.as<ScanOp>()) declare_scan(*op.as<ScanOp>());
    }
    std::vector<StmtOrBinding> sequels;
    for (const OperationRef& op : operations) {
      const auto size = variable_of_.find(op);
      if (size == variable_of_.end()) {
        sequels.emplace_back(statement(op));
        continue;
      }
      const Binding binding{size->second, extent_of(op.as<ComputeOp>()->body[0])};
      const std::string complaint = op->tag_name == kRequirementTag ? op->name : "";
      std::ranges::move(checked_binding(binding, complaint), std::back_inserter(sequels));
    }
    sequels.emplace_back(copies(results, targets));
    return in_scopes(sequels, std::exchange(temporaries_, std::move(outer)));
  }

  /// The statement for `op`. Null for a placeholder, and for a stage that its scan emits.
  Stmt statement(const OperationRef& op) {
    const Buffers& buffers = declare_buffers(op);
    if (scans_->is_in_a_cell(op)) return nullptr;
    if (const auto* compute = op.as<ComputeOp>()) return stage(*compute);
    if (const auto* call = op.as<ExternOp>()) return stage(*call, buffers);
    if (const auto* steps = op.as<ScanOp>()) return stage(*steps, scans_->cell_of(op));
    if (const auto* change = op.as<UpdateOp>()) return stage(*change, buffers[0]);
    if (const auto* steps = op.as<LoopOp>()) return stage(*steps, buffers);
    const auto* choice = op.as<BranchOp>();
    return choice ? stage(*choice, buffers) : nullptr;
  }

  /// Follows `result` back through updates, branches and loops to a tensor that already has a
  /// buffer. Null if it is no modified version of one.
  TensorRef origin_of(TensorRef result) const {
    while (result && !buffers_.contains(key_of(*result))) {
      const OperationRef op = result->op;
      const int64_t position = result->value_index;
      if (const auto* change = op.as<UpdateOp>()) {
        result = change->base;
      } else if (const auto* choice = op.as<BranchOp>()) {
        result = choice->then_values[position];
      } else if (const auto* steps = op.as<LoopOp>()) {
        result = steps->init[position];
      } else {
        return nullptr;
      }
    }
    return result;
  }

  /// Where both sides only modify the same tensor, the result starts as a copy of that tensor and
  /// stands for it inside the branch. The sides then update it in place, and a later pass can often
  /// remove the first copy too.
  Stmt stage(const BranchOp& op, const Buffers& results) {
    const Expr condition = as_guard(expr(op.condition));
    const Tensors values = joined({op.then_values, op.else_values});
    const Tensors origins =
        transformed(values, [this](const TensorRef& x) { return origin_of(x); });
    Stmts steps;
    std::map<TensorKey, BufferRef> shadowed;
    for (size_t i = 0; i < results.size(); ++i) {
      const auto is_origin = [&](const TensorRef& x) {
        return x && is_same_tensor(*x, *origins[i]);
      };
      if (!origins[i] || !is_origin(origins[results.size() + i]) ||
          std::ranges::count_if(origins, is_origin) > 2)
        continue;
      steps.push_back(copies({origins[i]}, {results[i]}));
      shadowed[key_of(*origins[i])] = std::exchange(buffers_[key_of(*origins[i])], results[i]);
    }
    const Stmt then_case = region({&op}, op.then_values, results);
    steps.push_back(if_then(condition, then_case, region({&op, true}, op.else_values, results)));
    for (const auto& [key, buffer] : shadowed) buffers_[key] = buffer;
    return sequence(steps);
  }

  Stmt copies(const Tensors& sources, const Buffers& targets) {
    Stmts stages;
    for (size_t i = 0; i < sources.size(); ++i) {
      const BufferRef& source = buffers_.at(key_of(*sources[i]));
      if (source != targets[i])
        stages.push_back(copy_stage(unique_name(targets[i]->name + "_copy"), source, targets[i]));
    }
    return sequence(stages);
  }

  Loop loop_over(const Axis& axis, bool is_size) {
    const VarRef index = make<Var>(kIndex, axis.var->name, axis.var->dtype, is_size);
    values_[axis.var] = as_data(index);
    return {index, as_index(expr(axis.extent))};
  }

  Stmt stage(const UpdateOp& op, const BufferRef& result) {
    const Loops loops =
        transformed(op.axis, [&](const AxisRef& a) { return loop_over(*a, false); });
    const Exprs indices = transformed(op.indices, [&](const Expr& i) { return as_index(expr(i)); });
    Expr value = expr(op.value);
    if (op.combiner) value = apply_reducer(*op.combiner, {load(result, indices)}, {value})[0];
    const Stmt write = if_then(as_guard(expr(op.condition)), store(result, indices, value));
    for (const AxisRef& axis : op.axis) values_.erase(axis->var);
    const Stmt start = copies({op.base}, {result});
    return sequence({start, stage_over(block_name(op), loops, write)});
  }

  Stmt stage(const LoopOp& op, const Buffers& states) {
    for (size_t i = 0; i < states.size(); ++i) buffers_[key_of(*op.state[i])] = states[i];
    const Loop counter = loop_over(*op.counter, true);
    const Stmt start = copies(op.init, states);
    const Stmt body = region({&op}, op.update, states);
    return sequence(
        {start, op.stops_early ? loop_while(states[0], counter, body) : wrap({counter}, body)});
  }

  const Buffers& declare_buffers(const OperationRef& op) {
    stage_name_ = op->name;
    const Tensors outputs = outputs_of(op);
    Buffers buffers;
    for (const TensorRef& tensor : outputs) {
      if (!buffers_.contains(key_of(*tensor))) {
        declare_buffer(
            *tensor, outputs.size() == 1 ? op->name : concat(op->name, "_v", tensor->value_index));
      }
      buffers.push_back(buffers_.at(key_of(*tensor)));
    }
    return result_.buffers[op] = std::move(buffers);
  }

  void declare_buffer(const SymbolicTensor& tensor, const std::string& name) {
    const Exprs shape = transformed(tensor.shape, [&](const Expr& e) { return extent_of(e); });
    const BufferRef buffer = make<Buffer>(name, tensor.dtype, shape, "global");
    if (!parameter_tensors_.contains(key_of(tensor))) {
      if (tensor.op.as<PlaceholderOp>()) {
        fail(ErrorKind::kValue, "create_prim_func: the placeholder '", name,
             "' is read, but is not among the parameters");
      }
      temporaries_.push_back(buffer);
    }
    buffers_[key_of(tensor)] = buffer;
  }

  /// The states, inits and updates of a scan are all rows of its outputs.
  void declare_scan(const ScanOp& op) {
    const Buffers outputs = declare_buffers(&op);
    for (size_t i = 0; i < outputs.size(); ++i) {
      for (const TensorRef& part : {op.state[i], op.init[i], op.update[i]}) {
        if (parameter_tensors_.contains(key_of(*part)) ||
            !buffers_.emplace(key_of(*part), outputs[i]).second) {
          fail(ErrorKind::kValue, "'", part->op->name, "' is a part of the scan '", op.name,
               "', and cannot also be a parameter or a part of another: use the scan's result");
        }
      }
    }
  }

  /// A loop over time around the stages of the cell. They are built from the last to the first, so
  /// that each computes only the rows that the later ones read.
  Stmt stage(const ScanOp& op, const std::vector<OperationRef>& cell) {
    const Axis& axis = *op.scan_axis;
    const Loop time{make<Var>(kIndex, axis.var->name, axis.var->dtype, false),
                    arith::simplify(as_index(expr(axis.extent)))};
    const Expr now = as_index(expr(axis.min)) + time.var;
    const Buffers& outputs = result_.buffers[&op];
    arith::Facts facts;
    facts.assume_ranges({time});
    Stmt body = sequence({});
    Buffers cell_temporaries;
    for (auto part = cell.rbegin(); part != cell.rend(); ++part) {
      const Buffers& buffers = result_.buffers[*part];
      const auto is_output = [&](const BufferRef& buffer) { return has(outputs, buffer); };
      std::ranges::remove_copy_if(buffers, std::back_inserter(cell_temporaries), is_output);
      const Rows rows = std::ranges::any_of(buffers, is_output) ? Rows{now, index_constant(1)}
                                                                : rows_read(body, buffers, facts);
      body = sequence({stage(*part->as<ComputeOp>(), &rows), body});
    }
    check_reads_only_the_past(op.name, body, outputs, now, facts);
    std::erase_if(temporaries_,
                  [&](const BufferRef& buffer) { return has(cell_temporaries, buffer); });
    result_.time_loops[&op] = time.var;
    return wrap({time}, allocate(cell_temporaries, body));
  }

  /// The loop nest of a compute. Given `rows`, it covers only that range of the first axis.
  Stmt stage(const ComputeOp& op, const Rows* rows = nullptr) {
    stage_name_ = op.name;
    const Buffers& buffers = result_.buffers[&op];
    const auto* reduction = op.body[0].as<Reduce>();
    Axes declared = op.axis;
    if (reduction) declared.insert(declared.end(), reduction->axis.begin(), reduction->axis.end());

    Axes axes;
    Vars loops;
    Substitution to_loops;
    for (const AxisRef& axis : declared) {
      const DType dtype = axis->var->dtype;
      const VarRef point = make<Var>(kIndex, "v_" + axis->var->name, dtype, false);
      const Expr extent = extent_of(axis->extent);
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

    Loops nest;
    for (size_t d = 0; d < axes.size(); ++d) nest.push_back({loops[d], axes[d]->extent});
    Exprs bindings(loops.begin(), loops.end());
    if (rows) {
      Loop& row = nest.front();
      row.extent = rows->count;
      bindings.front() = rows->first + row.var;
      to_loops[axes.front()->var] = bindings.front();
    }
    for (Loop& loop : nest) loop.extent = substitute(loop.extent, to_loops);
    const Expr is_row = rows && rows->may_overrun
                            ? le(0, bindings[0]) & lt(bindings[0], axes[0]->extent)
                            : bool_constant(true);
    return wrap(nest,
                make<Block>(block_name(op), axes, bindings, is_row, init, body, op.attributes));
  }

  Stmt stage(const ExternOp& op, const Buffers& outputs) {
    Substitution buffers;
    for (size_t i = 0; i < op.inputs.size(); ++i)
      buffers[op.input_buffers[i]] = buffers_.at(key_of(*op.inputs[i]));
    for (size_t i = 0; i < outputs.size(); ++i) buffers[op.output_buffers[i]] = outputs[i];
    for (const NodeRef& item : free_items(op.body)) {
      if (item.as<Var>()) buffers[item] = converted(downcast<Var>(item));
    }
    const Stmt body = downcast<StmtNode>(with_exact_values(op.body, buffers));
    return make<Block>(block_name(op), Axes{}, Exprs{}, bool_constant(true), nullptr, body);
  }

  Stmt step(const Reduce& reduction, const Buffers& buffers, const Exprs& indices) {
    const Reducer& combiner = *reduction.combiner;
    for (const NodeRef& operand : definitions(combiner))
      values_[operand] = downcast<ExprNode>(operand);
    const auto convert = [this](const Expr& e) { return expr(e); };
    const ReducerRef converted = make<Reducer>(
        combiner.lhs, combiner.rhs, transformed(combiner.result, convert),
        transformed(combiner.identity, convert), transformed(combiner.merge, convert));
    const Exprs values = transformed(reduction.source, convert);
    const Expr condition = as_guard(expr(reduction.condition));
    if (const auto op = simple_operator(combiner)) {
      const Expr value = if_then_else(condition, values[0], identity_of(*op, values[0]->dtype));
      return make<Combine>(buffers, indices, converted, Exprs{value});
    }
    return if_then(condition, make<Combine>(buffers, indices, converted, values));
  }

  Expr expr(const Expr& e) { return name_shared(without_lets(e)); }

  /// Converts an extent. Its common subexpressions are not bound to variables, since any variable
  /// in a shape is taken for a size.
  Expr extent_of(const Expr& e) {
    constexpr uint32_t kMaxSize = 4000;
    if (e->size > kMaxSize) {
      fail(ErrorKind::kValue, "an extent of '", stage_name_, "' has more than ", kMaxSize,
           " terms and operators, written out: simplify it");
    }
    return as_index(without_lets(e));
  }

  Expr without_lets(const Expr& e) {
    for_each<Let>(e, [this](const Let& local) { values_[local.var] = local.var; });
    return rewrite<ExprNode>(e, [this](const ExprNode& node) { return converted(&node); });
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
    return exact_again(e);
  }

  std::string unique_name(const std::string& name) {
    std::string candidate = name;
    while (!block_names_.insert(candidate).second) candidate = concat(name, '_', ++repeats_[name]);
    return candidate;
  }

  std::string block_name(const Operation& op) { return result_.blocks[&op] = unique_name(op.name); }

  const std::vector<NodeRef>& params_;
  Tensors tensors_;
  std::map<TensorKey, TensorRef> parameter_tensors_;
  std::map<TensorKey, BufferRef> buffers_;
  std::unordered_map<NodeRef, Expr> values_;
  std::unordered_map<OperationRef, VarRef> variable_of_;  // By the stage that computes each.
  std::optional<Scans> scans_;
  std::map<ControlRegion, std::vector<OperationRef>> regions_;
  std::unordered_set<std::string> block_names_{"root"};
  std::unordered_map<std::string, int> repeats_;
  std::string stage_name_;
  Buffers temporaries_;  // The temporaries of the current region.
  Conversion result_;
};

}  // namespace

Conversion convert(const std::vector<NodeRef>& params, std::string name, const Tensors& checks) {
  return Converter(params).convert(std::move(name), checks);
}

PrimFuncRef create_prim_func(const std::vector<NodeRef>& params, std::string name) {
  return convert(params, std::move(name)).func;
}

}  // namespace tenloom::te::graph

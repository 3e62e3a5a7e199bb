// Builds the operations and expressions of a tensor graph, and checks the user's arguments.
#include "te/tensor.h"

#include "ir/build.h"
#include "ir/index.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "runtime/layout.h"
#include "runtime/text.h"
#include "te/exact.h"
#include "te/nested_reductions.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

void check_dtype(const std::string& name, DType dtype) {
  if (!is_data_type(dtype)) {
    fail(ErrorKind::kType, "'", name, "': expected a bool, integer or float dtype, got ", dtype);
  }
}

void check_integer(const std::string& name, std::string_view role, const Expr& e) {
  if (!e->dtype.is_integer() || e->dtype.is_vector()) {
    fail(ErrorKind::kType, "'", name, "': expected an integer ", role, ", got ", e, " of dtype ",
         e->dtype);
  }
}

void check_shape(const std::string& name, const Exprs& shape, DType dtype) {
  check_dtype(name, dtype.element());
  for (const Expr& extent : shape) {
    check_integer(name, "extent", extent);
    if (as_int(extent).value_or(0) < 0) {
      fail(ErrorKind::kValue, "'", name, "': shape ", tuple_text(shape), " has a negative extent");
    }
    if (contains<TensorRead>(extent)) {
      fail(ErrorKind::kValue, "'", name, "': the extent ", extent,
           " reads a tensor: make it a size with te.size_from");
    }
  }
  byte_size(transformed(shape, [](const Expr& e) { return as_int(e).value_or(1); }), dtype);
}

AxisRef make_axis(std::string name, const Expr& begin, const Expr& end, AxisKind role) {
  check_integer(name, "bound", begin);
  check_integer(name, "bound", end);
  const bool is_wide = begin->dtype.bits == 64 || end->dtype.bits == 64;
  const DType dtype = is_wide ? kInt64 : kInt32;
  const Expr extent = is_int(begin, 0) ? end : cast(dtype, end) - cast(dtype, begin);
  return make<Axis>(make_var(std::move(name), dtype), cast(dtype, begin), extent, role);
}

}  // namespace

VarRef var(std::string name, DType dtype) {
  check_dtype(name, dtype);
  return make_var(std::move(name), dtype);
}

AxisRef spatial_axis(std::string name, const Expr& extent) {
  return make_axis(std::move(name), constant(kInt32, 0), extent, AxisKind::kSpatial);
}

Axes axes_over(const Exprs& shape, const std::string& prefix) {
  Axes axes;
  for (const Expr& extent : shape)
    axes.push_back(spatial_axis(concat(prefix, axes.size()), extent));
  return axes;
}

AxisRef reduce_axis(std::string name, const Expr& begin, const Expr& end) {
  return make_axis(std::move(name), begin, end, AxisKind::kReduce);
}

TensorRef placeholder(std::string name, Exprs shape, DType dtype) {
  check_shape(name, shape, dtype);
  return outputs_of(make<PlaceholderOp>(std::move(name), std::move(shape), dtype))[0];
}

Tensors compute(std::string name, Axes axes, Exprs body, std::string tag, Attributes attributes) {
  if (body.empty()) fail(ErrorKind::kValue, "'", name, "': expected at least one result, got ()");
  for (const Expr& value : body) check_shape(name, extents_of(axes), value->dtype);
  body = extract_nested_reductions(name, axes, std::move(body));
  return outputs_of(make<ComputeOp>(std::move(name), std::move(tag), std::move(axes), body,
                                    std::move(attributes)));
}

BufferRef buffer_like(std::string name, const Exprs& shape, DType dtype) {
  check_shape(name, shape, dtype);
  return make<Buffer>(std::move(name), dtype,
                      transformed(shape, [](const Expr& e) { return cast(kIndex, e); }), "global");
}

Exprs declared_shape(const Buffer& buffer) {
  return transformed(buffer.shape, [](const Expr& extent) {
    if (const auto* conversion = extent.as<Cast>()) return conversion->value;
    return is_constant(extent) ? cast(as_int(extent) <= INT32_MAX ? kInt32 : kInt64, extent)
                               : extent;
  });
}

Tensors extern_stage(std::string name, Tensors inputs, Buffers input_buffers,
                     Buffers output_buffers, const NodeRef& body, std::string tag) {
  if (!body.as<ExprNode>() && !body.as<StmtNode>()) {
    fail(ErrorKind::kType, "'", name, "': expected a call or a statement, got ", body);
  }
  if (contains<TensorRead>(body)) {
    fail(ErrorKind::kValue, "'", name,
         "': an extern stage reads its inputs through the buffers that it is given");
  }
  Stmt code = as_statement(body);
  code = rewrite<Address>(code, [&](const Address& address) {
    return with(address, [&](Address& a) { a.writes &= !has(input_buffers, a.buffer); });
  });
  const OperationRef op = make<ExternOp>(std::move(name), std::move(tag), std::move(inputs),
                                         std::move(input_buffers), std::move(output_buffers), code);
  verify_node(*op);
  return outputs_of(op);
}

Stmt as_statement(const NodeRef& code) {
  if (code.as<StmtNode>()) return code.as<StmtNode>();
  Expr value = code.as<ExprNode>();
  if (!value) fail(ErrorKind::kType, "expected a call or a statement, got ", code);
  // The result is not used, so the callee may return anything.
  if (const Call* packed = as_call(value, Intrinsic::kCallPacked))
    value = with(*packed, [](Call& c) { c.dtype = DType(); });
  return make<Evaluate>(value);
}

Tensors scan(std::string name, Tensors init, Tensors update, const Tensors& state,
             std::string tag) {
  if (state.empty() || init.size() != state.size() || update.size() != state.size()) {
    fail(ErrorKind::kValue, "'", name, "': expected an init and an update for each of the ",
         state.size(), " states, got ", init.size(), " and ", update.size());
  }
  Tensors parts;
  const auto claim_stage = [&](TensorRef& tensor) {
    // An init or an update is computed straight into the scan's output. So it must be a compute,
    // and serve in only one place.
    const auto is_same = [&](const TensorRef& other) { return is_same_tensor(*other, *tensor); };
    if (!tensor->op.as<ComputeOp>() || std::ranges::any_of(parts, is_same))
      tensor = copy_of(tensor, tensor->op->name + "_copy");
    parts.push_back(tensor);
  };
  for (size_t i = 0; i < state.size(); ++i) {
    const Exprs& shape = state[i]->shape;
    const auto has_rows_of_state = [&](const TensorRef& t) {
      return t->dtype == state[i]->dtype && t->shape.size() == shape.size() &&
             std::equal(shape.begin() + 1, shape.end(), t->shape.begin() + 1, are_equal);
    };
    if (!state[i]->op.as<PlaceholderOp>() || shape.empty() || !has_rows_of_state(init[i]) ||
        !has_rows_of_state(update[i]) || !are_equal(update[i]->shape[0], shape[0]) ||
        !are_equal(shape[0], state[0]->shape[0]) ||
        !are_equal(init[i]->shape[0], init[0]->shape[0])) {
      fail(ErrorKind::kValue, "'", name,
           "': expected a placeholder as the state, an update of its shape and dtype, and an init "
           "of its first rows, got ",
           state[i], ", ", update[i], " and ", init[i]);
    }
    claim_stage(init[i]);
    claim_stage(update[i]);
  }
  const AxisRef time =
      make_axis(name + "_t", init[0]->shape[0], state[0]->shape[0], AxisKind::kOrdered);
  return outputs_of(make<ScanOp>(std::move(name), std::move(tag), time, std::move(init),
                                 std::move(update), state));
}

TensorRef copy_of(const TensorRef& tensor, std::string name) {
  const Axes axes = axes_over(tensor->shape);
  return compute(std::move(name), axes, {read(tensor, point_of(axes))})[0];
}

Expr call_out(Intrinsic op, DType dtype, const std::string& name,
              const std::vector<NodeRef>& args) {
  if (name.find('\0') != std::string::npos)
    fail(ErrorKind::kValue, "a function's name cannot hold a null character");
  Exprs all{make<StringImm>(kHandle, name)};
  for (const NodeRef& arg : args) {
    const auto* buffer = arg.as<Buffer>();
    if (!buffer && !arg.as<ExprNode>()) {
      fail(ErrorKind::kType, info(op).name, ": expected expressions and buffers, got ", arg,
           ": te.extern gives a buffer for each tensor");
    }
    all.push_back(buffer ? address(buffer, true) : downcast<ExprNode>(arg));
    if (!buffer || op != Intrinsic::kCallPacked) continue;
    Exprs view{all.back()};
    view.insert(view.end(), buffer->shape.begin(), buffer->shape.end());
    for (size_t d = 0; d < buffer->shape.size(); ++d) view.push_back(stride(buffer, d));
    all.back() = make<Call>(kHandle, Intrinsic::kTensorView, view);
  }
  Expr result = make<Call>(dtype, op, all);
  verify_node(*result);
  return result;
}

Expr read(const TensorRef& tensor, Exprs indices) {
  if (indices.size() != tensor->shape.size()) {
    fail(ErrorKind::kValue, "'", tensor->op->name, "' has shape ", tuple_text(tensor->shape),
         ": expected ", tensor->shape.size(), " indices, got ", indices.size());
  }
  for (const Expr& index : indices) {
    if (!index->dtype.is_bool()) check_integer(tensor->op->name, "index", index);
  }
  return make<TensorRead>(tensor->dtype, tensor, std::move(indices));
}

Expr both(const Expr& first, const Expr& second) {
  return contains<TensorRead>(second) ? if_then_else(first, second, bool_constant(false))
                                      : first & second;
}

Expr checked_binary(BinaryOp op, const Expr& a, const Expr& b) {
  using enum BinaryOp;
  const DType dtype = promote(a->dtype, b->dtype);
  const auto number = dtype.is_integer() ? as_int(b) : std::nullopt;
  if (number == 0 && (op == kDiv || op == kMod || op == kFloorDiv || op == kFloorMod)) {
    fail(ErrorKind::kValue, "cannot divide ", a, " by the constant zero");
  }
  if (number && (op == kShiftLeft || op == kShiftRight) && (*number < 0 || *number >= dtype.bits)) {
    fail(ErrorKind::kValue, "expected a shift count from 0 to ", dtype.bits - 1, " for ", dtype,
         ", got ", *number);
  }
  return binary(op, a, b);
}

Expr with_guard(const Expr& choice) {
  const Expr guarded = choice.as<Call>() ? exact_again(choice) : nullptr;
  return guarded ? guarded : choice;
}

ReducerRef reducer(Vars lhs, Vars rhs, Exprs result, Exprs identity, Exprs merge) {
  if (result.size() != lhs.size() || identity.size() != lhs.size()) {
    fail(ErrorKind::kValue, "comm_reducer: expected ", lhs.size(), " results and identities, got ",
         result.size(), " and ", identity.size());
  }
  for (size_t i = 0; i < lhs.size(); ++i) {
    result[i] = cast(lhs[i]->dtype, result[i]);
    identity[i] = cast(lhs[i]->dtype, identity[i]);
    if (i < merge.size()) merge[i] = cast(lhs[i]->dtype, merge[i]);
  }
  ReducerRef combiner = make<Reducer>(std::move(lhs), std::move(rhs), std::move(result),
                                      std::move(identity), std::move(merge));
  if (contains<Reduce>(combiner)) fail(ErrorKind::kValue, "comm_reducer: a combiner cannot reduce");
  verify_node(*combiner);
  return combiner;
}

Exprs reduce(const ReducerRef& combiner, const Exprs& source, const Axes& axes, const Expr& where,
             Exprs init) {
  for (const AxisRef& axis : axes) {
    if (axis->role != AxisKind::kReduce) {
      fail(ErrorKind::kValue, "cannot reduce over '", axis->var->name,
           "', which is an axis of an output: make one with reduce_axis");
    }
    if (std::ranges::any_of(init,
                            [&](const Expr& value) { return has(free_items(value), axis->var); })) {
      fail(ErrorKind::kValue, "a reduction's init cannot use its own axis '", axis->var->name, "'");
    }
    if (std::ranges::count(axes, axis) > 1) {
      fail(ErrorKind::kValue, "a reduction lists the axis '", axis->var->name, "' twice");
    }
  }
  if (!init.empty() && init.size() != source.size()) {
    fail(ErrorKind::kValue, "expected ", source.size(), " initial values, got ", init.size());
  }
  for (size_t i = 0; i < init.size(); ++i) init[i] = cast(source[i]->dtype, init[i]);
  const Expr condition = where ? cast(kBool, where) : bool_constant(true);
  Exprs results;
  for (const Expr& value : source) {
    results.emplace_back(
        make<Reduce>(value->dtype, combiner, source, init, axes, condition, std::ssize(results)));
    verify_node(*results.back());
  }
  return results;
}

}  // namespace tenloom::te::graph

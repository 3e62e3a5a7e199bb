// Every IR node, with its meaning.
#pragma once

#include <string>

#include "ir/node.h"
#include "ir/ops.h"

namespace tenloom::ir {

/// A variable. Two variables are the same only if they are the same node, whatever their names.
struct Var final : ExprNode {
  std::string name;
  DType declared;                   // The user's dtype for it, if `dtype` is the index type.
  bool is_size = false;             // Whether it is a size, and so never negative.
  int64_t hint = 0;                 // A value that it is likely to have, or zero if none is known.
  NodeRef source;                   // In `te` only: the scalar tensor with its value, or null.
  uint64_t serial = next_serial();  // Orders variables, the same way in every run.
  TENLOOM_NODE(Var, dtype, name, declared, is_size, hint, source)

  static uint64_t next_serial();
};
using VarRef = Ref<const Var>;
using Vars = std::vector<VarRef>;

/// Compact row-major memory. Like a variable, it is identified by its node and not by its name.
struct Buffer final : Node {
  std::string name;
  DType dtype;
  Exprs shape;
  std::string scope;  // "global", or "local" for what should stay in registers or near them.
  TENLOOM_NODE(Buffer, name, dtype, shape, scope)
};
using BufferRef = Ref<const Buffer>;
using Buffers = std::vector<BufferRef>;

inline bool is_var_or_buffer(const Node& node) {
  return node.kind == Kind::kVar || node.kind == Kind::kBuffer;
}

/// A variable that ranges from `min` up to `min + extent`. In a block, `min` is zero.
struct Axis final : Node {
  VarRef var;
  Expr min;
  Expr extent;
  AxisKind role{};
  TENLOOM_NODE(Axis, var, min, extent, role)
};
using AxisRef = Ref<const Axis>;
using Axes = std::vector<AxisRef>;

/// Combines an accumulator `lhs` with new values `rhs` into `result`, starting from `identity`.
/// Unless it is empty, `merge` combines two accumulators, and the values may come in any order.
struct Reducer final : Node {
  Vars lhs;
  Vars rhs;
  Exprs result;
  Exprs identity;
  Exprs merge = {};
  TENLOOM_NODE(Reducer, lhs, rhs, result, identity, merge)
};
using ReducerRef = Ref<const Reducer>;

/// A named value on a loop, a block or a function: an expression or a Tuple.
struct Attribute final : Node {
  std::string key;
  NodeRef value;
  TENLOOM_NODE(Attribute, key, value)
};
using Attributes = std::vector<Ref<const Attribute>>;  // In the order of their keys.

/// A list, as the value of an attribute. A Tuple whose items are Attributes is a dictionary.
struct Tuple final : Node {
  std::vector<NodeRef> items;
  TENLOOM_NODE(Tuple, items)
};

// Tensor expressions: the graph that `te` builds, and `create_prim_func` turns into blocks.

struct Operation : Node {
  static bool includes(const Node& n) { return n.kind >= Kind::kPlaceholderOp; }
  std::string name;
  std::string tag_name;
};
using OperationRef = Ref<const Operation>;

/// An output of an operation. Two are the same tensor if `op` and `value_index` are the same.
struct SymbolicTensor final : Node {
  Exprs shape;
  DType dtype;
  OperationRef op;
  int64_t value_index = 0;
  TENLOOM_NODE(SymbolicTensor, shape, dtype, op, value_index)
};
using TensorRef = Ref<const SymbolicTensor>;

struct PlaceholderOp final : Operation {
  Exprs shape;
  DType dtype;
  TENLOOM_NODE(PlaceholderOp, name, shape, dtype)
};

/// Output `n` at the point `axis` is `body[n]`.
struct ComputeOp final : Operation {
  Axes axis;
  Exprs body;
  Attributes attributes;  // These go to the block that computes it.
  TENLOOM_NODE(ComputeOp, name, tag_name, axis, body, attributes)
};

/// Runs `body`, in which buffers stand for the inputs and the outputs.
struct ExternOp final : Operation {
  std::vector<TensorRef> inputs;
  Buffers input_buffers;
  Buffers output_buffers;
  Stmt body;
  TENLOOM_NODE(ExternOp, name, tag_name, inputs, input_buffers, output_buffers, body)
};

/// The rows of output `n` are those of `init[n]`, and from there on those of `update[n]`, which
/// reads earlier rows of the outputs through the placeholders `state`.
struct ScanOp final : Operation {
  AxisRef scan_axis;
  std::vector<TensorRef> init;
  std::vector<TensorRef> update;
  std::vector<TensorRef> state;
  TENLOOM_NODE(ScanOp, name, tag_name, scan_axis, init, update, state)
};

/// A scatter into a copy of `base`. Each point of `axis` in turn, if `condition` holds there,
/// replaces the element at `indices` by `value`, or combines `value` into it if `combiner` is set.
struct UpdateOp final : Operation {
  TensorRef base;
  Axes axis;
  Exprs indices;
  Expr value;
  Expr condition;
  ReducerRef combiner;
  TENLOOM_NODE(UpdateOp, name, tag_name, base, axis, indices, value, condition, combiner)
};

/// Output `n` is `then_values[n]` or `else_values[n]`. Stages that only the side not taken needs do
/// not run.
struct BranchOp final : Operation {
  Expr condition;
  std::vector<TensorRef> then_values;
  std::vector<TensorRef> else_values;
  TENLOOM_NODE(BranchOp, name, tag_name, condition, then_values, else_values)
};

/// The placeholders `state` start as `init`, and become `update` at each step of `counter`. The
/// outputs are their last values. With `stops_early`, the first state is a bool, and the loop ends
/// once it is false.
struct LoopOp final : Operation {
  AxisRef counter;
  std::vector<TensorRef> init;
  std::vector<TensorRef> update;
  std::vector<TensorRef> state;
  bool stops_early = false;
  TENLOOM_NODE(LoopOp, name, tag_name, counter, init, update, state, stops_early)
};

// Expressions. Those with a vector dtype apply to each lane.

/// An integer or bool constant. A uint64 is stored by its bit pattern.
struct IntImm final : ExprNode {
  int64_t value = 0;
  TENLOOM_NODE(IntImm, dtype, value)
};

/// A float constant. The value is exactly representable in its dtype.
struct FloatImm final : ExprNode {
  double value = 0;
  TENLOOM_NODE(FloatImm, dtype, value)
};

struct StringImm final : ExprNode {
  std::string value;
  TENLOOM_NODE(StringImm, dtype, value)
};

/// Integers wrap, floats round toward zero to become integers, and nonzero becomes true.
struct Cast final : ExprNode {
  Expr value;
  TENLOOM_NODE(Cast, dtype, value)
};

struct Binary final : ExprNode {
  BinaryOp op{};
  Expr a;
  Expr b;
  TENLOOM_NODE(Binary, dtype, op, a, b)
};

struct Call final : ExprNode {
  Intrinsic op{};
  Exprs args;
  TENLOOM_NODE(Call, dtype, op, args)
};

/// Lanes where `mask` is false touch no memory and give zero. The mask may be null.
struct Load final : ExprNode {
  BufferRef buffer;
  Exprs indices;
  Expr mask;
  TENLOOM_NODE(Load, dtype, buffer, indices, mask)
};

struct Let final : ExprNode {
  VarRef var;
  Expr value;
  Expr body;
  TENLOOM_NODE(Let, dtype, var, value, body)
};

/// Lane `n` is `base + n * stride`.
struct Ramp final : ExprNode {
  Expr base;
  Expr stride;
  TENLOOM_NODE(Ramp, dtype, base, stride)
};

struct Broadcast final : ExprNode {
  Expr value;
  TENLOOM_NODE(Broadcast, dtype, value)
};

/// Lane `n` is lane `indices[n]` of the vectors laid end to end. The indices are constants.
struct Shuffle final : ExprNode {
  Exprs vectors;
  Exprs indices;
  TENLOOM_NODE(Shuffle, dtype, vectors, indices)
};

/// A pointer `offset` elements past the element at `origin`, to be passed to a call. The call may
/// read the box of `extents` that starts at `origin`, and with `writes` may also write it. If
/// `origin` and `extents` are empty, the box is the whole buffer.
struct Address final : ExprNode {
  BufferRef buffer;
  Expr offset;
  bool writes = false;
  Exprs origin;
  Exprs extents;
  TENLOOM_NODE(Address, dtype, buffer, offset, writes, origin, extents)
};

/// In `te` only: item `value_index` of `source`, reduced over the points of `axis` where
/// `condition` holds. It starts from `init`, or from the identity if that is empty.
struct Reduce final : ExprNode {
  ReducerRef combiner;
  Exprs source;
  Exprs init;
  Axes axis;
  Expr condition;
  int64_t value_index = 0;
  TENLOOM_NODE(Reduce, dtype, combiner, source, init, axis, condition, value_index)
};

/// In `te` only: the element of `producer` at `indices`.
struct TensorRead final : ExprNode {
  TensorRef producer;
  Exprs indices;
  TENLOOM_NODE(TensorRead, dtype, producer, indices)
};

// Statements.

/// Lanes where `mask` is false touch no memory. The mask may be null.
struct Store final : StmtNode {
  BufferRef buffer;
  Exprs indices;
  Expr value;
  Expr mask;
  TENLOOM_NODE(Store, buffer, indices, value, mask)
};

/// One step of a reduction: combines `values` into the elements of `buffers` at `indices`.
struct Combine final : StmtNode {
  Buffers buffers;
  Exprs indices;
  ReducerRef reducer;
  Exprs values;
  TENLOOM_NODE(Combine, buffers, indices, reducer, values)
};

struct Bind final : StmtNode {
  VarRef var;
  Expr value;
  Stmt body;
  TENLOOM_NODE(Bind, var, value, body)
};

/// Counts from zero up to `extent`, and not at all if that is negative. Whatever its mode, it
/// means what a serial loop does.
struct For final : StmtNode {
  VarRef var;
  Expr extent;
  LoopKind mode{};
  Stmt body;
  Attributes attributes;
  TENLOOM_NODE(For, var, extent, mode, body, attributes)
};

struct While final : StmtNode {
  Expr condition;
  Stmt body;
  TENLOOM_NODE(While, condition, body)
};

/// `else_case` may be null.
struct If final : StmtNode {
  Expr condition;
  Stmt then_case;
  Stmt else_case;
  TENLOOM_NODE(If, condition, then_case, else_case)
};

struct Seq final : StmtNode {
  Stmts seq;
  TENLOOM_NODE(Seq, seq)
};

/// The buffers are uninitialised, and last for `body`.
struct Allocate final : StmtNode {
  Buffers buffers;
  Stmt body;
  TENLOOM_NODE(Allocate, buffers, body)
};

/// Evaluates `value` for its side effects.
struct Evaluate final : StmtNode {
  Expr value;
  TENLOOM_NODE(Evaluate, value)
};

/// Ends the call with an error unless `condition` holds.
struct Assert final : StmtNode {
  Expr condition;
  std::string error;  // The kind of error, such as "AssertionError".
  std::string message;
  TENLOOM_NODE(Assert, condition, error, message)
};

/// Ends the call, with the result `value` unless that is null.
struct Return final : StmtNode {
  Expr value;
  TENLOOM_NODE(Return, value)
};

/// Where `predicate` holds, runs `body` with each axis at its binding. `init`, unless null, runs
/// once for each spatial point before its first reduction step, even if the reduction is empty: the
/// conjuncts of the predicate that use a reduction loop do not apply to it.
struct Block final : StmtNode {
  std::string name;
  Axes axes;
  Exprs bindings;
  Expr predicate;
  Stmt init;
  Stmt body;
  Attributes attributes;
  TENLOOM_NODE(Block, name, axes, bindings, predicate, init, body, attributes)
};
using BlockRef = Ref<const Block>;

// Functions.

/// A precondition on sizes and scalars. A call that violates it raises the error.
struct Requirement final : Node {
  Expr condition;
  std::string error;  // The kind of error, such as "IndexError".
  std::string message;
  TENLOOM_NODE(Requirement, condition, error, message)
};
using Requirements = std::vector<Ref<const Requirement>>;

/// Each parameter is a Buffer or a scalar Var. Other variables in the parameters' shapes are
/// sizes, which a call binds.
struct PrimFunc final : Node {
  std::string name;
  std::vector<NodeRef> params;
  Requirements requirements;
  Stmt body;
  Attributes attributes;
  TENLOOM_NODE(PrimFunc, name, params, requirements, body, attributes)
};
using PrimFuncRef = Ref<const PrimFunc>;

}  // namespace tenloom::ir

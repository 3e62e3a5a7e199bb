// The well-formedness rules of each kind of node, and the check of scopes.
#include "ir/verify.h"

#include <array>
#include <unordered_set>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/function.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/reflect.h"
#include "ir/traverse.h"
#include "runtime/layout.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

bool is_value_type(DType dtype) {
  return is_data_type(dtype.element()) || dtype.element() == kIndex;
}

template <class Items, class Test>
bool every(const Items& items, const Test& test) {
  return std::all_of(items.begin(), items.end(), test);
}

bool is_scalar_integer(const Expr& e) { return e->dtype.is_integer() && !e->dtype.is_vector(); }

template <class A, class B>
bool same_dtypes(const A& a, const B& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const auto& x, const auto& y) { return x->dtype == y->dtype; });
}

bool are_alike(const std::vector<TensorRef>& a, const std::vector<TensorRef>& b) {
  return std::ranges::equal(a, b, [](const TensorRef& x, const TensorRef& y) {
    return x->dtype == y->dtype && x->shape.size() == y->shape.size();
  });
}

bool is_shape(const Exprs& shape) {
  return shape.size() <= kMaxRank && every(shape, is_scalar_integer);
}

bool always_returns(const Stmt& s) {
  if (const auto* local = s.as<Bind>()) return always_returns(local->body);
  if (const auto* scope = s.as<Allocate>()) return always_returns(scope->body);
  if (const auto* steps = s.as<Seq>()) return std::ranges::any_of(steps->seq, always_returns);
  if (const auto* branch = s.as<If>())
    return always_returns(branch->then_case) && always_returns(branch->else_case);
  if (const auto* loop = s.as<While>()) return is_int(loop->condition, 1);
  return s.as<Return>() != nullptr;
}

class Checker {
 public:
  explicit Checker(const Node& node) : node_(node) {}

  void run() {
    visit(node_, [this](const auto& typed) {
      for_each_named_field(typed, [this]<class Field>(std::string_view name, const Field& field) {
        if constexpr (NodeField<Field>) {
          require(field || name == "mask" || name == "else_case" || name == "init" ||
                      Return::includes(node_) || Var::includes(node_) ||
                      (UpdateOp::includes(node_) && name == "combiner"),
                  "a field is missing");
        } else if constexpr (ListField<Field>) {
          require(!has(field, NodeRef()), "an item is missing");
        }
      });
      check(typed);
    });
  }

 private:
  void require(bool holds, std::string_view otherwise) const {
    if (!holds) fail(ErrorKind::kValue, "invalid ", name_of(node_.kind), ": ", otherwise);
  }

  void access(const Buffer& buffer, const Exprs& indices, DType dtype, const Expr& mask) const {
    require(indices.size() == buffer.shape.size(), "it needs one index for each dimension");
    if (buffer.dtype.is_vector()) {
      return require(dtype == buffer.dtype && !mask &&
                         every(indices, [](const Expr& i) { return i->dtype == kIndex; }),
                     "a buffer of vectors is read and written one whole vector at a time");
    }
    require(dtype.element() == buffer.dtype, "its dtype is not its buffer's");
    require(!indices.empty() || !dtype.is_vector(), "a scalar has no lanes");
    for (const Expr& index : indices) {
      const int lanes = &index == &indices.back() ? dtype.lanes : 1;
      require(index->dtype == kIndex.with_lanes(lanes), "a subscript is not an index");
    }
    require(!mask || (dtype.is_vector() && mask->dtype == kBool.with_lanes(dtype.lanes)),
            "its mask needs a bool for each lane of a vector");
  }

  void check(const IntImm& n) const {
    require(is_value_type(n.dtype) && !n.dtype.is_float() && !n.dtype.is_vector(), "wrong dtype");
    require(is_int(constant(n.dtype, n.value), n.value), "its value does not fit its dtype");
  }
  void check(const FloatImm& n) const {
    require(is_data_type(n.dtype) && n.dtype.is_float(), "wrong dtype");
    require(same(float_constant(n.dtype, n.value), Expr(&n)), "its value does not fit its dtype");
  }
  void check(const StringImm& n) const { require(n.dtype == kHandle, "its dtype is not handle"); }
  void check(const Var& n) const {
    require(is_value_type(n.dtype) || n.dtype == kHandle, "unsupported dtype");
    require(n.dtype.is_index() ? is_data_type(n.declared) && n.declared.is_signed()
                               : n.declared == n.dtype,
            "its declared dtype does not fit");
    require(n.hint >= 0, "its hint is negative");
    const auto* source = n.source.as<SymbolicTensor>();
    require(!n.source ||
                (source && source->shape.empty() && source->dtype == n.declared &&
                 source->op.as<ComputeOp>() && n.declared.is_signed() && n.declared.bits >= 32),
            "its source must be a computed int32 or int64 scalar");
  }
  void check(const Cast& n) const {
    require(is_value_type(n.dtype) && is_value_type(n.value->dtype), "it needs numbers");
    require(n.dtype.lanes == n.value->dtype.lanes, "it changes the number of lanes");
  }
  void check(const Binary& n) const {
    require(n.a->dtype == n.b->dtype, "its operands differ in dtype");
    const Expr model = binary(n.op, make_var("a", n.a->dtype), make_var("b", n.b->dtype));
    require(as_binary(model, n.op) && model->dtype == n.dtype, "wrong dtype");
  }
  void check(const Call& n) const {
    if (calls_out(n.op) || n.op == Intrinsic::kTensorView) return check_external_call(n);
    require(std::ssize(n.args) == info(n.op).arity || n.op == Intrinsic::kPack,
            "wrong number of arguments");
    if (n.op == Intrinsic::kStride || n.op == Intrinsic::kPrefetch) return check_on_address(n);
    if (n.op == Intrinsic::kThreadCount) return require(n.dtype == kIndex, "wrong dtype");
    require(is_value_type(n.dtype), "wrong dtype");
    if (n.op == Intrinsic::kReinterpret) {
      require(reinterpret(n.dtype, n.args[0])->dtype == n.dtype, "wrong dtype");
    } else if (n.op == Intrinsic::kCheckIndex) {
      require(n.dtype.is_index() && n.args[0]->dtype == n.dtype && n.args[1]->dtype == kIndex &&
                  n.args[2]->dtype == kBool.with_lanes(n.dtype.lanes) && n.args[3].as<StringImm>(),
              "wrong arguments");
    } else {
      const auto stand_in = [](const Expr& arg) -> Expr { return make_var("x", arg->dtype); };
      const Expr model = call(n.op, transformed(n.args, stand_in));
      require(as_call(model, n.op) && model->dtype == n.dtype &&
                  same_dtypes(model.as<Call>()->args, n.args),
              "wrong dtypes");
    }
  }
  void check_on_address(const Call& n) const {
    const auto* pointer = n.args[0].as<Address>();
    require(pointer && n.dtype == (n.op == Intrinsic::kStride ? kIndex : DType()),
            "it needs an address");
    if (n.op != Intrinsic::kStride) return;
    const int64_t axis = as_int(n.args[1]).value_or(-1);
    require(axis >= 0 && axis < std::ssize(pointer->buffer->shape), "no such axis");
  }
  void check_external_call(const Call& n) const {
    require(!n.args.empty(), "it has no arguments");
    const std::span rest = std::span(n.args).subspan(1);
    if (n.op == Intrinsic::kTensorView) {
      require(n.dtype == kHandle && n.args[0].as<Address>() &&
                  rest.size() <= size_t{2} * kMaxRank && rest.size() % 2 == 0 &&
                  every(rest, [](const Expr& e) { return e->dtype == kIndex; }),
              "it needs an address, extents and strides");
      return;
    }
    const bool is_c = n.op == Intrinsic::kCallExtern;
    const auto can_pass = [&](DType dtype) {
      return dtype == kHandle || dtype == kIndex ||
             (is_data_type(dtype) && !(is_c && dtype.is_half()));
    };
    require(n.args[0].as<StringImm>(), "it needs the name of a function");
    require(every(rest, [&](const Expr& e) { return can_pass(e->dtype); }) &&
                ((can_pass(n.dtype) && !(n.dtype.is_half() && n.op != Intrinsic::kCallFunction)) ||
                 n.dtype == DType()),
            "it cannot pass or return that dtype: cast to float32 or to an integer");
  }
  void check(const Address& n) const {
    require(n.dtype == kHandle && n.offset->dtype == kIndex, "wrong dtypes");
    require(n.extents.size() == n.origin.size() && same_dtypes(n.origin, n.extents) &&
                (n.origin.empty() || same_dtypes(n.origin, n.buffer->shape)),
            "its box needs an index for each dimension");
  }
  void check(const Evaluate& /*unused*/) const {}
  void check(const Tuple& /*unused*/) const {}
  void check(const Attribute& n) const {
    require(n.value.as<ExprNode>() || n.value.as<Tuple>(),
            "its value must be an expression or a tuple");
  }
  void check(const While& n) const { require(n.condition->dtype == kBool, "it needs a bool"); }
  void check(const Assert& n) const { require(n.condition->dtype == kBool, "it needs a bool"); }
  void check(const Return& n) const {
    require(!n.value || is_data_type(n.value->dtype), "it needs a scalar");
  }
  void check(const ScanOp& n) const {
    require(!n.state.empty() && same_dtypes(n.state, n.init) && same_dtypes(n.state, n.update),
            "its inits and updates must fit its states");
    for (size_t i = 0; i < n.state.size(); ++i) {
      const size_t rank = n.state[i]->shape.size();
      require(rank > 0 && n.init[i]->shape.size() == rank && n.update[i]->shape.size() == rank &&
                  n.state[i]->op.as<PlaceholderOp>() && n.init[i]->op.as<ComputeOp>() &&
                  n.update[i]->op.as<ComputeOp>(),
              "its inits and updates must be computes of the rank of its states");
    }
  }
  void check(const UpdateOp& n) const {
    require(n.indices.size() == n.base->shape.size() && every(n.indices, is_scalar_integer),
            "it needs an integer index for each dimension");
    require(n.value->dtype == n.base->dtype && n.condition->dtype == kBool, "wrong dtypes");
    require(!n.combiner || same_dtypes(n.combiner->result, Exprs{n.value}),
            "its value does not fit its combiner");
    require(every(n.axis, [](auto& a) { return is_int(a->min, 0); }), "unsupported axes");
  }
  void check(const BranchOp& n) const {
    require(n.condition->dtype == kBool, "it needs a bool");
    require(!n.then_values.empty() && are_alike(n.then_values, n.else_values),
            "its sides must agree in number, dtypes and ranks");
  }
  void check(const LoopOp& n) const {
    require(!n.state.empty() && are_alike(n.state, n.init) && are_alike(n.state, n.update) &&
                every(n.state, [](const TensorRef& t) { return t->op.as<PlaceholderOp>(); }),
            "its inits and updates must fit its placeholders");
    require(!n.stops_early || (n.state[0]->dtype == kBool && n.state[0]->shape.empty()),
            "its first state must be one bool");
    require(is_int(n.counter->min, 0), "it must count from zero");
  }
  void check(const ExternOp& n) const {
    require(same_dtypes(n.inputs, n.input_buffers) && !n.output_buffers.empty(),
            "its buffers do not fit its tensors");
  }
  void check(const Load& n) const { access(*n.buffer, n.indices, n.dtype, n.mask); }
  void check(const Let& n) const {
    require(n.var->dtype == n.value->dtype && n.dtype == n.body->dtype, "wrong dtypes");
  }
  void check(const Ramp& n) const {
    require(n.dtype.is_vector() && n.dtype.is_integer() && n.base->dtype == n.dtype.element() &&
                n.stride->dtype == n.base->dtype,
            "wrong dtypes");
  }
  void check(const Broadcast& n) const {
    require(n.dtype.is_vector() && n.value->dtype == n.dtype.element(), "wrong dtypes");
  }
  void check(const Shuffle& n) const {
    require(n.vectors.size() == 1 || n.vectors.size() == 2, "it needs one or two vectors");
    const DType source = n.vectors[0]->dtype;
    require(source.is_vector() && n.vectors.back()->dtype == source &&
                source.element() == n.dtype.element() && n.indices.size() == n.dtype.lanes,
            "wrong dtypes");
    for (const Expr& index : n.indices) {
      const int64_t lane = as_int(index).value_or(-1);
      require(lane >= 0 && lane < source.lanes * std::ssize(n.vectors), "no such lane");
    }
  }
  void check(const Reduce& n) const {
    require(same_dtypes(n.source, n.combiner->result), "its sources do not fit its combiner");
    require(n.init.empty() || same_dtypes(n.init, n.source), "its init does not fit its sources");
    require(n.value_index >= 0 && n.value_index < std::ssize(n.source) &&
                n.source[n.value_index]->dtype == n.dtype,
            "no such value");
    require(n.condition->dtype == kBool, "its condition is not a bool");
  }
  void check(const TensorRead& n) const {
    require(n.indices.size() == n.producer->shape.size() && n.dtype == n.producer->dtype,
            "it does not fit its tensor");
  }
  void check(const Store& n) const { access(*n.buffer, n.indices, n.value->dtype, n.mask); }
  void check(const Combine& n) const {
    require(same_dtypes(n.values, n.reducer->result) && n.buffers.size() == n.values.size(),
            "its values do not fit its reducer");
    for (size_t i = 0; i < n.buffers.size(); ++i) {
      access(*n.buffers[i], n.indices, n.values[i]->dtype, nullptr);
    }
  }
  void check(const Bind& n) const { require(n.var->dtype == n.value->dtype, "wrong dtypes"); }
  void check(const For& n) const {
    require(n.var->dtype == kIndex && n.extent->dtype == kIndex, "it must count in indices");
  }
  void check(const If& n) const { require(n.condition->dtype == kBool, "it needs a bool"); }
  void check(const Seq& /*unused*/) const {}
  void check(const Allocate& /*unused*/) const {}
  void check(const Block& n) const {
    require(n.axes.size() == n.bindings.size(), "it needs one binding for each axis");
    for (size_t i = 0; i < n.axes.size(); ++i) {
      require(n.axes[i]->var->dtype == kIndex && n.axes[i]->extent->dtype == kIndex &&
                  n.bindings[i]->dtype == kIndex && is_int(n.axes[i]->min, 0),
              "its axes must be indices that start at zero");
    }
    require(n.predicate->dtype == kBool, "its predicate is not a bool");
  }
  void check(const Buffer& n) const {
    require(is_data_type(n.dtype.element()), "unsupported dtype");
    require(is_shape(n.shape) && every(n.shape, [](auto& e) { return e->dtype == kIndex; }),
            "its extents must be indices");
  }
  void check(const Axis& n) const {
    require(is_shape({n.var, n.min, n.extent}), "it must range over integers");
  }
  void check(const Reducer& n) const {
    require(!n.result.empty() && same_dtypes(n.result, n.lhs) && same_dtypes(n.result, n.rhs) &&
                same_dtypes(n.result, n.identity) &&
                (n.merge.empty() || same_dtypes(n.result, n.merge)),
            "its operands, results and identities must agree in number and dtype");
  }
  void check(const Requirement& n) const {
    require(n.condition->dtype == kBool && !n.condition->is_volatile,
            "its condition must be a bool of sizes and scalars");
  }
  void check(const PrimFunc& n) const {
    std::unordered_set<NodeRef> seen;
    for (const NodeRef& param : n.params) {
      const auto* scalar = param.as<Var>();
      require(param.as<Buffer>() || (scalar && is_data_type(scalar->declared)),
              "each parameter must be a buffer or a scalar");
      require(seen.insert(param).second, "a parameter appears twice");
    }
    require(result_of(n) == DType() || always_returns(n.body),
            "it returns a value, and so must end in a `return` on every path");
    for_each<Return>(n.body, [&](const Return& exit) {
      require(!exit.value || exit.value->dtype == result_of(n),
              "it returns values of several dtypes");
    });
  }
  void check(const SymbolicTensor& n) const {
    if (const auto* op = n.op.as<ComputeOp>()) {
      require(n.value_index >= 0 && n.value_index < std::ssize(op->body), "no such output");
      const Exprs extents = extents_of(op->axis);
      require(n.dtype == op->body[n.value_index]->dtype && same(n.shape, extents),
              "it does not fit its operation");
    } else if (const auto* call = n.op.as<ExternOp>()) {
      require(n.value_index >= 0 && n.value_index < std::ssize(call->output_buffers),
              "no such output");
      const Buffer& output = *call->output_buffers[n.value_index];
      require(n.dtype == output.dtype && n.shape.size() == output.shape.size(),
              "it does not fit its operation");
    } else if (const auto* scan = n.op.as<ScanOp>()) {
      check_output(n, scan->state);
    } else if (const auto* update = n.op.as<UpdateOp>()) {
      check_output(n, {update->base});
    } else if (const auto* branch = n.op.as<BranchOp>()) {
      check_output(n, branch->then_values);
    } else if (const auto* loop = n.op.as<LoopOp>()) {
      check_output(n, loop->state);
    } else if (const auto* input = n.op.as<PlaceholderOp>()) {
      require(n.value_index == 0 && n.dtype == input->dtype && same(n.shape, input->shape),
              "it does not fit its operation");
    }
  }
  void check_output(const SymbolicTensor& n, const std::vector<TensorRef>& models) const {
    require(n.value_index >= 0 && n.value_index < std::ssize(models), "no such output");
    const SymbolicTensor& model = *models[n.value_index];
    require(n.dtype == model.dtype && same(n.shape, model.shape), "it does not fit its operation");
  }
  void check(const PlaceholderOp& n) const {
    require(is_shape(n.shape) && is_data_type(n.dtype.element()), "unsupported shape or dtype");
  }
  void check(const ComputeOp& n) const {
    require(
        !n.body.empty() && every(n.body, [](auto& e) { return is_data_type(e->dtype.element()); }),
        "its body must give numbers");
    require(n.axis.size() <= kMaxRank && every(n.axis, [](auto& a) { return is_int(a->min, 0); }),
            "unsupported axes");
  }

  const Node& node_;
};

class ScopeChecker {
 public:
  void check(const Node& node) {
    verify_node(node);
    if (is_var_or_buffer(node)) {
      if (!in_scope_.contains(&node)) {
        fail(ErrorKind::kValue, to_script(node), " is used where it is not defined");
      }
      return;
    }
    if (node.kind == Kind::kReduce || node.kind == Kind::kTensorRead) {
      fail(ErrorKind::kValue, "a function cannot hold the tensor expression ", to_script(node));
    }
    // What a node defines is out of scope for the children that give it its value or range.
    const std::vector<NodeRef> defined = definitions(node);
    const Exprs outside = evaluated_outside(NodeRef(&node));
    for (const Expr& e : outside) check(*e);
    for (const NodeRef& item : defined) {
      if (!in_scope_.insert(item.get()).second) {
        fail(ErrorKind::kValue, item, " is defined again inside its own scope");
      }
    }
    for (const NodeRef& item : defined) {
      if (item.as<Buffer>()) for_each_child(*item, [this](const Node& extent) { check(extent); });
    }
    for_each_child(node, [&](const Node& child) {
      if (!has(outside, NodeRef(&child))) check(child);
    });
    for (const NodeRef& item : defined) in_scope_.erase(item.get());
  }

 private:
  static Exprs evaluated_outside(const NodeRef& node) {
    if (const auto* loop = node.as<For>()) return {loop->extent};
    if (const auto* bind = node.as<Bind>()) return {bind->value};
    if (const auto* let = node.as<Let>()) return {let->value};
    const auto* block = node.as<Block>();
    if (!block) return {};
    Exprs outside = block->bindings;
    outside.push_back(block->predicate);
    return outside;
  }

  std::unordered_set<const Node*> in_scope_;
};

}  // namespace

bool is_data_type(DType dtype) {
  constexpr std::array kTypes{kBool,   kInt8,   kInt16,   kInt32,    kInt64,   kUInt8,  kUInt16,
                              kUInt32, kUInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  return has(kTypes, dtype);
}

void verify_node(const Node& node) { Checker(node).run(); }

void verify(const PrimFuncRef& func) { ScopeChecker().check(*func); }

}  // namespace tenloom::ir

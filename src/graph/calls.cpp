#include "graph/calls.h"

#include <algorithm>

#include "graph/arguments.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/function.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

bool returns(const Stmt& s) { return s && s->has_effects && contains<Return>(s); }

bool has_calls(const Stmt& s) {
  bool found = false;
  if (s->has_effects)
    for_each<Call>(s, [&](const Call& e) { found |= e.op == Intrinsic::kCallFunction; });
  return found;
}

/// The statements as one expression, if they are only bindings, branches and returns. Otherwise
/// null.
Expr as_value(const Stmt& s) {
  const Stmts steps = statements_of(s);
  if (steps.empty()) return nullptr;
  const Stmt& first = steps[0];
  if (first.as<Return>()) return first.as<Return>()->value;
  if (const auto* binding = first.as<Bind>()) {
    const Expr body = as_value(binding->body);
    return body ? let(binding->var, binding->value, body) : nullptr;
  }
  const auto* branch = first.as<If>();
  const Expr then_value = branch ? as_value(branch->then_case) : nullptr;
  if (!then_value) return nullptr;
  const Stmt rest = sequence({steps.begin() + 1, steps.end()});
  const Expr else_value = as_value(sequence({branch->else_case, rest}));
  return else_value ? if_then_else(branch->condition, then_value, else_value) : nullptr;
}

/// Removes the returns from an inlined body. Each stores its value and clears a flag, which guards
/// all that follows.
///
///     if c: return x        running = true
///     S                ->   if c: result = x; running = false
///                           if running: S
class ReturnRemover : public Rewriter {
 public:
  explicit ReturnRemover(BufferRef result) : result_(std::move(result)) {}

  Stmt run(const Stmt& body) {
    if (!returns(body)) return body;
    return allocate({running_}, sequence({store(running_, {}, bool_constant(true)), stmt(body)}));
  }

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    if (!returns(s)) return s;
    const Expr running = load(running_, {});
    if (const auto* exit = s.as<Return>()) {
      return sequence({exit->value && result_ ? store(result_, {}, exit->value) : nullptr,
                       store(running_, {}, bool_constant(false))});
    }
    if (const auto* loop = s.as<For>()) {
      return with(*loop, [&](For& f) {
        f.mode = LoopKind::kSerial;
        f.body = if_then(running, stmt(f.body));
      });
    }
    if (const auto* loop = s.as<While>())
      return make<While>(if_then_else(running, loop->condition, running), stmt(loop->body));
    if (!s.as<Seq>()) return children(s);
    Stmts guarded;
    bool may_have_returned = false;
    for (const Stmt& step : s.as<Seq>()->seq) {
      guarded.push_back(may_have_returned ? if_then(running, stmt(step)) : stmt(step));
      may_have_returned = may_have_returned || returns(step);
    }
    return sequence(guarded);
  }

 private:
  BufferRef result_;
  BufferRef running_ = make<Buffer>("goes_on", kBool, Exprs{}, "local");
};

/// `body` with new temporaries and numbered block names, so that two inlined copies of one function
/// share nothing.
Stmt with_fresh_names(const Stmt& body, int number) {
  const Stmt named = rewrite<Block>(body, [&](const Block& block) {
    return with(block, [&](Block& b) { b.name = concat(b.name, '_', number); });
  });
  return rewrite<Allocate>(named, [](const Allocate& scope) {
    Substitution copies;
    Buffers buffers;
    for (const BufferRef& buffer : scope.buffers) {
      const BufferRef copy =
          make<Buffer>(buffer->name, buffer->dtype, buffer->shape, buffer->scope);
      copies[buffer] = copy;
      buffers.push_back(copy);
    }
    return allocate(buffers, substitute(scope.body, copies));
  });
}

/// Applies `change` to the expression that `s` evaluates first, inside any cast. A call in that
/// place can run as statements ahead of `s`.
Stmt with_first_value(const Stmt& s, FunctionRef<Expr(const Expr&)> change) {
  const auto update = [&](Expr& value) {
    if (!value) return;
    const auto* conversion = value.as<Cast>();
    value = conversion ? cast(value->dtype, change(conversion->value)) : change(value);
  };
  if (s.as<Bind>()) return with(*s.as<Bind>(), [&](Bind& n) { update(n.value); });
  if (s.as<Store>()) return with(*s.as<Store>(), [&](Store& n) { update(n.value); });
  if (s.as<Return>()) return with(*s.as<Return>(), [&](Return& n) { update(n.value); });
  if (s.as<If>()) return with(*s.as<If>(), [&](If& n) { update(n.condition); });
  return s;
}

class Linker : public Rewriter {
 public:
  Linker(const std::vector<PrimFuncRef>& functions,
         FunctionRef<PrimFuncRef(const PrimFuncRef&)> confine)
      : functions_(functions), confine_(confine) {}

  PrimFuncRef linked(const PrimFuncRef& func) {
    if (!has_calls(func->body)) return func;
    if (has(callers_, func->name)) {
      fail(ErrorKind::kValue, "a function cannot call itself, as ",
           join(callers_, std::identity(), " -> "), " -> ", func->name, " does: use a loop");
    }
    callers_.push_back(func->name);
    const Stmt body = stmt(func->body);
    callers_.pop_back();
    return with(*func, [&](PrimFunc& f) { f.body = body; });
  }

  Expr expr(const Expr& e) override {
    if (!e->has_effects) return e;
    Expr with_arguments = children(e);
    const Call* call = as_call(with_arguments, Intrinsic::kCallFunction);
    if (!call) return with_arguments;
    if (const Expr value = value_of(*call)) return value;
    fail(ErrorKind::kValue, "'", name_in(*call),
         "' has statements, or arguments to check, and so its ",
         "call cannot be part of an expression: assign the result to a name first");
  }

  Stmt stmt(const Stmt& s) override {
    if (!s->has_effects) return s;
    if (s.as<Evaluate>() && as_call(s.as<Evaluate>()->value, Intrinsic::kCallFunction))
      return steps_of(*children(s.as<Evaluate>()->value).as<Call>(), nullptr);
    BufferRef result;
    Stmt steps;
    const Stmt rest = with_first_value(s, [&](const Expr& value) {
      if (!as_call(value, Intrinsic::kCallFunction)) return value;
      const Expr call = children(value);
      if (const Expr inlined = value_of(*call.as<Call>())) return inlined;
      result = make<Buffer>("result", call->dtype, Exprs{}, "local");
      steps = steps_of(*call.as<Call>(), result);
      return load(result, {});
    });
    return result ? allocate({result}, sequence({steps, children(rest)})) : children(rest);
  }

 private:
  static const std::string& name_in(const Call& call) {
    return call.args[0].as<StringImm>()->value;
  }

  const PrimFunc& callee_of(const Call& call) {
    // The largest callee, in IR nodes after its own calls are inlined. Nested calls can make the
    // size grow exponentially.
    constexpr uint32_t kMostNodes = 300'000;
    const std::string& name = name_in(call);
    if (!callees_.contains(name)) {
      const auto found = std::ranges::find(functions_, name, &PrimFunc::name);
      if (found == functions_.end()) {
        fail(ErrorKind::kValue, "'", callers_.back(), "' calls '", name,
             "', which is not among the ",
             "functions that are compiled: compile the module that has both");
      }
      const PrimFuncRef callee = linked(*found);
      if (callee->body->size > kMostNodes) {
        fail(ErrorKind::kValue, "'", name, "' has over ", kMostNodes, " nodes with all that it ",
             "calls, which is too many to call it: put repeated calls in a loop");
      }
      callees_[name] = confine_(callee);
    }
    const PrimFunc& callee = *callees_[name];
    if (call.dtype != DType() && call.dtype != result_of(callee))
      fail(ErrorKind::kType, "'", name, "' returns ", result_of(callee), ", and not ", call.dtype);
    return callee;
  }

  Applied applied_callee(const Call& call) {
    return apply_to(callee_of(call), {call.args.begin() + 1, call.args.end()});
  }

  /// The call as an expression. Null if the callee has other statements, or its arguments need
  /// checks.
  Expr value_of(const Call& call) {
    const Applied applied = applied_callee(call);
    Expr value = applied.checks.empty() ? as_value(applied.body) : nullptr;
    for (auto scalar = applied.scalars.rbegin(); value && scalar != applied.scalars.rend();
         ++scalar)
      value = let(scalar->var, scalar->value, value);
    return value;
  }

  /// The callee's body as statements, which store its return value in `result` unless that is null.
  Stmt steps_of(const Call& call, const BufferRef& result) {
    const Applied applied = applied_callee(call);
    Stmt body = ReturnRemover(result).run(with_fresh_names(applied.body, ++count_));
    // A callee that is already scheduled goes into a block, which makes it one opaque step.
    if (find_attribute(callee_of(call).attributes, kScheduled))
      body = make<Block>(concat(name_in(call), '_', count_), Axes{}, Exprs{}, bool_constant(true),
                         nullptr, body);
    const Stmt start = result ? store(result, {}, constant(result->dtype, 0)) : nullptr;
    body = sequence({sequence(applied.checks), start, body});
    for (auto scalar = applied.scalars.rbegin(); scalar != applied.scalars.rend(); ++scalar)
      body = make<Bind>(scalar->var, scalar->value, body);
    return body;
  }

  const std::vector<PrimFuncRef>& functions_;
  FunctionRef<PrimFuncRef(const PrimFuncRef&)> confine_;
  std::unordered_map<std::string, PrimFuncRef> callees_;  // Linked and confined.
  std::vector<std::string> callers_;                      // Outermost first.
  int count_ = 0;
};

}  // namespace

std::vector<PrimFuncRef> without_calls(const std::vector<PrimFuncRef>& functions,
                                       FunctionRef<PrimFuncRef(const PrimFuncRef&)> confine) {
  Linker linker(functions, confine);
  return transformed(functions, [&](const PrimFuncRef& func) { return linker.linked(func); });
}

}  // namespace tenloom::graph

// Derives a function's signature from its parameters, its accesses and its requirements.
#include "lower/interface.h"

#include <algorithm>
#include <unordered_set>

#include "arith/polynomial.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/function.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

/// The buffers of which `stage` sets every element before it reads any.
Buffers overwritten_by(const Stmt& stage) {
  const auto [loops, inner] = opened(stage);
  const auto* block = inner.as<Block>();
  if (!block || !is_int(block->predicate, 1) || block->bindings != point_of(loops)) return {};
  Exprs point;
  Exprs extents;
  for (size_t i = 0; i < loops.size(); ++i) {
    if (block->axes[i]->role == AxisKind::kReduce) continue;
    point.emplace_back(block->axes[i]->var);
    extents.push_back(loops[i].extent);
  }
  Buffers buffers;
  const Stmt first = block->init ? block->init : block->body;
  for (const Stmt& s : statements_of(first)) {
    const auto* write = s.as<Store>();
    if (write && write->indices == point && same(write->buffer->shape, extents) &&
        !has(buffers_read(stage), write->buffer)) {
      buffers.push_back(write->buffer);
    }
  }
  return buffers;
}

class Describer {
 public:
  explicit Describer(const PrimFuncRef& func) : func_(func), slots_(func->params) {
    for (const NodeRef& item : definitions(*func)) {
      if (has(func->params, item)) continue;
      result_.sizes.push_back(downcast<Var>(item));
      result_.signature.sizes.push_back(item.as<Var>()->name);
      slots_.push_back(item);
    }
    const auto* scope = func->body.as<Allocate>();
    const bool may_return = func->has_effects && contains<Return>(func);
    std::unordered_set<BufferRef> overwritten;
    for (const Stmt& stage : statements_of(scope ? scope->body : func->body)) {
      for (const BufferRef& buffer : may_return ? Buffers{} : overwritten_by(stage))
        overwritten.insert(buffer);
      for (const BufferRef& buffer : buffers_written(stage)) written_.insert(buffer);
      for_each<Buffer>(stage, [&](const Buffer& buffer) {
        if (!overwritten.contains(&buffer)) read_.insert(&buffer);
      });
    }
  }

  Interface describe() {
    Signature& signature = result_.signature;
    signature.name = func_->name;
    signature.result = result_of(*func_);
    for (const NodeRef& param : func_->params) signature.parameters.push_back(parameter(param));
    for (const VarRef& size : result_.sizes) {
      if (bound_sizes_.contains(size)) continue;
      fail(ErrorKind::kValue, "the size '", size->name,
           "' cannot be worked out from any parameter's ",
           "shape: make it a whole extent of one, or list it as a parameter");
    }
    for (const auto& requirement : func_->requirements) {
      signature.preconditions.push_back({derived_slot(requirement->condition),
                                         error_kind(requirement->error), requirement->message});
    }
    signature.derived_count = static_cast<int32_t>(derived_.size());

    const BufferRef output =
        make<Buffer>("derived", kInt64, Exprs{index_constant(signature.derived_count)}, "global");
    Stmts stores;
    for (const Expr& value : derived_) {
      stores.push_back(store(output, {index_constant(std::ssize(stores))}, cast(kInt64, value)));
    }
    slots_.emplace_back(output);
    result_.derive =
        make<PrimFunc>(func_->name + "_derive", slots_, Requirements{}, sequence(stores));
    return std::move(result_);
  }

 private:
  Parameter parameter(const NodeRef& param) {
    if (const auto* scalar = param.as<Var>())
      return {scalar->name, scalar->declared, false, false, false, {}};
    const BufferRef buffer = param.as<Buffer>();
    return {buffer->name,
            buffer->dtype,
            true,
            read_.contains(buffer),
            written_.contains(buffer),
            transformed(buffer->shape, [this](const Expr& extent) { return dimension(extent); })};
  }

  /// An extent of the form `scale * size + offset` lets a call solve for the size. Any other
  /// symbolic extent is a derived value, which the call only checks.
  Dimension dimension(const Expr& extent) {
    const auto form = arith::Polynomial::of(extent);
    Dimension dimension{Dimension::kConstant, 1, form.constant(), to_string(extent)};
    if (form.terms().empty()) return dimension;
    const arith::Polynomial::Term& term = form.terms()[0];
    if (form.terms().size() > 1 || term.factors.size() > 1 || term.coefficient < 0 ||
        !term.factors[0].as<Var>()) {
      return {derived_slot(extent), 1, 0, dimension.text};
    }
    bound_sizes_.insert(term.factors[0]);
    dimension.slot = static_cast<int32_t>(std::find(slots_.begin(), slots_.end(), term.factors[0]) -
                                          slots_.begin());
    dimension.scale = term.coefficient;
    return dimension;
  }

  int32_t derived_slot(const Expr& value) {
    derived_.push_back(value);
    return static_cast<int32_t>(slots_.size() + derived_.size() - 1);
  }

  const PrimFuncRef& func_;
  std::vector<NodeRef> slots_;
  std::unordered_set<BufferRef> read_;
  std::unordered_set<BufferRef> written_;
  std::unordered_set<NodeRef> bound_sizes_;
  Exprs derived_;
  Interface result_;
};

}  // namespace

Interface interface_of(const PrimFuncRef& func) { return Describer(func).describe(); }

PrimFuncRef on_slots(const PrimFuncRef& func, const Vars& sizes) {
  const DType wide = result_of(*func).is_float() ? kFloat64 : kInt64;
  const BufferRef result = make<Buffer>("result", wide, Exprs{}, "global");
  return with(*func, [&](PrimFunc& f) {
    f.params.insert(f.params.end(), sizes.begin(), sizes.end());
    f.params.emplace_back(result);
    if (!f.body->has_effects) return;
    f.body = rewrite<Return>(f.body, [&](const Return& exit) {
      return exit.value ? sequence({store(result, {}, cast(wide, exit.value)), make<Return>()})
                        : nullptr;
    });
  });
}

}  // namespace tenloom::lower

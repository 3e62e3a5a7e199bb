#include "graph/arguments.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/function.h"
#include "ir/index.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// The extents of an address, without the leading ones that `parameter` has no axes for.
Exprs extents_for(const Buffer& parameter, const Address& place) {
  Exprs extents = place.origin.empty() ? place.buffer->shape : place.extents;
  while (extents.size() > parameter.shape.size() && is_int(extents[0], 1))
    extents.erase(extents.begin());
  return extents;
}

/// The subscripts in the caller's buffer of an element of `parameter`.
Exprs located(const Buffer& parameter, const Exprs& indices, const Address& place) {
  Exprs result = place.origin;
  if (!result.empty()) {
    const size_t fixed = result.size() - indices.size();
    for (size_t d = 0; d < indices.size(); ++d) result[fixed + d] = result[fixed + d] + indices[d];
    return result;
  }
  Expr rest = place.offset + flat_index(parameter, indices);
  result = place.buffer->shape;
  for (size_t d = result.size(); d-- > 1;)
    std::tie(result[d], rest) = std::pair(rest % result[d], rest / result[d]);
  if (!result.empty()) result[0] = rest;
  return result;
}

class Binder {
 public:
  Binder(const PrimFunc& callee, const Exprs& arguments) : callee_(callee) {
    if (arguments.size() != callee.params.size())
      refuse("expected ", callee.params.size(), " arguments, got ", arguments.size());
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const VarRef scalar = callee.params[i].as<Var>()) bind(scalar, arguments[i]);
    }
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (const BufferRef buffer = callee.params[i].as<Buffer>()) bind(buffer, arguments[i]);
    }
    for (const NodeRef& item : definitions(callee)) {
      if (item.as<Var>() && !values_.contains(item))
        refuse("no argument says what the size '", item.as<Var>()->name, "' is");
    }
  }

  Applied run() {
    const PrimFuncRef on_buffers = with(callee_, [](PrimFunc& f) {
      std::erase_if(f.params, [](const NodeRef& param) { return param.as<Var>(); });
    });
    const PrimFuncRef sized = downcast<PrimFunc>(with_exact_values(on_buffers, values_));
    result_.body = sized->body;
    for (size_t i = 0; i < places_.size(); ++i)
      move_to(downcast<Buffer>(sized->params[i]), *places_[i]);
    for (const auto& requirement : sized->requirements)
      check(requirement->condition, requirement->error, requirement->message);
    return std::move(result_);
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(const Parts&... parts) const {
    fail(ErrorKind::kValue, "in a call of '", callee_.name, "': ", parts...);
  }

  void check(const Expr& condition, const std::string& error, const std::string& message) {
    if (arith::can_prove(condition)) return;
    result_.checks.push_back(
        make<Assert>(condition, error, concat("in a call of '", callee_.name, "': ", message)));
  }

  /// A mismatch that is plain already is refused at once.
  void check_argument(const Expr& condition, const std::string& message) {
    if (arith::can_prove(logical_not(condition))) refuse(message);
    check(condition, "ValueError", message);
  }

  void bind(const VarRef& parameter, const Expr& argument) {
    if (argument->dtype == kHandle || (argument->dtype.is_float() && !parameter->dtype.is_float()))
      refuse("expected ", parameter->declared, " for '", parameter->name, "', got ", argument);
    Expr value =
        parameter->dtype.is_index() ? as_index(argument) : cast(parameter->dtype, argument);
    if (value->is_volatile) {
      const VarRef held = make_var(parameter->name, parameter->dtype);
      result_.scalars.push_back({held, std::exchange(value, held)});
    }
    if (parameter->is_size)
      check_argument(le(0, value), concat("the size '", parameter->name, "' cannot be negative"));
    values_[parameter] = value;
  }

  void bind(const BufferRef& parameter, const Expr& argument) {
    const auto* given = argument.as<Address>();
    if (!given || given->buffer->dtype != parameter->dtype)
      refuse("expected a buffer of ", parameter->dtype, " for '", parameter->name, "', got ",
             argument);
    if (!given->writes && has(buffers_written(callee_.body), parameter))
      refuse("'", parameter->name, "' is written, and its argument may only be read");
    if (!given->origin.empty() && !is_int(given->offset, 0))
      refuse("the pointer for '", parameter->name, "' cannot have an offset into a region");
    // The callee may change what the place was worked out from.
    const Expr place = rewrite<Load>(argument, [this](const Load& read) -> Expr {
      return result_.scalars.emplace_back(make_var("start", read.dtype), Expr(&read)).var;
    });
    const Exprs extents = extents_for(*parameter, *places_.emplace_back(place.as<Address>()));
    if (extents.size() != parameter->shape.size() || !is_int(given->offset, 0)) return;
    for (size_t d = 0; d < extents.size(); ++d) {
      if (parameter->shape[d].as<Var>()) values_.try_emplace(parameter->shape[d], extents[d]);
    }
  }

  void check_fit(const Buffer& parameter, const Address& place) {
    const Exprs extents = extents_for(parameter, place);
    const std::string mismatch = concat("expected shape ", tuple_text(parameter.shape), " for '",
                                        parameter.name, "', got ", tuple_text(extents));
    if (place.origin.empty()) {
      return check_argument(
          le(0, place.offset) & le(place.offset + product(parameter.shape), product(extents)),
          concat(mismatch, " from element ", place.offset));
    }
    if (extents.size() != parameter.shape.size()) refuse(mismatch);
    for (size_t d = 0; d < extents.size(); ++d)
      check_argument(eq(extents[d], parameter.shape[d]), mismatch);
  }

  void move_to(const BufferRef& parameter, const Address& place) {
    check_fit(*parameter, place);
    const auto is_zero = [](const Expr& e) { return is_int(e, 0); };
    if (same(parameter->shape, place.buffer->shape) && is_zero(place.offset) &&
        std::ranges::all_of(place.origin, is_zero)) {
      result_.body = substitute(result_.body, {{parameter, place.buffer}});
      return;
    }
    const auto move = [&](BufferRef& buffer, Exprs& indices) {
      if (buffer != parameter) return;
      if (place.origin.empty() && place.buffer->shape.size() != 1 && !indices.empty() &&
          indices.back()->dtype.is_vector())
        refuse("'", parameter->name, "' is used in vectors, and so needs a buffer of its shape");
      indices = located(*parameter, indices, place);
      buffer = place.buffer;
    };
    const auto moved = [&](const Node& node) -> NodeRef {
      const NodeRef n = &node;
      if (n.as<Load>()) return with(*n.as<Load>(), [&](Load& e) { move(e.buffer, e.indices); });
      if (n.as<Store>()) return with(*n.as<Store>(), [&](Store& s) { move(s.buffer, s.indices); });
      if (!n.as<Combine>() || n.as<Combine>()->buffers.size() > 1) return nullptr;
      return with(*n.as<Combine>(), [&](Combine& s) { move(s.buffers[0], s.indices); });
    };
    result_.body = rewrite<Node>(result_.body, moved);
    if (uses(result_.body, parameter)) {
      refuse("'", parameter->name,
             "' is lent to a call or reduced as one of a tuple, and so needs ",
             "a whole buffer of its shape");
    }
  }

  const PrimFunc& callee_;
  Substitution values_;
  std::vector<Ref<const Address>> places_;  // For each buffer parameter.
  Applied result_;
};

}  // namespace

Applied apply_to(const PrimFunc& callee, const Exprs& arguments) {
  return Binder(callee, arguments).run();
}

}  // namespace tenloom::graph

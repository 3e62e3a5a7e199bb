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

/// Where the elements of a buffer parameter lie in a buffer of the caller's.
struct Place {
  /// `argument` is the address or the view that is passed for a parameter with `rank` axes.
  Place(const Expr& argument, size_t rank) {
    const Call* view = as_call(argument, Intrinsic::kTensorView);
    address = (view ? view->args[0] : argument).as<Address>();
    is_pointer = !view && address->origin.empty();
    extents = is_pointer ? address->buffer->shape : address->extents;
    if (view) {
      // A view's arguments are its address, its extents and then as many strides.
      const auto first_stride = view->args.end() - std::ssize(view->args) / 2;
      extents.assign(view->args.begin() + 1, first_stride);
      strides.assign(first_stride, view->args.end());
    }
    // A slice such as a row has axes of extent 1. They are dropped while the argument has more axes
    // than the parameter.
    for (size_t d = 0; d < extents.size(); ++d) {
      const size_t remaining_rank = axes.size() + extents.size() - d;
      if (!is_int(extents[d], 1) || remaining_rank <= rank) axes.push_back(d);
    }
    extents = transformed(axes, [this](size_t d) { return extents[d]; });
  }

  /// The subscripts in the caller's buffer of an element of `parameter`.
  Exprs locate(const Buffer& parameter, const Exprs& indices) const {
    Exprs result = address->origin;
    if (!result.empty()) {
      for (size_t d = 0; d < axes.size(); ++d) result[axes[d]] = result[axes[d]] + indices[d];
      return result;
    }
    Expr rest = address->offset;
    if (is_pointer) rest = rest + flat_index(parameter, indices);
    for (size_t d = 0; !is_pointer && d < axes.size(); ++d)
      rest = rest + indices[d] * strides[axes[d]];
    // Turn the flat offset back into subscripts.
    const Exprs& shape = address->buffer->shape;
    result.resize(shape.size());
    for (size_t d = shape.size(); d-- > 1;) {
      result[d] = rest % shape[d];
      rest = rest / shape[d];
    }
    if (!result.empty()) result[0] = rest;
    return result;
  }

  /// Whether the parameter is the caller's whole buffer, with the same shape and layout.
  bool is_whole(const Buffer& parameter) const {
    const auto is_zero = [](const Expr& e) { return is_int(e, 0); };
    return same(parameter.shape, address->buffer->shape) && strides.empty() &&
           is_zero(address->offset) && std::ranges::all_of(address->origin, is_zero);
  }

  Ref<const Address> address;
  bool is_pointer = false;   // If so, the parameter may have any shape that fits.
  std::vector<size_t> axes;  // The axes of the region or view that the parameter has.
  Exprs extents;             // The extents of `axes`.
  Exprs strides;             // Empty unless the argument is a view.
};

/// Replaces each symbolic stride by that of the buffer's declared shape. Subscripts refer to that
/// shape, whatever shape lowering gives the buffer.
Expr with_declared_strides(const Expr& e) {
  return rewrite<Call>(e, [](const Call& stride) -> Expr {
    if (stride.op != Intrinsic::kStride) return nullptr;
    const Exprs& shape = stride.args[0].as<Address>()->buffer->shape;
    return product({shape.begin() + as_int(stride.args[1]).value_or(0) + 1, shape.end()});
  });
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
      move_to(downcast<Buffer>(sized->params[i]), places_[i]);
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

  /// Refuses at compile time a condition that is provably false, and otherwise checks it at run
  /// time.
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
    const Call* view = as_call(argument, Intrinsic::kTensorView);
    const auto* given = (view ? view->args[0] : argument).as<Address>();
    if (!given || given->buffer->dtype != parameter->dtype)
      refuse("expected a buffer of ", parameter->dtype, " for '", parameter->name, "', got ",
             argument);
    if (!given->writes && has(buffers_written(callee_.body), parameter))
      refuse("'", parameter->name, "' is written, and its argument may only be read");
    if (!given->origin.empty() && (view || !is_int(given->offset, 0)))
      refuse("the argument for '", parameter->name,
             "' cannot be a view of a region, or lie within one");
    // The callee may overwrite the memory that the argument's subscripts load from, so those loads
    // are done first.
    const Expr fixed =
        rewrite<Load>(with_declared_strides(argument), [this](const Load& read) -> Expr {
          return result_.scalars.emplace_back(make_var("start", read.dtype), Expr(&read)).var;
        });
    const Place& place = places_.emplace_back(fixed, parameter->shape.size());
    if (place.extents.size() != parameter->shape.size() ||
        (place.is_pointer && !is_int(given->offset, 0)))
      return;
    for (size_t d = 0; d < place.extents.size(); ++d) {
      if (parameter->shape[d].as<Var>()) values_.try_emplace(parameter->shape[d], place.extents[d]);
    }
  }

  void check_fit(const Buffer& parameter, const Place& place) {
    const Exprs& extents = place.extents;
    const Expr& offset = place.address->offset;
    const std::string mismatch = concat("expected shape ", tuple_text(parameter.shape), " for '",
                                        parameter.name, "', got ", tuple_text(extents));
    if (place.is_pointer) {
      return check_argument(le(0, offset) & le(offset + product(parameter.shape), product(extents)),
                            concat(mismatch, " from element ", offset));
    }
    if (extents.size() != parameter.shape.size()) refuse(mismatch);
    for (size_t d = 0; d < extents.size(); ++d)
      check_argument(eq(extents[d], parameter.shape[d]), mismatch);
  }

  /// Redirects the body's accesses of `parameter` to the caller's buffer.
  void move_to(const BufferRef& parameter, const Place& place) {
    check_fit(*parameter, place);
    const BufferRef& whole = place.address->buffer;
    if (place.is_whole(*parameter)) {
      result_.body = substitute(result_.body, {{parameter, whole}});
      return;
    }
    const auto move = [&](BufferRef& buffer, Exprs& indices) {
      if (buffer != parameter) return;
      const bool has_vectors = !indices.empty() && indices.back()->dtype.is_vector();
      indices = place.locate(*parameter, indices);
      buffer = whole;
      if (has_vectors && std::any_of(indices.begin(), indices.end() - 1,
                                     [](const Expr& i) { return i->dtype.is_vector(); }))
        refuse("'", parameter->name, "' is used in vectors, and so needs a buffer of its shape");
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
  std::vector<Place> places_;  // For each buffer parameter.
  Applied result_;
};

}  // namespace

Applied apply_to(const PrimFunc& callee, const Exprs& arguments) {
  return Binder(callee, arguments).run();
}

}  // namespace tenloom::graph

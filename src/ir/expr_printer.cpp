// The script text of each kind of expression, chosen so that parsing it rebuilds the same node.
#include "ir/expr_printer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/index.h"
#include "ir/stack.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

constexpr int kOrPrecedence = 1;
constexpr int kAndPrecedence = 2;
constexpr int kNotPrecedence = 3;
// A larger expression prints as "...", since a small DAG can expand to an enormous tree.
constexpr uint32_t kMaxPrintedSize = 1000000;

constexpr auto kReservedNames = std::to_array<std::string_view>(
    {"False",   "None",     "True",     "and",    "as",   "assert", "async",  "await",
     "break",   "class",    "continue", "def",    "del",  "elif",   "else",   "except",
     "finally", "for",      "from",     "global", "if",   "import", "in",     "is",
     "lambda",  "nonlocal", "not",      "or",     "pass", "raise",  "return", "try",
     "while",   "with",     "yield",    "range",  "T",    "I"});

std::string parenthesized(const std::string& text, bool needed) {
  return needed ? concat('(', text, ')') : text;
}

/// Whether as_index or as_guard would rebuild `e` from the same operators on data.
bool is_plain(const Expr& e) {
  if (e->size > kMaxExactSize || e->dtype.is_vector()) return false;
  if (e.as<Var>() || e.as<IntImm>()) return e->dtype == kIndex;
  if (const auto* op = e.as<Binary>()) {
    const bool shifts = op->op == BinaryOp::kShiftLeft || op->op == BinaryOp::kShiftRight;
    return !shifts && is_plain(op->a) && is_plain(op->b);
  }
  const bool chooses = as_call(e, Intrinsic::kSelect) && e->dtype == kIndex;
  return (chooses || as_call(e, Intrinsic::kNot)) &&
         std::ranges::all_of(e.as<Call>()->args, is_plain);
}

/// The operand of `e`, if `e` is exactly the cast that as_index would add to it. Otherwise null.
Expr widened_data(const Expr& e) {
  const Expr data = e.as<Cast>() ? e.as<Cast>()->value : nullptr;
  return data && !data->dtype.is_float() && same(as_index(data), e) ? data : nullptr;
}

std::string int_text(const IntImm& e) {
  if (e.dtype.is_bool()) return e.value != 0 ? "True" : "False";
  if (e.dtype.is_index() || e.dtype == kInt32) return concat(e.value);
  if (e.dtype.is_unsigned()) return concat("T.", e.dtype, '(', static_cast<uint64_t>(e.value), ')');
  return concat("T.", e.dtype, '(', e.value, ')');
}

std::string float_text(const FloatImm& e) {
  std::array<char, 32> digits{};
  char* end = e.dtype.bits == 64
                  ? std::to_chars(digits.begin(), digits.end(), e.value).ptr
                  : std::to_chars(digits.begin(), digits.end(), static_cast<float>(e.value)).ptr;
  std::string text(digits.data(), end);
  if (!std::isfinite(e.value)) {
    text = quoted(text);
  } else if (text.find_first_of(".e") == std::string::npos) {
    text += ".0";
  }
  return concat("T.", e.dtype, '(', text, ')');
}

}  // namespace

std::string identifier(std::string name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  for (char& c : name) {
    if (!is_digit(c) && !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z')) c = '_';
  }
  if (name.empty() || is_digit(name[0])) name.insert(0, "v");
  return has(kReservedNames, name) ? name + '_' : name;
}

std::string quoted(std::string_view text) {
  constexpr std::string_view kHex = "0123456789abcdef";
  std::string literal = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '"' || c == '\\') {
      literal += {'\\', c};
    } else if (byte < 0x20 || byte == 0x7f) {
      literal += {'\\', 'x', kHex[byte / 16], kHex[byte % 16]};
    } else {
      literal += c;
    }
  }
  return literal + '"';
}

const std::string& ExprPrinter::name(const Node& item, const std::string& wanted) {
  const auto [entry, is_new] = names_.try_emplace(&item);
  if (is_new) {
    const std::string base = identifier(wanted);
    entry->second = base;
    if (!taken_.contains(base)) next_suffix_.erase(base);
    while (!taken_.insert(entry->second).second) {
      entry->second = concat(base, '_', ++next_suffix_[base]);
    }
  }
  return entry->second;
}

void ExprPrinter::release(const Node& item) {
  if (const auto entry = names_.extract(&item)) taken_.erase(entry.mapped());
}

std::string ExprPrinter::list(const Exprs& items) {
  return join(items, [this](const Expr& item) { return expr(item); });
}

std::string ExprPrinter::indices(const Exprs& items) {
  return join(items, [this](const Expr& item) { return index(item); });
}

std::string ExprPrinter::shape(const Exprs& extents) {
  return tuple_text(transformed(extents, [this](const Expr& extent) { return index(extent); }));
}

std::string ExprPrinter::element(const BufferRef& buffer, const Exprs& at) {
  return concat(name(buffer), '[', at.empty() ? "()" : indices(at), ']');
}

std::string ExprPrinter::attributes(const Attributes& items) {
  const auto entry = [this](const auto& a) {
    return concat(quoted(a->key), ": ", attribute_value(a->value));
  };
  return concat('{', join(items, entry), '}');
}

std::string ExprPrinter::attribute_value(const NodeRef& value) {
  if (const auto* entry = value.as<Attribute>()) return attributes({entry});
  if (const auto* e = value.as<ExprNode>()) return expr(e);
  // A tuple may hold any node, such as the tensors of a traced function.
  if (!value.as<Tuple>()) return quoted(name_of(value->kind));
  const std::vector<NodeRef>& items = value.as<Tuple>()->items;
  if (!items.empty() && std::ranges::all_of(items, &NodeRef::as<Attribute>)) {
    return attributes(transformed(items, downcast<Attribute, Node>));
  }
  return concat('[', join(items, [this](const NodeRef& item) { return attribute_value(item); }),
                ']');
}

DType ExprPrinter::seen_as(const Var& var) const {
  const auto found = seen_as_.find(&var);
  return found == seen_as_.end() ? var.declared : found->second;
}

bool ExprPrinter::parses_as_int64(const Expr& plain_index) const {
  if (const auto* var = plain_index.as<Var>()) return seen_as(*var) == kInt64;
  if (const auto* op = plain_index.as<Binary>())
    return parses_as_int64(op->a) || parses_as_int64(op->b);
  if (const auto* op = plain_index.as<Call>())
    return parses_as_int64(op->args[1]) || parses_as_int64(op->args[2]);
  return !std::in_range<int32_t>(plain_index.as<IntImm>()->value);
}

const std::string& ExprPrinter::counter(const VarRef& var, const Expr& extent) {
  const Expr data = widened_data(extent);
  const bool is_int64 = is_plain(extent) ? parses_as_int64(extent) : data && data->dtype == kInt64;
  seen_as_[var.get()] = is_int64 ? kInt64 : kInt32;
  return name(var);
}

const std::string& ExprPrinter::local(const VarRef& var) {
  if (var->dtype == kIndex) seen_as_[var.get()] = kInt64;
  return name(var);
}

std::string ExprPrinter::plain(const Expr& e, int context) {
  descend_into(*e);
  if (const auto* op = e.as<Binary>()) return binary(*op, context, &ExprPrinter::plain);
  if (const Call* negation = as_call(e, Intrinsic::kNot)) {
    return parenthesized("not " + plain(negation->args[0], kNotPrecedence),
                         kNotPrecedence < context);
  }
  if (const auto* op = e.as<Call>()) {
    return concat("T.Select(", join(op->args, [this](const Expr& arg) { return plain(arg, 0); }),
                  ')');
  }
  return e.as<Var>() ? name(downcast<Var>(e)) : int_text(*e.as<IntImm>());
}

std::string ExprPrinter::index(const Expr& e) {
  if (is_plain(e)) return plain(e, 0);
  const Expr data = widened_data(e);
  return expr(data ? data : e);
}

std::string ExprPrinter::guard(const Expr& e) {
  return same(as_guard(e), e) ? condition(e, 0) : concat("T.verbatim(", expr(e), ')');
}

std::string ExprPrinter::condition(const Expr& e, int context) {
  descend_into(*e);
  if (is_plain(e)) return plain(e, context);
  const auto* op = e.as<Binary>();
  const bool joins = op && op->a->dtype == kBool && e->size <= kMaxExactSize;
  return joins ? binary(*op, context, &ExprPrinter::condition) : expr(e, context);
}

std::string ExprPrinter::beside_an_index(const Expr& e, int context) {
  return e.as<IntImm>() ? int_text(*e.as<IntImm>()) : expr(e, context);
}

std::string ExprPrinter::reducer(const Reducer& reducer) {
  const auto names = [this](const Vars& vars) {
    return join(vars, [this](const VarRef& var) { return name(var); });
  };
  const std::string parameters = concat(names(reducer.lhs), ", ", names(reducer.rhs));
  const auto function = [&](const Exprs& results) {
    return concat("lambda ", parameters, ": ",
                  results.size() == 1 ? expr(results[0]) : concat('(', list(results), ')'));
  };
  const std::string combiner = function(reducer.result);
  return concat("T.comm_reducer(", combiner, ", [", list(reducer.identity), ']',
                reducer.merge.empty() ? "" : ", merge=" + function(reducer.merge), ')');
}

std::string ExprPrinter::binary(const Binary& e, int context, Operand operand) {
  std::string_view symbol = info(e.op).symbol;
  int precedence = info(e.op).precedence;
  // In script `and` and `or` short-circuit if their right side reads memory, and Binary does not.
  if (e.dtype.is_bool() && (e.op == BinaryOp::kAnd || e.op == BinaryOp::kOr) && !e.b->is_volatile) {
    symbol = e.op == BinaryOp::kAnd ? "and" : "or";
    precedence = e.op == BinaryOp::kAnd ? kAndPrecedence : kOrPrecedence;
  } else if (e.op == BinaryOp::kDiv && !e.dtype.is_float()) {
    symbol = "truncdiv";
    precedence = 0;
  }
  const std::string left = (this->*operand)(e.a, precedence + (is_comparison(e.op) ? 1 : 0));
  const std::string right = (this->*operand)(e.b, precedence + 1);
  if (precedence == 0) return concat("T.", symbol, '(', left, ", ", right, ')');
  return parenthesized(concat(left, ' ', symbol, ' ', right), precedence < context);
}

// If either side loads, the parser makes a Select an if_then_else and applies as_guard to the
// condition. `T.verbatim` prevents that.
std::string ExprPrinter::choice(const Call& e) {
  const bool loads = contains<Load>(e.args[1]) || contains<Load>(e.args[2]);
  std::string test = loads && e.op == Intrinsic::kIfThenElse ? guard(e.args[0]) : expr(e.args[0]);
  if (loads && e.op == Intrinsic::kSelect) test = concat("T.verbatim(", test, ')');
  return concat("T.", info(e.op).name, '(', test, ", ", list({e.args[1], e.args[2]}), ')');
}

std::string ExprPrinter::conversion(const Cast& e) {
  const auto* var = e.value.as<Var>();
  if (var && var->dtype == kIndex && seen_as(*var) == e.dtype) return name(var);
  return concat("T.Cast(", quoted(e.dtype.name()), ", ", expr(e.value), ')');
}

std::string ExprPrinter::address(const Address& e) {
  std::string text = concat(name(e.buffer), ".access_ptr(", quoted(e.writes ? "rw" : "r"));
  if (!is_int(e.offset, 0)) text += ", offset=" + index(e.offset);
  if (e.origin.empty()) return text + ')';
  text += ", origin=" + shape(e.origin);
  return concat(text, ", extents=", shape(e.extents), ')');
}

std::string ExprPrinter::call(const Call& e, int context) {
  if (e.op == Intrinsic::kNot) {
    return parenthesized("not " + expr(e.args[0], kNotPrecedence), kNotPrecedence < context);
  }
  if (e.op == Intrinsic::kIfThenElse || e.op == Intrinsic::kSelect) return choice(e);
  if (e.op == Intrinsic::kCallPacked || e.op == Intrinsic::kCallFunction)
    return concat("T.", info(e.op).name, '(', list(e.args), ", dtype=", quoted(e.dtype.name()),
                  ')');
  const bool shows_dtype = e.op == Intrinsic::kReinterpret || e.op == Intrinsic::kCallExtern;
  const std::string dtype = shows_dtype ? quoted(e.dtype.name()) + ", " : "";
  return concat("T.", info(e.op).name, '(', dtype, list(e.args), ')');
}

std::string ExprPrinter::reduce(const Reduce& e) {
  std::string text = concat("T.reduce(", reducer(*e.combiner));
  text += concat(", source=[", list(e.source), "], init=[");
  text += concat(list(e.init), "], axis=[");
  text += join(e.axis, [this](const AxisRef& axis) { return name(axis->var); });
  return concat(text, "], condition=", expr(e.condition), ", value_index=", e.value_index, ')');
}

std::string ExprPrinter::expr(const Expr& e, int context) {
  descend_into(*e);
  if (e->size > kMaxPrintedSize) return "...";
  if (e->dtype == kIndex && is_plain(e)) return concat("T.index(", plain(e, 0), ')');
  switch (e->kind) {
    case Kind::kIntImm: return int_text(*e.as<IntImm>());
    case Kind::kFloatImm: return float_text(*e.as<FloatImm>());
    case Kind::kStringImm: return quoted(e.as<StringImm>()->value);
    case Kind::kVar: return name(downcast<Var>(e));
    case Kind::kCast: return conversion(*e.as<Cast>());
    case Kind::kBinary: return binary(*e.as<Binary>(), context, &ExprPrinter::beside_an_index);
    case Kind::kCall: return call(*e.as<Call>(), context);
    case Kind::kLoad: {
      const Load& load = *e.as<Load>();
      if (!load.mask) return element(load.buffer, load.indices);
      const std::string place = concat(name(load.buffer), ".vload([", indices(load.indices));
      return concat(place, "], predicate=", expr(load.mask), ')');
    }
    case Kind::kLet: {
      const Let& let = *e.as<Let>();
      const std::string value = expr(let.value);
      const std::string var = local(let.var);
      const std::string body = expr(let.body);
      release(*let.var);
      return concat("T.let(", value, ", lambda ", var, ": ", body, ')');
    }
    case Kind::kRamp:
      return concat("T.Ramp(", list({e.as<Ramp>()->base, e.as<Ramp>()->stride}), ", ",
                    e->dtype.lanes, ')');
    case Kind::kBroadcast:
      return concat("T.Broadcast(", expr(e.as<Broadcast>()->value), ", ", e->dtype.lanes, ')');
    case Kind::kShuffle:
      return concat("T.Shuffle([", list(e.as<Shuffle>()->vectors), "], [",
                    list(e.as<Shuffle>()->indices), "])");
    case Kind::kAddress: return address(*e.as<Address>());
    case Kind::kReduce: return reduce(*e.as<Reduce>());
    case Kind::kTensorRead: {
      const TensorRead& read = *e.as<TensorRead>();
      return concat(identifier(read.producer->op->name), '[',
                    read.indices.empty() ? "()" : list(read.indices), ']');
    }
    default: bug("a ", name_of(e->kind), " is not an expression");
  }
}

}  // namespace tenloom::ir

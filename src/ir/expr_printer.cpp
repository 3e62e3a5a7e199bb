#include "ir/expr_printer.h"

#include <array>
#include <charconv>
#include <cmath>

#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

constexpr int kOrPrecedence = 1;
constexpr int kAndPrecedence = 2;
constexpr int kNotPrecedence = 3;
// Sharing can make a small graph an enormous tree.
constexpr uint32_t kMaxPrintedSize = 1000000;

constexpr auto kReservedNames = std::to_array<std::string_view>(
    {"False",   "None",     "True",     "and",    "as",   "assert", "async",  "await",
     "break",   "class",    "continue", "def",    "del",  "elif",   "else",   "except",
     "finally", "for",      "from",     "global", "if",   "import", "in",     "is",
     "lambda",  "nonlocal", "not",      "or",     "pass", "raise",  "return", "try",
     "while",   "with",     "yield",    "range",  "T"});

std::string identifier(std::string name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  for (char& c : name) {
    if (!is_digit(c) && !(c >= 'a' && c <= 'z') && !(c >= 'A' && c <= 'Z')) c = '_';
  }
  if (name.empty() || is_digit(name[0])) name.insert(0, "v");
  return has(kReservedNames, name) ? name + '_' : name;
}

std::string parenthesized(const std::string& text, bool needed) {
  return needed ? concat('(', text, ')') : text;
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

std::string ExprPrinter::tuple(const Exprs& items) {
  return tuple_text(transformed(items, [this](const Expr& item) { return expr(item); }));
}

std::string ExprPrinter::element(const BufferRef& buffer, const Exprs& indices) {
  return concat(name(buffer), '[', indices.empty() ? "()" : list(indices), ']');
}

std::string ExprPrinter::reducer(const Reducer& reducer) {
  const auto names = [this](const Vars& vars) {
    return join(vars, [this](const VarRef& var) { return name(var); });
  };
  const std::string parameters = concat(names(reducer.lhs), ", ", names(reducer.rhs));
  return concat("T.comm_reducer(lambda ", parameters, ": ",
                reducer.result.size() == 1 ? expr(reducer.result[0]) : tuple(reducer.result), ", [",
                list(reducer.identity), "])");
}

std::string ExprPrinter::binary(const Binary& e, int context) {
  std::string_view symbol = info(e.op).symbol;
  int precedence = info(e.op).precedence;
  if (e.dtype.is_bool() && (e.op == BinaryOp::kAnd || e.op == BinaryOp::kOr)) {
    symbol = e.op == BinaryOp::kAnd ? "and" : "or";
    precedence = e.op == BinaryOp::kAnd ? kAndPrecedence : kOrPrecedence;
  } else if (e.op == BinaryOp::kDiv && !e.dtype.is_float()) {
    symbol = "truncdiv";
    precedence = 0;
  }
  if (precedence == 0) return concat("T.", symbol, '(', list({e.a, e.b}), ')');
  const std::string left = expr(e.a, precedence + (is_comparison(e.op) ? 1 : 0));
  return parenthesized(concat(left, ' ', symbol, ' ', expr(e.b, precedence + 1)),
                       precedence < context);
}

std::string ExprPrinter::call(const Call& e, int context) {
  if (e.op == Intrinsic::kNot) {
    return parenthesized("not " + expr(e.args[0], kNotPrecedence), kNotPrecedence < context);
  }
  if (e.op == Intrinsic::kCallPacked)
    return concat("T.call_packed(", list(e.args), ", dtype=", quoted(e.dtype.name()), ')');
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
  if (e->size > kMaxPrintedSize) return "...";
  switch (e->kind) {
    case Kind::kIntImm: return int_text(*e.as<IntImm>());
    case Kind::kFloatImm: return float_text(*e.as<FloatImm>());
    case Kind::kStringImm: return quoted(e.as<StringImm>()->value);
    case Kind::kVar: return name(downcast<Var>(e));
    case Kind::kCast:
      return concat("T.Cast(", quoted(e->dtype.name()), ", ", expr(e.as<Cast>()->value), ')');
    case Kind::kBinary: return binary(*e.as<Binary>(), context);
    case Kind::kCall: return call(*e.as<Call>(), context);
    case Kind::kLoad: {
      const Load& load = *e.as<Load>();
      if (!load.mask) return element(load.buffer, load.indices);
      const std::string place = concat(name(load.buffer), ".vload([", list(load.indices));
      return concat(place, "], predicate=", expr(load.mask), ')');
    }
    case Kind::kLet: {
      const Let& let = *e.as<Let>();
      const std::string value = expr(let.value);
      const std::string var = name(let.var);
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
    case Kind::kAddress: {
      const Address& address = *e.as<Address>();
      const std::string pointer =
          concat(name(address.buffer), ".access_ptr(", quoted(address.writes ? "rw" : "r"));
      return concat(pointer, ", offset=", expr(address.offset), ')');
    }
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

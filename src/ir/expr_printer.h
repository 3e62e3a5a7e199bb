// Printing expressions as script.
#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/nodes.h"

namespace tenloom::ir {

/// `text` as a Python string literal.
std::string quoted(std::string_view text);
/// `name` made into a valid Python identifier that is not reserved by Python or by script.
std::string identifier(std::string name);

/// Writes expressions as script, and gives each variable and buffer a unique identifier.
///
/// In script an index variable is data, and the parser converts subscripts, extents and guards to
/// the index type (ir/index.h). So an index is written plainly where that conversion would rebuild
/// it, and inside `T.index` elsewhere.
class ExprPrinter {
 public:
  /// The text of `e`, in parentheses if its precedence in Python is below `context`.
  std::string expr(const Expr& e, int context = 0);
  /// The text of `e` in a position where the parser applies as_index or as_guard, respectively.
  std::string index(const Expr& e);
  std::string guard(const Expr& e);
  std::string list(const Exprs& items);
  std::string indices(const Exprs& items);
  std::string shape(const Exprs& extents);
  std::string attributes(const Attributes& items);
  std::string attribute_value(const NodeRef& value);
  std::string element(const BufferRef& buffer, const Exprs& at);
  std::string reducer(const Reducer& reducer);

  const std::string& name(const Node& item, const std::string& wanted);
  const std::string& name(const VarRef& var) { return name(*var, var->name); }
  const std::string& name(const BufferRef& buffer) { return name(*buffer, buffer->name); }
  /// Names a loop or axis variable. The parser infers its dtype from the text of `extent`.
  const std::string& counter(const VarRef& var, const Expr& extent);
  /// Names the variable of a Let or a Bind.
  const std::string& local(const VarRef& var);
  /// Lets later items reuse the identifier of one whose scope has ended.
  void release(const Node& item);

 private:
  using Operand = std::string (ExprPrinter::*)(const Expr&, int);

  /// The dtype that the parser will give to `var` where it is used as data.
  DType seen_as(const Var& var) const;
  bool parses_as_int64(const Expr& plain_index) const;
  std::string plain(const Expr& e, int context);
  std::string condition(const Expr& e, int context);
  std::string beside_an_index(const Expr& e, int context);
  std::string binary(const Binary& e, int context, Operand operand);
  std::string choice(const Call& e);
  std::string conversion(const Cast& e);
  std::string address(const Address& e);
  std::string call(const Call& e, int context);
  std::string reduce(const Reduce& e);

  std::unordered_map<const Node*, std::string> names_;
  std::unordered_map<const Var*, DType> seen_as_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> next_suffix_;
};

}  // namespace tenloom::ir

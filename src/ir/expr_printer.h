#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/nodes.h"

namespace tenloom::ir {

/// A Python string literal.
std::string quoted(std::string_view text);
/// The nearest Python identifier that script leaves free.
std::string identifier(std::string name);

/// Writes expressions as script, and gives each variable and buffer an identifier of its own.
///
/// In script an index variable is data, and the parser makes subscripts, extents and guards exact
/// (ir/index.h). So an index is written plainly where that would rebuild it, and else in `T.index`.
class ExprPrinter {
 public:
  /// In parentheses if it binds less tightly than `context`, a precedence of Python's.
  std::string expr(const Expr& e, int context = 0);
  /// For where the parser applies as_index, and as_guard.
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
  /// Names a variable that counts up to `extent`, from whose text the parser takes its dtype.
  const std::string& counter(const VarRef& var, const Expr& extent);
  /// Names the variable of a Let or a Bind.
  const std::string& local(const VarRef& var);
  /// Lets later items reuse the identifier of one whose scope has ended.
  void release(const Node& item);

 private:
  using Operand = std::string (ExprPrinter::*)(const Expr&, int);

  DType seen_as(const Var& var) const;
  bool is_wide(const Expr& plain_index) const;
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

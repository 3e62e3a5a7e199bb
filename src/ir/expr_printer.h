#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>

#include "ir/nodes.h"

namespace tenloom::ir {

/// A Python string literal.
std::string quoted(std::string_view text);

/// Writes expressions as script, and gives each variable and buffer an identifier of its own.
class ExprPrinter {
 public:
  /// In parentheses if it binds less tightly than `context`, a precedence of Python's.
  std::string expr(const Expr& e, int context = 0);
  std::string list(const Exprs& items);
  std::string tuple(const Exprs& items);
  std::string element(const BufferRef& buffer, const Exprs& indices);
  std::string reducer(const Reducer& reducer);

  const std::string& name(const Node& item, const std::string& wanted);
  const std::string& name(const VarRef& var) { return name(*var, var->name); }
  const std::string& name(const BufferRef& buffer) { return name(*buffer, buffer->name); }
  /// Lets later items reuse the identifier of one whose scope has ended.
  void release(const Node& item);

 private:
  std::string binary(const Binary& e, int context);
  std::string call(const Call& e, int context);
  std::string reduce(const Reduce& e);

  std::unordered_map<const Node*, std::string> names_;
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> next_suffix_;
};

}  // namespace tenloom::ir

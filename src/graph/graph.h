// A function as the steps that it takes. Kernels and whole models are both such graphs.
//
// A graph is a view of a function's statements, and turns back into them. So it needs no printer,
// verifier or format of its own.
#pragma once

#include <string>
#include <variant>

#include "graph/run.h"
#include "ir/scopes.h"

namespace tenloom::graph {

struct Step;

struct Region {
  std::vector<Step> steps;
  /// Those that were declared here. Any buffer that no region declares is local to where it is
  /// used.
  ir::Buffers temporaries = {};
};

/// Code that rewrites leave alone: a call out, a write to a part, or what has been scheduled.
struct Opaque {
  ir::Stmt code;
  std::string label = {};
};

/// A variable for the rest of the region, such as a size that comes from data.
using Size = ir::Binding;

struct Branch {
  ir::Expr condition;
  Region then_case;
  Region else_case;
};

/// Counts up to `limit`. With no counter, it goes on while `limit` is true.
struct Repeat {
  ir::VarRef counter;
  ir::Expr limit;
  Region body;
};

struct Step : std::variant<Nest, Opaque, Size, Branch, Repeat> {
  using variant::variant;

  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(this);
  }
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(this);
  }

  /// For a look at what it uses.
  ir::Stmt code() const;
};
using Steps = std::vector<Step>;

struct Graph {
  /// Whether branches, loops and sizes are steps, or are opaque with all that they hold.
  enum class Control : uint8_t { kOpened, kOpaque };

  explicit Graph(const ir::PrimFuncRef& func, Control control = Control::kOpened);

  /// The function as it now is.
  ir::PrimFuncRef to_function() const;

  ir::PrimFuncRef func;  // As it was given.
  Region body;
};

/// Inner regions first. `outside` are the parameters and the temporaries of the regions around it.
void for_each_region(Graph& graph, ir::FunctionRef<void(Region&, const ir::Buffers& outside)> use);
/// In the order of the text, outer steps before those that they hold.
void for_each_step(Region& region, ir::FunctionRef<void(Step&)> use);

/// Substitutes in all that the steps use and define.
void rename(Region& region, const ir::Substitution& names);

/// In the order of the text.
void replace_runs(Graph& graph, ir::FunctionRef<Steps(Run)> replacement);
void rewrite_runs(Graph& graph, ir::FunctionRef<void(Run&)> rewrite);

/// The buffer parameters.
ir::Buffers buffers_of(const ir::PrimFunc& func);

}  // namespace tenloom::graph

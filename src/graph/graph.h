// A function as a graph of steps: stages, opaque code, sizes, branches and loops. Kernels and whole
// models are both such graphs.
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

/// A sequence of steps: the body of a function, of a branch or of a loop.
struct Region {
  std::vector<Step> steps;
  /// The buffers that were allocated in this region. A buffer that no region declares is local to
  /// the region that uses it.
  ir::Buffers temporaries = {};
};

/// Code that rewrites leave alone: an external call, a write to part of a buffer, or code that is
/// already scheduled.
struct Opaque {
  ir::Stmt code;
  std::string label = {};
};

/// Binds a variable for the rest of the region, such as a size that comes from data.
using Size = ir::Binding;

struct Branch {
  ir::Expr condition;
  Region then_case;
  Region else_case;
};

/// A loop: `for counter in range(limit)`, or `while limit` if `counter` is null.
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

  /// The step as a statement for analysis only: it has no blocks, allocations or bindings of its
  /// own.
  ir::Stmt code() const;
};
using Steps = std::vector<Step>;

struct Graph {
  /// Whether branches, loops and sizes become steps, or stay opaque code along with their bodies.
  enum class Control : uint8_t { kOpened, kOpaque };

  explicit Graph(const ir::PrimFuncRef& func, Control control = Control::kOpened);

  /// The function with the graph's current steps as its body.
  ir::PrimFuncRef to_function() const;

  ir::PrimFuncRef func;  // The function that the graph was made from.
  Region body;
};

/// Visits each region, inner ones first. `outside` are the parameters and the temporaries of the
/// enclosing regions.
void for_each_region(Graph& graph, ir::FunctionRef<void(Region&, const ir::Buffers& outside)> use);
/// Visits each step in program order, a branch or a loop before the steps inside it.
void for_each_step(Region& region, ir::FunctionRef<void(Step&)> use);

/// Substitutes `names` in the region's steps, in definitions as well as in uses.
void rename(Region& region, const ir::Substitution& names);

/// Replaces each run of stages by the steps that `replacement` gives, in program order.
void replace_runs(Graph& graph, ir::FunctionRef<Steps(Run)> replacement);
/// Lets `rewrite` change each run of stages in place.
void rewrite_runs(Graph& graph, ir::FunctionRef<void(Run&)> rewrite);

/// The buffer parameters.
ir::Buffers buffers_of(const ir::PrimFunc& func);

}  // namespace tenloom::graph

#include "graph/graph.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "ir/build.h"

namespace tenloom::graph {

using namespace ir;

namespace {

Region region_of(const Stmt& body, Graph::Control control);

/// A stage of a scan computes only the row of the current time step: its first axis is bound to
/// that row, inside a loop of extent 1. Moving the row from the binding into the subscripts makes
/// it an ordinary stage. Returns null for any other loop.
///
///     for r in 1: block(v = t + r): S[v] = ...   ->   for r in 1: block(v = r): S[t] = ...
Stmt with_row_in_subscripts(const For& row) {
  if (!is_int(row.extent, 1)) return nullptr;
  Stmt inner = row.body;
  while (inner.as<For>()) inner = Stmt(inner.as<For>()->body);
  const auto* block = inner.as<Block>();
  if (!block || block->axes.empty() || block->axes[0]->role != AxisKind::kSpatial ||
      block->bindings[0] == row.var || !uses(block->bindings[0], row.var))
    return nullptr;
  const Substitution at_row{
      {block->axes[0]->var, substitute(block->bindings[0], {{row.var, index_constant(0)}})}};
  const Stmt plain = with(*block, [&](Block& b) {
    b.axes[0] = with(*b.axes[0], [&](Axis& axis) { axis.extent = row.extent; });
    b.bindings[0] = row.var;
    for (AxisRef& axis : std::span(b.axes).subspan(1)) axis = substitute(axis, at_row);
    for (Stmt* code : {&b.init, &b.body}) *code = substitute(*code, at_row);
  });
  const Stmt nest =
      rewrite<Block>(Stmt(&row), [&](const Block& b) { return &b == block ? plain : nullptr; });
  return as_stage(nest) ? nest : nullptr;
}

bool holds_a_stage(const Stmt& s) {
  if (Nest::of_stage(s)) return true;
  bool found = false;
  if (s.as<Block>() || (s.as<For>() && s.as<For>()->mode != LoopKind::kSerial)) return false;
  for_each_child(*s, [&](const Node& child) {
    if (!found && StmtNode::includes(child))
      found = holds_a_stage(static_cast<const StmtNode*>(&child));
  });
  return found;
}

/// Appends the steps of `s` to the region. `is_last` says that nothing follows `s` there, which a
/// binding needs in order to become a Size.
void add_steps(const Stmt& s, bool is_last, Graph::Control control, Region& region) {
  if (const auto* scope = s.as<Allocate>()) {
    std::ranges::copy(scope->buffers, std::back_inserter(region.temporaries));
    return add_steps(scope->body, is_last, control, region);
  }
  if (const auto* parts = s.as<Seq>()) {
    for (const Stmt& part : parts->seq)
      add_steps(part, is_last && &part == &parts->seq.back(), control, region);
    return;
  }
  Steps& steps = region.steps;
  if (std::optional<Nest> stage = as_stage(s)) {
    steps.emplace_back(std::move(*stage));
    return;
  }
  const bool opens = control == Graph::Control::kOpened && !Nest::of_stage(s) && holds_a_stage(s) &&
                     !(s->has_effects && contains<Return>(s));
  if (const auto* binding = s.as<Bind>(); opens && binding && is_last) {
    steps.emplace_back(Size{binding->var, binding->value});
    add_steps(binding->body, true, control, region);
  } else if (const auto* branch = s.as<If>(); opens && branch) {
    steps.emplace_back(Branch{branch->condition, region_of(branch->then_case, control),
                              region_of(branch->else_case, control)});
  } else if (const auto* loop = s.as<For>(); opens && loop && loop->attributes.empty()) {
    steps.emplace_back(Repeat{loop->var, loop->extent, region_of(loop->body, control)});
  } else if (const auto* open_loop = s.as<While>(); opens && open_loop) {
    steps.emplace_back(Repeat{nullptr, open_loop->condition, region_of(open_loop->body, control)});
  } else {
    steps.emplace_back(Opaque{s});
  }
}

Region region_of(const Stmt& body, Graph::Control control) {
  Region region;
  if (body) add_steps(body, true, control, region);
  return region;
}

Stmt statement_of(const Step& step, FunctionRef<Stmt(const Region&)> statement_of_region) {
  if (const auto* stage = step.as<Nest>()) return stage->to_stmt();
  if (const auto* branch = step.as<Branch>()) {
    return if_then(
        branch->condition, statement_of_region(branch->then_case),
        branch->else_case.steps.empty() ? nullptr : statement_of_region(branch->else_case));
  }
  const auto* loop = step.as<Repeat>();
  if (!loop) return step.as<Opaque>()->code;
  const Stmt body = statement_of_region(loop->body);
  return loop->counter ? wrap({{loop->counter, loop->limit}}, body)
                       : Stmt(make<While>(loop->limit, body));
}

Stmt statement_of(const Region& region, const Buffers& outside) {
  const Buffers around = joined({outside, region.temporaries});
  std::vector<StmtOrBinding> sequels;
  Stmts code;
  for (const Step& step : region.steps) {
    const auto* size = step.as<Size>();
    const auto of_inner = [&](const Region& inner) { return statement_of(inner, around); };
    code.push_back(size ? step.code() : statement_of(step, of_inner));
    sequels.push_back(size ? StmtOrBinding(*size) : code.back());
  }
  Buffers temporaries;
  for (const NodeRef& item : free_items(sequence(code))) {
    if (item.as<Buffer>() && !has(outside, item)) temporaries.emplace_back(item.as<Buffer>());
  }
  return in_scopes(sequels, temporaries);
}

std::vector<Region*> regions_in(Step& step) {
  if (auto* branch = step.as<Branch>()) return {&branch->then_case, &branch->else_case};
  if (auto* loop = step.as<Repeat>()) return {&loop->body};
  return {};
}

void visit_regions(Region& region, const Buffers& outside,
                   FunctionRef<void(Region&, const Buffers&)> use) {
  for (Step& step : region.steps) {
    for (Region* inner : regions_in(step))
      visit_regions(*inner, joined({outside, region.temporaries}), use);
  }
  use(region, outside);
}

/// A run ends at a step that is not a stage, and at a stage that writes a buffer which the run has
/// already used.
void replace_runs_in(Region& region, const Buffers& outside, FunctionRef<Steps(Run)> replacement) {
  const Stmts code = transformed(region.steps, [](const Step& step) { return step.code(); });
  Lifetimes lives = lifetimes_in(code);
  Steps steps;
  Run run;
  std::unordered_set<BufferRef> touched;
  const auto finish_run = [&](size_t end) {
    if (run.stages.empty()) return;
    for (const BufferRef& buffer : std::exchange(touched, {})) {
      const auto [first, last] = lives[buffer];
      if (first < end - run.stages.size() || last >= end || has(outside, buffer))
        run.shared.push_back(buffer);
    }
    std::ranges::move(replacement(std::exchange(run, {})), std::back_inserter(steps));
  };
  for (size_t i = 0; i < code.size(); ++i) {
    Step& step = region.steps[i];
    const auto is_touched = [&](const BufferRef& buffer) { return touched.contains(buffer); };
    if (!step.as<Nest>() || std::ranges::any_of(buffers_written(code[i]), is_touched))
      finish_run(i);
    if (step.as<Nest>()) {
      for_each<Buffer>(code[i], [&](const Buffer& buffer) { touched.insert(&buffer); });
      run.stages.push_back(std::move(*step.as<Nest>()));
      continue;
    }
    for (Region* inner : regions_in(step))
      replace_runs_in(*inner, joined({outside, region.temporaries}), replacement);
    steps.push_back(std::move(step));
  }
  finish_run(code.size());
  region.steps = std::move(steps);
}

}  // namespace

Stmt Step::code() const {
  if (const auto* stage = as<Nest>()) return stage->code();
  if (const auto* size = as<Size>()) return make<Evaluate>(size->value);
  return statement_of(*this, [](const Region& region) {
    return sequence(transformed(region.steps, [](const Step& step) { return step.code(); }));
  });
}

Graph::Graph(const PrimFuncRef& func, Control control)
    : func(func),
      body(region_of(control == Control::kOpened ? rewrite<For>(func->body, with_row_in_subscripts)
                                                 : func->body,
                     control)) {}

PrimFuncRef Graph::to_function() const {
  return with(*func, [this](PrimFunc& f) { f.body = statement_of(body, buffers_of(f)); });
}

void for_each_region(Graph& graph, FunctionRef<void(Region&, const Buffers&)> use) {
  visit_regions(graph.body, buffers_of(*graph.func), use);
}

void for_each_step(Region& region, FunctionRef<void(Step&)> use) {
  for (Step& step : region.steps) {
    use(step);
    for (Region* inner : regions_in(step)) for_each_step(*inner, use);
  }
}

void rename(Region& region, const Substitution& names) {
  const auto change = [&](auto& code) {
    using Own = std::remove_reference_t<decltype(*code)>;
    if (code) code = downcast<std::remove_const_t<Own>>(substitute_node(code, names));
  };
  std::ranges::for_each(region.temporaries, change);
  for (Step& step : region.steps) {
    if (auto* stage = step.as<Nest>()) {
      change(stage->init);
      change(stage->body);
      for (Loop& loop : stage->loops) change(loop.extent);
    } else if (auto* size = step.as<Size>()) {
      change(size->var);
      change(size->value);
    } else if (auto* loop = step.as<Repeat>()) {
      change(loop->counter);
      change(loop->limit);
    } else if (auto* branch = step.as<Branch>()) {
      change(branch->condition);
    } else {
      change(step.as<Opaque>()->code);
    }
    for (Region* inner : regions_in(step)) rename(*inner, names);
  }
}

void replace_runs(Graph& graph, FunctionRef<Steps(Run)> replacement) {
  replace_runs_in(graph.body, buffers_of(*graph.func), replacement);
}

void rewrite_runs(Graph& graph, FunctionRef<void(Run&)> rewrite) {
  replace_runs(graph, [&](Run run) {
    rewrite(run);
    return Steps(std::make_move_iterator(run.stages.begin()),
                 std::make_move_iterator(run.stages.end()));
  });
}

Buffers buffers_of(const PrimFunc& func) {
  Buffers buffers;
  for (const NodeRef& param : func.params) {
    if (param.as<Buffer>()) buffers.emplace_back(param.as<Buffer>());
  }
  return buffers;
}

}  // namespace tenloom::graph

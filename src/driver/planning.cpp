#include "driver/planning.h"

#include <algorithm>

#include "arith/accesses.h"
#include "driver/assembler.h"
#include "graph/rewrites.h"
#include "graph/roles.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::driver {

using namespace ir;
using graph::Role;

namespace {

using Items = std::vector<NodeRef>;

Items as_items(const Buffers& buffers) { return {buffers.begin(), buffers.end()}; }

/// Generated code may assume that a size is not negative, so two kernels are interchangeable only
/// if the same operands are sizes.
bool is_size(const NodeRef& item) { return item.as<Var>() && item.as<Var>()->is_size; }

ModelPlan::Entry entry_of(const BufferRef& buffer) {
  return {buffer->name, buffer->dtype,
          transformed(buffer->shape, [](const Expr& n) { return as_int(n).value_or(-1); })};
}

class Planner {
 public:
  Planner(graph::Graph& graph, const graph::Constants& constants)
      : graph_(graph), func_(*graph.func), constants_(constants), roles_(func_) {}

  PlannedModel run() {
    graph::Region at_load = take_constant_kernels();
    const Buffers constants = constants_read();
    graph::add_version_for_ones(graph_, constants_);
    describe_tensors(constants);
    const auto kernel_for = [this](const Stmt& body, const Items& operands) {
      return kernel_index(body, operands);
    };
    result_.plan.prepare =
        Assembler(at_load, as_items(joined({roles_.buffers(Role::kConstant), constants})),
                  kernel_for)
            .assemble();

    Items inputs = func_.params;
    std::erase_if(inputs, [this](const NodeRef& p) { return roles_.of(p) != Role::kInput; });
    record_written_inputs(inputs);
    Items sizes = definitions(func_);
    std::erase_if(sizes, [this](const NodeRef& item) { return has(func_.params, item); });
    result_.plan.size_count = sizes.size();
    // The sizing kernel's table starts with the symbolic sizes and the outputs' extents.
    Exprs table_values =
        transformed(sizes, [](const NodeRef& size) { return downcast<ExprNode>(size); });
    const Buffers outputs = roles_.buffers(Role::kOutput);
    for (const BufferRef& output : outputs) table_values = joined({table_values, output->shape});
    // The registers are in the order that `ModelPlan::run` documents. The null items at the end
    // reserve those of the outputs' extents.
    Assembler at_call(
        graph_.body,
        joined({inputs, as_items(joined({outputs, constants, roles_.buffers(Role::kState)})), sizes,
                Items(table_values.size() - sizes.size())}),
        kernel_for);
    const auto [table, stores] = table_of(joined({table_values, at_call.bytes_at_call()}));
    inputs.emplace_back(table);
    result_.sizing = make<PrimFunc>(func_.name, inputs, func_.requirements, sequence(stores));
    result_.plan.run = at_call.assemble();
    result_.plan.kernel_count = result_.kernels.size();
    return std::move(result_);
  }

 private:
  /// Moves the kernels that run once, at load, out of the graph, and returns them.
  graph::Region take_constant_kernels() {
    graph::Region taken;
    graph::for_each_step(graph_.body, [&](graph::Step& step) {
      auto* kernel = step.as<graph::Opaque>();
      const Buffers results = kernel ? arith::outputs_of(kernel->code) : Buffers{};
      if (results.empty() || !constants_.is_loaded(results[0])) return;
      taken.steps.emplace_back(*kernel);
      kernel->code = sequence({});
    });
    graph::for_each_region(graph_, [](graph::Region& region, const Buffers&) {
      std::erase_if(region.steps, [](const graph::Step& step) {
        return step.as<graph::Opaque>() && is_empty(step.code());
      });
    });
    return taken;
  }

  /// The buffers that are ready after loading, and that the remaining steps use.
  Buffers constants_read() const {
    Buffers constants;
    std::unordered_set<BufferRef> seen;
    for (const graph::Step& step : graph_.body.steps) {
      for_each<Buffer>(step.code(), [&](const Buffer& buffer) {
        if (constants_.is_loaded(&buffer) && seen.insert(&buffer).second)
          constants.emplace_back(&buffer);
      });
    }
    return constants;
  }

  void describe_tensors(const Buffers& constants) {
    ModelPlan& plan = result_.plan;
    const Buffers weights = roles_.buffers(Role::kConstant);
    const Buffers states = roles_.buffers(Role::kState);
    std::unordered_set<std::string> taken;
    for (const BufferRef& stored : joined({weights, states})) {
      if (!std::ranges::all_of(stored->shape, is_constant) || !taken.insert(stored->name).second)
        fail(ErrorKind::kValue, "'", stored->name, "' needs a fixed shape and a name of its own");
    }
    plan.weights = transformed(weights, entry_of);
    plan.states = transformed(states, entry_of);
    for (const BufferRef& constant : constants) {
      // A computed constant is renamed until it is unique, since loading matches tensors by name.
      std::string& name = plan.constants.emplace_back(entry_of(constant)).name;
      while (roles_.of(constant) != Role::kConstant && !taken.insert(name).second)
        name += concat('_', plan.constants.size());
    }
    for (const BufferRef& output : roles_.buffers(Role::kOutput)) {
      if (const auto dtype = roles_.held_dtype(*output))
        plan.held_outputs.push_back({static_cast<uint32_t>(plan.outputs.size()), *dtype});
      plan.outputs.push_back(entry_of(output));
    }
  }

  void record_written_inputs(const Items& inputs) {
    const Buffers written = buffers_written(func_.body);
    for (uint32_t i = 0; i < inputs.size(); ++i) {
      if (has(written, inputs[i])) result_.plan.written_inputs.push_back(i);
    }
  }

  /// The index of the kernel with this body. A new kernel is added unless an equal one exists.
  uint32_t kernel_index(const Stmt& body, const Items& operands) {
    Attributes attributes;
    set_attribute(attributes, kTuning, find_attribute(func_.attributes, kTuning));
    const PrimFuncRef func = make<PrimFunc>("kernel", operands, Requirements{}, body, attributes);
    std::vector<uint32_t>& same_hash = by_hash_[structural_hash(func)];
    for (const uint32_t number : same_hash) {
      const PrimFuncRef& known = result_.kernels[number];
      if (structural_equal(known, func) &&
          std::ranges::equal(known->params, operands, {}, is_size, is_size))
        return number;
    }
    result_.kernels.push_back(func);
    return same_hash.emplace_back(result_.kernels.size() - 1);
  }

  graph::Graph& graph_;
  const PrimFunc& func_;
  const graph::Constants& constants_;
  graph::Roles roles_;
  PlannedModel result_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> by_hash_;
};

}  // namespace

PlannedModel plan_model(graph::Graph& graph, const graph::Constants& constants) {
  return Planner(graph, constants).run();
}

}  // namespace tenloom::driver

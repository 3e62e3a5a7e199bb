#include "driver/explanation.h"

#include <algorithm>
#include <unordered_map>

#include "autoschedule/explain.h"
#include "autoschedule/roofline.h"
#include "graph/roles.h"
#include "ir/attributes.h"
#include "ir/constant.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::driver {

using autoschedule::Machine;
using ir::PrimFuncRef;

namespace {

std::string lines(const std::vector<std::string>& notes, std::string_view indent) {
  return join(notes, [&](const std::string& note) { return concat(indent, note); }, "\n");
}

/// Fills in the kernel's stages, operations, bytes and arithmetic cycles. It rewrites the graph
/// itself, since `with_schedule` makes none for a kernel that is not scheduled automatically.
KernelExplanation measured(const PrimFuncRef& func, const Machine& machine) {
  KernelExplanation kernel;
  ir::for_each<ir::Block>(func->body, [&](const ir::Block& block) {
    if (!ir::has(kernel.stages, block.name)) kernel.stages.push_back(block.name);
  });
  graph::Graph graph = rewritten(func, machine);
  const auto work = autoschedule::Workload::of(graph, machine);
  kernel.operations = work.operations;
  kernel.bytes = work.bytes;
  kernel.arithmetic_cycles = work.arithmetic_cycles;
  return kernel;
}

/// The kernels of one call evict each other's data, so their total footprint decides which level of
/// the memory hierarchy serves each of them.
void add_memory_cycles(std::vector<KernelExplanation>& kernels, const Machine& machine) {
  double footprint = 0;
  for (const KernelExplanation& kernel : kernels) footprint += kernel.bytes;
  for (KernelExplanation& kernel : kernels)
    kernel.memory_cycles = autoschedule::memory_cycles(kernel.bytes, footprint, machine);
}

bool is_planned_as_model(const Program& program) {
  const auto has_fixed_shape = [](const ir::BufferRef& buffer) {
    return std::ranges::all_of(buffer->shape, ir::is_constant);
  };
  const graph::Roles roles(*program.functions.at(0));
  return packs_constants(program) &&
         std::ranges::all_of(roles.buffers(graph::Role::kConstant), has_fixed_shape);
}

Explanation explain_function(const PrimFuncRef& original, const Program& program) {
  if (is_planned_as_model({{original}, program.target, program.schedule}))
    return explain_model({{with_named_constants(original)}, program.target});
  const PrimFuncRef func = checked(original, program.target);
  const Machine machine = Machine::of(program.target);
  const std::string about_machine =
      autoschedule::explain(machine.tuned(find_attribute(func->attributes, ir::kTuning)));
  const bool is_automatic = program.schedule && !find_attribute(func->attributes, ir::kScheduled);

  std::vector kernels{measured(func, machine)};
  add_memory_cycles(kernels, machine);
  KernelExplanation& kernel = kernels.front();
  kernel.label = func->name;
  if (!is_automatic) kernel.notes.emplace_back("The loops run as they were written or scheduled.");
  const PrimFuncRef result = with_schedule(func, program, &kernel.notes);
  kernel.notes.push_back(autoschedule::explain_scratch(result->body));
  kernel.script = concat(result);
  const std::string heading = is_automatic ? about_machine + '\n' : "";
  return {about_machine, kernels, concat(heading, lines(kernel.notes, ""), "\n\n", kernel.script)};
}

}  // namespace

Explanation explain_model(const Program& program) {
  const PlannedModel model = planned(program);
  const Machine machine = Machine::of(program.target);
  Explanation all{autoschedule::explain(machine), {}, autoschedule::explain(machine)};
  std::unordered_map<uint32_t, KernelExplanation> seen;
  for (const bool at_load : {true, false}) {
    std::vector<KernelExplanation> kernels;
    for (const Instruction& call : (at_load ? model.plan.prepare : model.plan.run).instructions) {
      if (call.op != Instruction::Op::kCall) continue;
      const PrimFuncRef& func = model.kernels[call.target];
      const auto [known, is_new] = seen.try_emplace(call.target);
      if (is_new) known->second = measured(func, machine);
      KernelExplanation& kernel = kernels.emplace_back(known->second);
      kernel.label = call.label;
      kernel.runs_at_load = at_load;
      if (is_new) {
        with_schedule(func, program, &kernel.notes);
      } else {
        kernel.stages.clear();  // They have the earlier kernel's names.
        kernel.notes.emplace_back("It has the code of an earlier kernel.");
      }
    }
    add_memory_cycles(kernels, machine);
    if (!kernels.empty())
      all.text += at_load ? "\n\nOnce, as the weights load:" : "\n\nAt each call:";
    for (const KernelExplanation& kernel : kernels) {
      all.text += concat("\n  ", kernel.label, kernel.notes.empty() ? "" : "\n",
                         lines(kernel.notes, "    "));
      all.kernels.push_back(kernel);
    }
  }
  return all;
}

Explanation explain(const Program& program) {
  Explanation all;
  for (const PrimFuncRef& func : program.functions) {
    const Explanation one = explain_function(func, program);
    all.machine = one.machine;
    all.kernels.insert(all.kernels.end(), one.kernels.begin(), one.kernels.end());
    all.text += all.text.empty() ? one.text : "\n\n" + one.text;
  }
  return all;
}

}  // namespace tenloom::driver

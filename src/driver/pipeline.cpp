#include "driver/pipeline.h"

#include <unordered_set>

#include "autoschedule/panels.h"
#include "autoschedule/sums.h"
#include "codegen/source/source.h"
#include "graph/calls.h"
#include "graph/lanes.h"
#include "graph/roles.h"
#include "ir/attributes.h"
#include "ir/function.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "lower/check_bounds.h"
#include "lower/interface.h"
#include "lower/limits.h"
#include "lower/lower.h"
#include "lower/settle_modes.h"
#include "lower/sink_buffers.h"
#include "lower/trace.h"
#include "runtime/text.h"

namespace tenloom::driver {

using autoschedule::Machine;
using autoschedule::Notes;
using ir::PrimFuncRef;

namespace {

/// Applies the graph rewrites (`graph/rewrites.h`) in order. `machine` is never a tuned one, so
/// that tuning does not change the layout of the packed constants.
void rewrite(graph::Graph& graph, graph::Constants& constants, const Machine& machine,
             Notes* notes) {
  lower::Trace trace;
  graph::rewrite_runs(graph, [&](graph::Run& run) {
    autoschedule::widen_half_sums(run);
    std::vector<std::string> inlined = graph::inline_stages(run, constants);
    if (graph::sum_as_integers(run, constants, machine.target))
      inlined = ir::joined({inlined, graph::inline_stages(run, constants)});
    if (notes && !inlined.empty())
      notes->push_back(concat("Inlined, which repeats no work: ", join(inlined), '.'));
  });
  graph::hoist_invariants(graph);
  trace.step("inline_stages");
  const auto width = [&](const auto&... product) {
    return autoschedule::panel_width(product..., machine);
  };
  // A GPU's tiles read their operands in the original layout, so nothing is packed for a GPU.
  const bool packs = !constants.empty() && !machine.gpu;
  if (packs) {
    graph::rewrite_runs(graph,
                        [&](graph::Run& run) { graph::choose_layouts(run, constants, width); });
    graph::use_winograd(graph, constants);
    trace.step("choose_layouts");
  }
  graph::Copies copies;
  graph::rewrite_runs(
      graph, [&](graph::Run& run) { graph::use_dots(run, constants, machine.target, copies); });
  trace.step("use_dots");
  if (packs) {
    graph::rewrite_runs(
        graph, [&](graph::Run& run) { graph::pack_constants(run, constants, width, copies); });
    graph::look_up_in_copies(graph, copies, constants);
    trace.step("pack_constants");
  }
  graph::update_in_place(graph, constants);
  if (!machine.gpu) graph::merge_maps(graph, constants);
  trace.step("update_in_place");
}

bool runs_on_host(const ir::PrimFunc& func) {
  return std::ranges::any_of(func.params, [](const ir::NodeRef& param) {
    return param.as<ir::Buffer>() && param.as<ir::Buffer>()->scope == ir::kOnHost;
  });
}

using DeviceFunctions = std::vector<lower::DeviceFunction>;

codegen::LoweredKernel lowered(const PrimFuncRef& func, const Program& program,
                               DeviceFunctions& on_device) {
  const lower::Interface interface = lower::interface_of(func);
  PrimFuncRef run = with_schedule(func, program);
  if (program.target.gpu) run = lower::split_kernels(run, *program.target.gpu, on_device);
  return {interface.signature, lower::lower(interface.derive, program.target),
          lower::lower(lower::on_slots(run, interface.sizes), program.target)};
}

std::vector<codegen::LoweredKernel> lowered(const Program& program, DeviceFunctions& on_device) {
  std::unordered_set<std::string> names;
  return ir::transformed(program.functions, [&](const PrimFuncRef& original) {
    if (!names.insert(original->name).second)
      fail(ErrorKind::kValue, "two functions are named '", original->name, "'");
    const PrimFuncRef func =
        checked(graph::with_aliases(original, program.aliases), program.target);
    return lowered(schedule::permute_parameters(func, program.layouts), program, on_device);
  });
}

gpu::DeviceCode device_code_of(const DeviceFunctions& on_device, const ir::Target& target) {
  return target.gpu ? codegen::compile_kernels(on_device, *target.gpu) : gpu::DeviceCode();
}

std::set<std::string> imports_of(const Program& program) {
  std::set<std::string> sources;
  for (const PrimFuncRef& func : program.functions) {
    if (!func->has_effects) continue;
    ir::for_each<ir::Attribute>(func, [&](const ir::Attribute& attribute) {
      const auto* text = attribute.value.as<ir::StringImm>();
      if (text && attribute.key == ir::kImportLlvm) sources.insert(text->value);
    });
  }
  return sources;
}

}  // namespace

Program linked(Program program) {
  program.functions = ir::transformed(program.functions, graph::with_lanes_as_axes);
  std::unordered_set<std::string> helpers;
  program.functions = graph::without_calls(program.functions, [&](const PrimFuncRef& callee) {
    if (program.target.gpu && result_of(*callee) != DType()) helpers.insert(callee->name);
    ir::verify(callee);
    return lower::check_bounds(callee);
  });
  // On a GPU, a callee that returns a value is only for kernels to call, and gets no entry point:
  // the host could not read its buffers.
  std::erase_if(program.functions, [&](const PrimFuncRef& f) { return helpers.contains(f->name); });
  return program;
}

PrimFuncRef checked(const PrimFuncRef& func, const ir::Target& target) {
  lower::Trace trace;
  lower::check_limits(func->body);
  ir::verify(func);
  // On a GPU, later passes decide which loops are parallel, and compact the buffers.
  if (target.gpu) return lower::check_bounds(lower::sink_buffers(func));
  PrimFuncRef result = lower::settle_modes(lower::sink_buffers(func));
  trace.step("settle_modes", result);
  result = lower::compact_buffers(lower::check_bounds(result));
  trace.step("check_bounds", result);
  return result;
}

graph::Graph rewritten(const PrimFuncRef& func, const Machine& machine, Notes* notes) {
  graph::Graph graph = autoschedule::graph_to_schedule(func, machine);
  graph::Constants none;
  rewrite(graph, none, machine, notes);
  return graph;
}

PrimFuncRef with_schedule(const PrimFuncRef& func, const Program& program, Notes* notes) {
  if (!program.schedule || find_attribute(func->attributes, ir::kScheduled) || runs_on_host(*func))
    return func;
  const Machine machine = Machine::of(program.target);
  graph::Graph graph = rewritten(func, machine, notes);
  lower::Trace trace;
  autoschedule::autoschedule(graph, machine.tuned(find_attribute(func->attributes, ir::kTuning)),
                             notes);
  PrimFuncRef result = graph.to_function();
  trace.step("autoschedule", result);
  return result;
}

PrimFuncRef scheduled(const PrimFuncRef& func, const Program& program) {
  return with_schedule(checked(func, program.target), program);
}

bool packs_constants(const Program& program) {
  const ir::PrimFunc& func = *program.functions.at(0);
  const ir::Buffers constants = graph::Roles(func).buffers(graph::Role::kConstant);
  if (constants.empty()) return false;
  for (const ir::BufferRef& written : buffers_written(func.body)) {
    if (has(constants, written))
      fail(ErrorKind::kValue, "'", written->name, "' is written, and so cannot be a constant");
  }
  return program.schedule && !program.target.gpu &&
         !find_attribute(func.attributes, ir::kScheduled) && !ir::contains<ir::Return>(func.body);
}

PrimFuncRef with_named_constants(const PrimFuncRef& func) {
  ir::Substitution renamed;
  for (const ir::BufferRef& weight : graph::Roles(*func).buffers(graph::Role::kConstant)) {
    const std::string name = concat(weight->name, '#', renamed.size());
    renamed[weight] = with(*weight, [&](ir::Buffer& b) { b.name = name; });
  }
  return substitute(func, renamed);
}

PlannedModel planned(const Program& program) {
  lower::Trace trace;
  graph::Graph graph(lower::check_bounds(program.functions.at(0)));
  trace.step("check_bounds");
  // Layout choice and packing apply only to formulas. Any other stage becomes opaque, and is
  // scheduled as a kernel of its own.
  graph::for_each_step(graph.body, [](graph::Step& step) {
    auto* stage = step.as<graph::Nest>();
    if (!stage) return;
    if (graph::is_formula(*stage)) return graph::tidy(*stage);
    step = graph::Opaque{stage->to_stmt()};
  });
  graph::Constants constants(graph);
  rewrite(graph, constants, Machine::of(program.target), nullptr);
  graph::replace_runs(
      graph, [&](const graph::Run& run) { return graph::cut_into_kernels(run, constants); });
  return plan_model(graph, constants);
}

std::vector<Signature> signatures(const Program& program) {
  return ir::transformed(program.functions, [](const PrimFuncRef& func) {
    return lower::interface_of(func).signature;
  });
}

std::string generate(const Program& program, codegen::Format format) {
  DeviceFunctions on_device;
  const auto kernels = lowered(program, on_device);
  codegen::Exports exports;
  exports.device_code = device_code_of(on_device, program.target);
  return codegen::generate(kernels, imports_of(program), program.target, format, exports);
}

std::string device_source(const Program& program, const ir::Gpu& gpu, std::string_view format) {
  DeviceFunctions on_device;
  lowered(program, on_device);
  return codegen::show_kernels(on_device, gpu, format);
}

std::string generate_part(const PrimFuncRef& func, const ir::Target& target,
                          codegen::Exports exports) {
  DeviceFunctions on_device;
  const codegen::LoweredKernel kernel = lowered(func, {{}, target}, on_device);
  exports.device_code = device_code_of(on_device, target);
  return codegen::generate({kernel}, imports_of({{func}, target}), target, codegen::Format::kObject,
                           exports);
}

}  // namespace tenloom::driver

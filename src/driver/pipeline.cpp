#include "driver/pipeline.h"

#include <unordered_set>

#include "autoschedule/autoschedule.h"
#include "autoschedule/explain.h"
#include "ir/attributes.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "lower/check_bounds.h"
#include "lower/interface.h"
#include "lower/lower.h"
#include "lower/place_buffers.h"
#include "lower/settle_modes.h"
#include "lower/trace.h"
#include "runtime/text.h"

namespace tenloom::driver {

using ir::PrimFuncRef;

namespace {

PrimFuncRef checked(const PrimFuncRef& func) {
  lower::Trace trace;
  ir::verify(func);
  PrimFuncRef result = lower::settle_modes(lower::sink_buffers(func));
  trace.step("settle_modes", result);
  result = lower::compact_buffers(lower::check_bounds(result));
  trace.step("check_bounds", result);
  return result;
}

PrimFuncRef with_schedule(const PrimFuncRef& func, const Program& program,
                          autoschedule::Notes* notes = nullptr) {
  if (!program.schedule || find_attribute(func->attributes, ir::kScheduled)) return func;
  lower::Trace trace;
  const auto machine = autoschedule::Machine::of(program.target)
                           .tuned(find_attribute(func->attributes, ir::kTuning));
  PrimFuncRef result = autoschedule::autoschedule(func, machine, notes);
  trace.step("autoschedule", result);
  return result;
}

codegen::LoweredKernel lowered(const PrimFuncRef& func, const Program& program) {
  const lower::Interface interface = lower::interface_of(func);
  const PrimFuncRef run = lower::on_slots(with_schedule(func, program), interface.sizes);
  return {interface.signature, lower::lower(interface.derive, program.target),
          lower::lower(run, program.target)};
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

PrimFuncRef scheduled(const PrimFuncRef& func, const Program& program) {
  return with_schedule(checked(func), program);
}

std::string explain(const Program& program) {
  const auto of_function = [&](const PrimFuncRef& func) {
    autoschedule::Notes notes;
    const PrimFuncRef result = with_schedule(checked(func), program, &notes);
    if (notes.empty()) notes.emplace_back("The loops run as they were written or scheduled.");
    notes.push_back(autoschedule::explain_scratch(result->body));
    return concat(join(notes, std::identity(), "\n"), "\n\n", result);
  };
  return join(program.functions, of_function, "\n\n");
}

std::vector<Signature> signatures(const Program& program) {
  return ir::transformed(program.functions, [](const PrimFuncRef& func) {
    return lower::interface_of(func).signature;
  });
}

std::string generate(const Program& program, codegen::Format format) {
  std::unordered_set<std::string> names;
  const auto kernels = ir::transformed(program.functions, [&](const PrimFuncRef& original) {
    if (!names.insert(original->name).second) {
      fail(ErrorKind::kValue, "two functions are named '", original->name, "'");
    }
    return lowered(schedule::permute_parameters(checked(original), program.layouts), program);
  });
  return codegen::generate(kernels, imports_of(program), program.target, format);
}

std::string generate_part(const PrimFuncRef& func, const ir::Target& target,
                          const codegen::Exports& exports) {
  return codegen::generate({lowered(func, {{}, target})}, {}, target, codegen::Format::kObject,
                           exports);
}

}  // namespace tenloom::driver

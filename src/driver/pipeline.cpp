#include "driver/pipeline.h"

#include <unordered_set>

#include "autoschedule/autoschedule.h"
#include "autoschedule/explain.h"
#include "codegen/source/source.h"
#include "ir/attributes.h"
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

using ir::PrimFuncRef;

namespace {

/// A GPU's own passes settle its loops and shrink its buffers.
PrimFuncRef checked(const PrimFuncRef& func, const ir::Target& target) {
  lower::Trace trace;
  lower::check_limits(func->body);
  ir::verify(func);
  if (target.gpu) return lower::check_bounds(lower::sink_buffers(func));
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
    return lowered(schedule::permute_parameters(checked(original, program.target), program.layouts),
                   program, on_device);
  });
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
  return with_schedule(checked(func, program.target), program);
}

std::string explain(const Program& program) {
  const auto of_function = [&](const PrimFuncRef& func) {
    autoschedule::Notes notes;
    const PrimFuncRef result = with_schedule(checked(func, program.target), program, &notes);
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
  DeviceFunctions on_device;
  const auto kernels = lowered(program, on_device);
  codegen::Exports exports;
  if (const auto& gpu = program.target.gpu) {
    std::vector<std::string>& images =
        (exports.device_code = codegen::emit_source(on_device, gpu->type)).images;
    if (gpu->type == kDLCUDA && !on_device.empty()) {
      codegen::CudaBinary binary = codegen::compile_cuda(images[0], gpu->architecture);
      images = {std::move(binary.cubin), std::move(binary.ptx)};
    }
  }
  return codegen::generate(kernels, imports_of(program), program.target, format, exports);
}

std::string device_source(const Program& program, const ir::Gpu& gpu, std::string_view format) {
  DeviceFunctions on_device;
  lowered(program, on_device);
  std::string source = codegen::emit_source(on_device, gpu.type).images[0];
  if (format == (gpu.type == kDLCUDA ? "cu" : "cl")) return source;
  if (gpu.type != kDLCUDA || (format != "ptx" && format != "ptxas")) {
    fail(ErrorKind::kValue, "expected the format ",
         gpu.type == kDLCUDA ? "'cu', 'ptx', 'ptxas'" : "'cl'", ", 'll', 'asm' or 'script', got '",
         format, "'");
  }
  const codegen::CudaBinary binary = codegen::compile_cuda(source, gpu.architecture);
  return format == "ptx" ? binary.ptx : binary.report;
}

std::string generate_part(const PrimFuncRef& func, const ir::Target& target,
                          const codegen::Exports& exports) {
  DeviceFunctions none;
  return codegen::generate({lowered(func, {{}, target}, none)}, {}, target,
                           codegen::Format::kObject, exports);
}

}  // namespace tenloom::driver

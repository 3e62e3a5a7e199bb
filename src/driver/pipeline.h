// The way from a function to code, stage by stage.
#pragma once

#include <vector>

#include "codegen/llvm/codegen.h"
#include "ir/nodes.h"
#include "ir/target.h"
#include "schedule/layout.h"

namespace tenloom::driver {

/// All that decides what code is generated.
struct Program {
  std::vector<ir::PrimFuncRef> functions;
  ir::Target target = ir::Target::host();
  bool schedule = true;  // Whether stages that nobody scheduled are scheduled automatically.
  /// For a program of one function: the order in memory of each parameter's axes, outermost first.
  /// An empty order, or none, is row-major.
  std::vector<schedule::AxisOrder> layouts = {};
};

/// The function checked and scheduled, as it goes into lowering.
ir::PrimFuncRef scheduled(const ir::PrimFuncRef& func, const Program& program);

/// What was decided and why, and the scheduled functions.
std::string explain(const Program& program);

std::vector<Signature> signatures(const Program& program);

std::string generate(const Program& program, codegen::Format format);

/// "cu" or "cl" for the source of its kernels, "ptx", or "ptxas" for the resources that they take.
std::string device_source(const Program& program, const ir::Gpu& gpu, std::string_view format);

/// The object of a part of a function whose bounds have been checked as a whole.
std::string generate_part(const ir::PrimFuncRef& func, const ir::Target& target,
                          const codegen::Exports& exports);

}  // namespace tenloom::driver

// The compiler's pipeline, from a function to object code. A kernel is a program with one step, and
// a model is a program whose graph is cut into many.
#pragma once

#include <vector>

#include "autoschedule/autoschedule.h"
#include "codegen/llvm/codegen.h"
#include "driver/planning.h"
#include "graph/rewrites.h"
#include "ir/target.h"
#include "schedule/layout.h"

namespace tenloom::driver {

/// Everything that determines the generated code.
struct Program {
  std::vector<ir::PrimFuncRef> functions;
  ir::Target target = ir::Target::host();
  bool schedule = true;  // Whether stages that nobody scheduled are scheduled automatically.
  /// For a program of one function: the order in memory of each parameter's axes, outermost first.
  /// An empty order, or none, is row-major.
  std::vector<schedule::AxisOrder> layouts = {};
  /// For a program of one function: the outputs that are to be written over inputs.
  graph::Aliases aliases = {};
};

/// The program with all calls between its functions inlined. The other functions here expect that.
Program linked(Program program);

/// Verifies the function, and makes sure that every subscript is proved or checked at the call.
ir::PrimFuncRef checked(const ir::PrimFuncRef& func, const ir::Target& target);

/// A checked function as a graph, after the rewrites that need no constants.
graph::Graph rewritten(const ir::PrimFuncRef& func, const autoschedule::Machine& machine,
                       autoschedule::Notes* notes = nullptr);

/// A checked function with its stages scheduled, unless somebody has done that already.
ir::PrimFuncRef with_schedule(const ir::PrimFuncRef& func, const Program& program,
                              autoschedule::Notes* notes = nullptr);

/// The function checked and scheduled, as it goes into lowering.
ir::PrimFuncRef scheduled(const ir::PrimFuncRef& func, const Program& program);

/// Whether the program's only function has constant parameters that the compiler is free to pack.
/// Throws if the function writes to one.
bool packs_constants(const Program& program);
/// The function with an index appended to each constant's name, since users' names may repeat.
ir::PrimFuncRef with_named_constants(const ir::PrimFuncRef& func);

/// The program's one function as kernels and the plan that joins them.
PlannedModel planned(const Program& program);

std::vector<Signature> signatures(const Program& program);

std::string generate(const Program& program, codegen::Format format);

/// The GPU kernels as text. `format` is "cu" or "cl" for their source, "ptx", or "ptxas" for the
/// resources that they use.
std::string device_source(const Program& program, const ir::Gpu& gpu, std::string_view format);

/// The object code of one of a model's kernels. Bounds are not checked here, since `planned` has
/// checked them for the whole model.
std::string generate_part(const ir::PrimFuncRef& func, const ir::Target& target,
                          codegen::Exports exports);

}  // namespace tenloom::driver

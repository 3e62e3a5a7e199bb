// The C++ API's `compile`, from tensor expressions to a module.
#include "driver/compiled_module.h"
#include "ir/traverse.h"
#include "te/create_prim_func.h"
#include "tenloom/compiler.h"

namespace tenloom {

Ref<Module> compile(const std::vector<te::Handle>& parameters, const CompileOptions& options) {
  const auto nodes = ir::transformed(parameters, [](const te::Handle& handle) {
    return ir::NodeRef(static_cast<const ir::Node*>(handle.node().get()));
  });
  return make_ref<driver::CompiledModule>(
      driver::Program{{te::graph::create_prim_func(nodes, options.name)},
                      ir::Target::from_options(options.mtriple, options.mcpu, options.mattr),
                      options.schedule});
}

}  // namespace tenloom

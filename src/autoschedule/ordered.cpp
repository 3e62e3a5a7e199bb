#include "autoschedule/ordered.h"

#include "arith/dependence.h"
#include "autoschedule/steps.h"
#include "graph/access.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

Stmt schedule_in_order(const Stmt& code, const Machine& machine, Notes* notes) {
  const std::optional<Nest> stage = Nest::of_stage(code);
  if (notes && contains<Block>(code)) {
    notes->emplace_back(
        "Some blocks run as written: they have a condition, or their points are not known to be "
        "independent.");
  }
  if (!stage || code->has_effects || !stage->body.as<Store>() || !stage->reduction.empty() ||
      stage->init || !stage->is_rectangular() || stage->body.as<Store>()->value->dtype.is_vector())
    return code;
  const Loops loops = nontrivial(stage->loops);
  arith::Facts facts;
  const Vars independent =
      arith::separating_loops(arith::accesses_in(code, result_of(*stage)), vars_of(loops), facts);
  if (independent.empty() || independent.size() == loops.size()) return code;
  schedule::Schedule s(code);
  for (size_t i = 0; has(independent, loops[i].var); ++i) parallelize(s, {loops[i].var});
  if (const Loop& last = loops.back();
      has(independent, last.var) && last.var == stage->loops.back().var) {
    const int lanes = lanes_for(last.extent, machine.lanes(widest_element(stage->body)));
    s.set_mode(s.split(last.var, index_constant(lanes)).second, LoopKind::kVectorized);
  }
  if (notes)
    notes->back() = concat(stage->name, " runs in order, except along ", join(independent), '.');
  return s.root();
}

}  // namespace tenloom::autoschedule

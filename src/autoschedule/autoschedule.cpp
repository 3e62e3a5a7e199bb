#include "autoschedule/autoschedule.h"

#include "autoschedule/channels_last.h"
#include "autoschedule/cpu.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/iterated.h"
#include "autoschedule/ordered.h"
#include "autoschedule/recurrence.h"
#include "autoschedule/steps.h"
#include "autoschedule/sums.h"
#include "ir/build.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;

namespace {

/// Gives the function's top-level temporaries global scope. On a GPU, a buffer of any other scope
/// lasts for one kernel only.
Stmt in_global_memory(const Stmt& s) {
  const auto* scope = s.as<Allocate>();
  if (!scope) return s.as<Seq>() ? sequence(transformed(s.as<Seq>()->seq, in_global_memory)) : s;
  Substitution globals;
  const Buffers buffers = transformed(scope->buffers, [&](const BufferRef& buffer) -> BufferRef {
    const BufferRef global = with(*buffer, [](Buffer& b) { b.scope = "global"; });
    globals[buffer] = global;
    return global;
  });
  return make<Allocate>(buffers, in_global_memory(substitute(scope->body, globals)));
}

}  // namespace

Graph graph_to_schedule(const PrimFuncRef& func, const Machine& machine) {
  if (!machine.gpu) return Graph(func);
  // A function that binds its own loops has chosen its own scopes too.
  const auto in_global = [](PrimFunc& f) { f.body = in_global_memory(f.body); };
  return Graph(has_bound_loop(func->body) ? func : with(*func, in_global), Graph::Control::kOpaque);
}

void autoschedule(Graph& graph, const Machine& machine, Notes* notes) {
  for_each_step(graph.body, [&](Step& step) {
    const auto* loop = machine.gpu ? nullptr : step.as<Repeat>();
    if (const Stmt pieces = loop ? schedule_iterated(*loop, machine, notes) : nullptr) {
      step = Opaque{pieces};
      return;
    }
    auto* opaque = step.as<Opaque>();
    if (!opaque) return;
    // Nothing has checked a user's parallel loops for a GPU, so they count as any others.
    opaque->code = machine.gpu ? bind_outer_loops(on_one_thread(opaque->code), *machine.gpu)
                               : schedule_in_order(opaque->code, machine, notes);
  });
  for_each_region(graph, [&](Region& region, const Buffers& outside) {
    schedule_recurrences(region, outside, machine, notes);
  });
  replace_runs(graph, [&](Run run) -> Steps {
    total_by_rows(run);
    if (machine.gpu) return {Opaque{schedule_for_gpu(run, machine, *machine.gpu, notes)}};
    total_by_members(run);
    put_channels_last(run, machine, notes);
    return {Opaque{schedule_for_cpu(std::move(run), machine, notes)}};
  });
}

}  // namespace tenloom::autoschedule

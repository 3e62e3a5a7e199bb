// Chooses the GPU strategy of each stage. Scatters and running totals claim their stages first,
// then attention, tiled contractions and chains along rows. Each stage that is left gets a kernel
// of its own.
#include "autoschedule/gpu/attention.h"
#include "autoschedule/gpu/gpu.h"
#include "autoschedule/gpu/offers.h"
#include "autoschedule/gpu/rows.h"
#include "autoschedule/stage.h"
#include "runtime/text.h"

namespace tenloom::autoschedule {

using namespace graph;
using namespace ir;
using schedule::Nest;
using schedule::Schedule;

namespace {

class GpuScheduler {
 public:
  GpuScheduler(const Run& run, const Machine& machine, const Gpu& gpu, Notes* notes)
      : run_(run), machine_(machine), gpu_(gpu), notes_(notes), offers_(run.stages.size()) {}

  Stmt run() {
    Grouper grouper(run_);
    grouper.offer_from_first([this](Group& group) {
      const Stmt sweep = as_sweep(group.last(), machine_, notes_, [this](const Nest& map) {
        return schedule_alone(GpuOffers::of(map, gpu_));
      });
      return sweep ? bind_outer_loops(sweep, gpu_) : nullptr;
    });
    grouper.offer_from_last([this](Group& group) { return as_attention(group); });
    grouper.offer_from_first([this](Group& group) { return as_tiles(group); });
    grouper.offer_from_last([this](Group& group) { return as_rows(group); });
    grouper.offer_from_first(
        [this](Group& group) { return schedule_alone(offers_for(group.members()[0])); });
    return grouper.code();
  }

 private:
  const GpuOffers& offers_for(size_t position) {
    std::optional<GpuOffers>& known = offers_[position];
    if (!known) known = GpuOffers::of(run_.stages[position], gpu_);
    return *known;
  }

  double cycles_apart(const std::vector<size_t>& positions) {
    double cycles = 0;
    for (const size_t position : positions) cycles += offers_for(position).cycles();
    return cycles;
  }

  template <class... Parts>
  void note(const Parts&... plan) const {
    if (notes_) notes_->push_back(explain(plan...));
  }

  Stmt as_attention(Group& group) {
    Group chain = group;
    const auto attention = Attention::of(chain);
    const auto plan = attention ? plan_attention(*attention, gpu_) : std::nullopt;
    if (!plan || plan->cycles > cycles_apart(chain.members())) return nullptr;
    group = std::move(chain);
    const Stmt check = plan->check ? schedule_alone(GpuOffers::of(*plan->check, gpu_)) : nullptr;
    note(*plan, group);
    return sequence({check, apply(*plan, *attention, gpu_)});
  }

  Stmt as_tiles(Group& group) {
    if (!offers_for(group.members()[0]).tiles_win()) return nullptr;
    const auto epilogue = plain_epilogue(group, group.last());
    const auto product =
        MatrixProduct::of_merged(group.last(), epilogue ? &epilogue->stage : nullptr);
    const auto planned = product ? plan_tiles(*product, gpu_) : std::nullopt;
    if (!planned) return nullptr;
    if (epilogue) group.take(*epilogue);
    note(*planned);
    return apply(*planned, gpu_);
  }

  Stmt as_rows(Group& group) {
    const auto plan = plan_gpu_rows(
        group, [this](const std::vector<size_t>& chain) { return cycles_apart(chain); }, gpu_);
    if (!plan) return nullptr;
    group = plan->group;
    note(*plan);
    return apply(*plan);
  }

  Stmt schedule_alone(const GpuOffers& offers) const {
    const Nest& stage = offers.stage;
    Schedule s(stage.to_stmt());
    if (offers.map) {
      note(*offers.map, stage);
      apply(*offers.map, s, stage.name);
    } else if (offers.reduction) {
      note(*offers.reduction, stage);
      apply(*offers.reduction, s, stage.name, gpu_);
    } else {
      if (notes_)
        notes_->push_back(
            concat(stage.name, " fits no strategy, and runs as written, on threads."));
      return bind_outer_loops(s.root(), gpu_);
    }
    return s.root();
  }

  const Run& run_;
  const Machine& machine_;
  const Gpu& gpu_;
  Notes* notes_;
  std::vector<std::optional<GpuOffers>> offers_;  // Cached for each stage.
};

}  // namespace

Stmt schedule_for_gpu(const Run& run, const Machine& machine, const Gpu& gpu, Notes* notes) {
  return GpuScheduler(run, machine, gpu, notes).run();
}

}  // namespace tenloom::autoschedule

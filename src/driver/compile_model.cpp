#include "driver/compile_model.h"

#include <atomic>
#include <future>
#include <unordered_set>

#include "driver/cache.h"
#include "ir/hash.h"
#include "tenloom/threads.h"

namespace tenloom::driver {
namespace {

/// Compiles the kernels in parallel. The sizing kernel's object comes last.
std::vector<std::string> objects_of(const PlannedModel& model, const ir::Target& target,
                                    const Progress& progress) {
  const size_t count = model.kernels.size();
  std::vector<std::string> objects(count);
  std::atomic<size_t> claimed{0};
  std::atomic<size_t> done{0};
  const auto work = [&](bool reports) {
    try {
      for (size_t i = claimed++; i < count; i = claimed++) {
        if (reports) progress(done, count);
        objects[i] = generate_part(model.kernels[i], target, {concat(kPartSymbol, i)});
        ++done;
      }
    } catch (...) {
      claimed = count;
      throw;
    }
  };
  std::vector<std::future<void>> workers;
  while (workers.size() + 1 < std::min<size_t>(num_threads(), count))
    workers.push_back(std::async(std::launch::async, work, false));
  work(/*reports=*/true);
  for (std::future<void>& worker : workers) worker.get();
  progress(count, count);
  objects.push_back(generate_part(model.sizing, target, {kLibrarySymbol}));
  return objects;
}

/// Prepared constants are valid only for this code, so the plan is stamped with the code's hash.
/// The hash also goes into their names, since a dict of parameters carries no stamp.
void stamp_with_code(ModelPlan& plan, uint64_t code_hash) {
  plan.stamp = code_hash & kStampOfCode;
  std::unordered_set<std::string_view> weights;
  for (const ModelPlan::Entry& weight : plan.weights) weights.insert(weight.name);
  for (ModelPlan::Entry& constant : plan.constants) {
    if (!weights.contains(constant.name)) constant.name += concat('@', code_hash);
  }
}

}  // namespace

CompiledModel compile_model(const Program& given, const Progress& progress) {
  const Program program = with_remembered_tuning(given);
  const ir::Target& target = program.target;
  const std::string archive = cached("model\n", program, [&] {
    const PlannedModel model = planned(program);
    ByteWriter out;
    out.write_text(model.plan.encode());
    for (const std::string& object : objects_of(model, target, progress)) out.write_text(object);
    return out.take();
  });
  ByteReader in(archive, "the cached model");
  CompiledModel model{{}, ModelPlan::decode(in.read_text()), target};
  while (in.remaining() > 0) model.objects.push_back(in.read_text());
  stamp_with_code(model.plan, ir::hash_of(archive));
  return model;
}

}  // namespace tenloom::driver

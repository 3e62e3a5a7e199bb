// Cuts a model's stages into kernels, each of which is then scheduled by itself.
//
//     pad; conv; relu; mean; variance; normalize
//     ->   {pad; conv; relu}  {mean; variance; normalize}
#include <algorithm>

#include "graph/grouping.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "runtime/text.h"

namespace tenloom::graph {

using namespace ir;

namespace {

Stmt code_of(const Group& group) {
  return allocate(group.temporaries(),
                  sequence(transformed(group.stages(), [](const Nest& s) { return s.to_stmt(); })));
}

/// The names of the group's reductions and of its last stage, and the shape of its result.
std::string label_of(const Group& group) {
  std::vector<std::string> names;
  for (const Nest& stage : group.stages()) {
    // Drop the numeric suffix that made the name unique.
    const std::string name = stage.name.substr(0, stage.name.find_last_not_of("_0123456789") + 1);
    if ((stage.body == group.last().body || !stage.reduction.empty()) && !has(names, name))
      names.push_back(name);
  }
  return concat(join(names, std::identity(), " + "), ' ',
                tuple_text(result_of(group.last())->shape));
}

}  // namespace

Steps cut_into_kernels(const Run& run, const Constants& constants) {
  Grouper grouper(run);
  const auto is_only_for = [&](const Group& group, size_t producer) {
    const Nest& stage = run.stages[producer];
    return constants.is_constant(stage) == constants.is_constant(group.last()) &&
           std::ranges::all_of(buffers_written(stage.body),
                               [&](const BufferRef& result) { return group.keeps(result); });
  };
  // A small result that training saves, such as a row's mean, joins the group although it has other
  // readers.
  const auto is_statistic = [&](const Group& group, size_t producer) {
    constexpr double kFarSmaller = 8;  // The least ratio of the group's result to the statistic.
    const Nest& stage = run.stages[producer];
    return constants.has_trained() && !constants.is_constant(stage) &&
           !constants.is_constant(group.last()) &&
           kFarSmaller * bytes_of(result_of(stage)) <= bytes_of(result_of(group.last()));
  };
  grouper.offer_from_first([&](Group& group) -> Stmt {
    if (!has_weights(group.last(), constants)) return nullptr;
    group.grow([&](size_t i) { return only_pads(run.stages[i]) && is_only_for(group, i); });
    if (const auto epilogue = group.epilogue(group.last()); epilogue && !epilogue->keeps_result)
      group.take(*epilogue);
    return code_of(group);
  });
  grouper.offer_from_last([&](Group& group) {
    group.grow([&](size_t producer) {
      return is_only_for(group, producer) || is_statistic(group, producer);
    });
    return code_of(group);
  });
  return transformed(grouper.groups(), [](const Grouper::Scheduled& kernel) -> Step {
    return Opaque{kernel.code, label_of(kernel.group)};
  });
}

}  // namespace tenloom::graph

#include "driver/model/partition.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::driver {

using namespace ir;

namespace {

constexpr size_t kMaxStages = 16;

struct Group {
  std::vector<size_t> members;  // The last stage first.
  bool is_weighted = false;
};

class Partitioner {
 public:
  explicit Partitioner(const Network& network)
      : network_(network),
        stages_(network.graph.stages),
        users_(network.graph),
        homes_(stages_.size()),
        is_epilogue_(stages_.size()) {}

  std::vector<Part> run() {
    std::vector<bool> is_weighted(stages_.size());
    for (size_t i = 0; i < stages_.size(); ++i) {
      is_weighted[i] = has_weights(stages_[i]);
      if (const auto reader = is_weighted[i] ? epilogue_of(i) : std::nullopt)
        is_epilogue_[*reader] = true;
    }
    for (size_t i = stages_.size(); i-- > 0;) {
      homes_[i] = (is_weighted[i] ? home_of_sum(i) : home_of(i)).value_or(groups_.size());
      if (homes_[i] == groups_.size()) groups_.emplace_back();
      groups_[homes_[i]].members.push_back(i);
      groups_[homes_[i]].is_weighted |= is_weighted[i];
    }
    std::ranges::reverse(groups_);
    return transformed(groups_, [this](const Group& group) { return part_of(group); });
  }

 private:
  bool has_weights(const Nest& stage) const {
    const auto* step = stage.body.as<Combine>();
    const Binary* times = step ? as_binary(step->values[0], BinaryOp::kMul) : nullptr;
    const auto is_weight = [this](const Expr& e) {
      return contains<Load>(e) && network_.is_constant(e);
    };
    return times && is_weight(times->a) != is_weight(times->b);
  }

  std::optional<size_t> epilogue_of(size_t i) {
    const BufferRef result = Network::result_of(stages_[i]);
    const std::vector<size_t>& users = users_.readers(result);
    if (users.size() != 1 || network_.is_output(result) ||
        !autoschedule::as_epilogue(stages_[users[0]], stages_[i]))
      return std::nullopt;
    return users[0];
  }

  std::optional<size_t> home_of_sum(size_t i) {
    const auto reader = epilogue_of(i);
    return reader && !groups_[homes_[*reader]].is_weighted ? std::optional(homes_[*reader])
                                                           : std::nullopt;
  }

  std::optional<size_t> home_of(size_t i) {
    std::optional<size_t> home;
    for (const BufferRef& result : buffers_written(stages_[i].body)) {
      if (network_.is_output(result) || is_epilogue_[i]) return std::nullopt;
      for (const size_t reader : users_.readers(result)) {
        if (home.value_or(homes_[reader]) != homes_[reader] || is_epilogue_[reader] ||
            network_.is_constant(stages_[reader]) != network_.is_constant(stages_[i]))
          return std::nullopt;
        home = homes_[reader];
      }
    }
    if (!home || groups_[*home].members.size() >= kMaxStages) return std::nullopt;
    return !groups_[*home].is_weighted || only_pads(stages_[i]) ? home : std::nullopt;
  }

  Part part_of(const Group& group) const {
    const Nest& last = stages_[group.members[0]];
    Stmts code;
    Buffers temporaries;
    std::vector<std::string> names;
    for (auto member = group.members.rbegin(); member != group.members.rend(); ++member) {
      const Nest& stage = stages_[*member];
      code.push_back(stage.to_stmt());
      if (&stage != &last)
        std::ranges::copy(buffers_written(stage.body), std::back_inserter(temporaries));
      // Without the number that made it unique.
      const std::string name = stage.name.substr(0, stage.name.find_last_not_of("_0123456789") + 1);
      if ((&stage == &last || !stage.reduction.empty()) && !has(names, name)) names.push_back(name);
    }
    const Stmt body = allocate(temporaries, sequence(code));
    std::vector<NodeRef> params = free_items(body);
    std::erase_if(params, [](const NodeRef& item) { return !item.as<Buffer>(); });
    const Exprs& shape = Network::result_of(last)->shape;
    if (!network_.is_constant(last))
      params.insert(params.end(), network_.sizes.begin(), network_.sizes.end());
    return {make<PrimFunc>("kernel", params, Requirements{}, body),
            concat(join(names, std::identity(), " + "), ' ', tuple_text(shape)),
            network_.is_constant(last)};
  }

  const Network& network_;
  const std::vector<Nest>& stages_;
  autoschedule::Users users_;
  std::vector<size_t> homes_;
  std::vector<bool> is_epilogue_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Part> partition(const Network& network) { return Partitioner(network).run(); }

}  // namespace tenloom::driver

// Groups the stages of a run that become one piece of code: a model's kernel, a CPU's tile of rows,
// or a GPU's block. The grouper decides which stages can legally join a group, where the group
// runs, and which buffers are private to it. A strategy decides only what is profitable, and writes
// the code.
#pragma once

#include <map>

#include "graph/run.h"

namespace tenloom::graph {

class Grouper;

/// A pointwise stage that can run on each element of a reduction as soon as that is finished.
struct Epilogue {
  size_t position = 0;
  Nest stage;
  ir::Stmt code;              // Its body in terms of the sum's loops.
  bool keeps_result = false;  // Whether the sum has to be stored as well.
};

/// Stages that run together, in the place of the last of them.
class Group {
 public:
  Group(const Grouper& grouper, size_t position) : grouper_(&grouper), members_{position} {}

  const Run& run() const;
  /// The positions of its stages in the run, in order.
  const std::vector<size_t>& members() const { return members_; }
  std::vector<Nest> stages() const;
  const Nest& last() const { return run().stages[members_.back()]; }

  /// Whether the buffer is private to the group: only members read it, and it does not outlive the
  /// run.
  bool keeps(const ir::BufferRef& buffer) const;
  /// Whether the last stage reads the result of a stage that precedes the group.
  bool has_producers() const;
  /// The private buffers among the results of all members but the last.
  ir::Buffers temporaries() const;

  /// Adds the producers of members for which `joins` returns true, the latest first. A producer is
  /// not offered if it is in another group, or if another stage needs its results before this group
  /// runs.
  void grow(ir::FunctionRef<bool(size_t producer)> joins);

  /// The only reader of the last stage, if that reader is in no group and can be its epilogue.
  /// `sum` is the last stage, with the loops that a strategy has given it.
  std::optional<Epilogue> epilogue(const Nest& sum) const;
  void take(const Epilogue& epilogue) { members_.push_back(epilogue.position); }

 private:
  const Grouper* grouper_;
  std::vector<size_t> members_;
};

class Grouper {
 public:
  /// Gets a group of one stage, which it may enlarge. Gives the group's code, or null to decline.
  using Strategy = ir::FunctionRef<ir::Stmt(Group&)>;

  struct Scheduled {
    Group group;
    ir::Stmt code;
  };

  explicit Grouper(const Run& run) : run_(run), users_(run), is_free_(run.stages.size(), true) {}

  const Users& users() const { return users_; }

  /// Offers the strategy each stage that is in no group yet, from the last to the first. That suits
  /// chains, which grow from their ends.
  void offer_from_last(Strategy strategy);
  /// Offers the stages from the first to the last, so that a reduction comes before the stage that
  /// could be its epilogue.
  void offer_from_first(Strategy strategy);

  /// The groups, in the order in which they run.
  std::vector<Scheduled> groups() const;
  ir::Stmt code() const;

 private:
  friend class Group;

  void offer(size_t position, Strategy strategy);

  const Run& run_;
  Users users_;
  std::vector<bool> is_free_;
  std::map<size_t, Scheduled> groups_;  // Keyed by the position of the last member.
};

}  // namespace tenloom::graph

// Which stages of a run become one piece of code. The grouper says what may join a group, where
// the group runs, and which buffers it keeps to itself. A strategy says only what pays, and writes
// the code: that of a model's kernel, of a CPU's tile of rows, or of a GPU's block.
#pragma once

#include <map>

#include "graph/run.h"

namespace tenloom::graph {

class Grouper;

/// A pointwise stage that can run on each element of a sum as that is finished.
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
  /// Their positions, in order.
  const std::vector<size_t>& members() const { return members_; }
  std::vector<Nest> stages() const;
  const Nest& last() const { return run().stages[members_.back()]; }

  /// Whether only members read it.
  bool keeps(const ir::BufferRef& buffer) const;
  /// Whether an earlier stage makes something that the last one reads.
  bool has_producers() const;
  /// What it keeps of the results of all members but the last.
  ir::Buffers temporaries() const;

  /// Offers `joins` each free producer of a member, the latest first, unless another stage needs
  /// its results before the group runs.
  void grow(ir::FunctionRef<bool(size_t producer)> joins);

  /// The only reader of the last stage, if that is free and can be its epilogue. `sum` is that
  /// stage, with the loops that a strategy has given it.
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

  /// Offers each stage that is in no group yet. A chain is best found from its end.
  void offer_from_last(Strategy strategy);
  /// A sum is then offered before the stage that could be its epilogue.
  void offer_from_first(Strategy strategy);

  /// In the order in which they run.
  std::vector<Scheduled> groups() const;
  ir::Stmt code() const;

 private:
  friend class Group;

  void offer(size_t position, Strategy strategy);

  const Run& run_;
  Users users_;
  std::vector<bool> is_free_;
  std::map<size_t, Scheduled> groups_;  // By their last stages.
};

}  // namespace tenloom::graph

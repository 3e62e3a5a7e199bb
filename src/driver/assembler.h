// Writes one routine of a plan, step by step.
#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.h"
#include "runtime/routine.h"

namespace tenloom::driver {

/// Gives the number of a kernel with this body. Its parameters are `operands`.
using KernelNumbers =
    ir::FunctionRef<uint32_t(const ir::Stmt& body, const std::vector<ir::NodeRef>& operands)>;

/// The buffers and variables that a kernel of this code must be given, buffers first.
std::vector<ir::NodeRef> operands_of(const ir::Stmt& code);

/// Stores each of `values` in `table`, a new buffer.
std::pair<ir::BufferRef, ir::Stmts> table_of(const ir::Exprs& values);

class Assembler {
 public:
  /// `given` are in the first registers. Null ones stand for nothing. All other buffers are
  /// temporaries.
  Assembler(graph::Region& body, const std::vector<ir::NodeRef>& given, KernelNumbers kernel_for);

  /// The bytes of the temporaries that depend on the given sizes alone. The caller works them out,
  /// into the registers after the given ones.
  const ir::Exprs& bytes_at_call() const { return bytes_at_call_; }

  Routine assemble();

 private:
  struct Life {
    uint32_t first = 0;
    uint32_t last = 0;
  };
  struct Block {
    uint32_t position;
    ir::Buffers temporaries;
  };

  void sort_temporaries(graph::Region& body);
  void region(const graph::Region& region, const ir::Buffers& outside);
  void branch(const graph::Branch& branch, const ir::Buffers& outside);
  void repeat(const graph::Repeat& loop, const ir::Buffers& outside);
  void call(const graph::Opaque& kernel);

  uint32_t new_register(int64_t preset = 0);
  /// A register that will hold `value`, once `settle` has been called.
  uint32_t number(const ir::Expr& value);
  /// Emits what has been waiting: one instruction for all the sizes, and one for the temporaries.
  void settle();
  uint32_t emit(Instruction instruction, const std::vector<ir::NodeRef>& operands = {});
  uint32_t here() const { return routine_.instructions.size(); }

  const graph::Region& body_;
  KernelNumbers kernel_for_;
  Routine routine_;
  std::unordered_map<ir::NodeRef, uint32_t> registers_;
  ir::Exprs bytes_at_call_;
  /// By the variable that is the last of their shapes' to be bound, or by null.
  std::unordered_map<ir::NodeRef, ir::Buffers> temporaries_;
  std::unordered_map<ir::BufferRef, uint32_t> bytes_;
  std::unordered_map<ir::BufferRef, Life> lives_;
  std::vector<Block> blocks_;
  std::optional<uint32_t> first_block_;  // That of the current region, to be released at its end.

  std::vector<ir::Sequel> waiting_steps_;
  ir::Exprs waiting_numbers_;
  std::vector<uint32_t> waiting_results_;
  ir::Buffers unplaced_;
};

}  // namespace tenloom::driver

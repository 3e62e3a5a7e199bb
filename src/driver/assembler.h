// Translates a region of a graph into the instructions of a routine (`runtime/routine.h`).
//
// `size` computes scalars, and `branch x` jumps if x is zero.
//
//     if c: A                 ->         size c;  branch c, else
//     else: B                            A;  branch 0, end
//                                  else: B
//                                  end:
//
//     for i in range(n): A    ->         size i = 0, count = max(n, 0);  branch count, end
//                                  top:  A;  loop i, count, top
//                                  end:
//
//     while c: A              ->   top:  size c;  branch c, end
//                                        A;  branch 0, top
//                                  end:
//
// A temporary is allocated by a `place` once its shape is known, and freed by the `release` at the
// end of that region.
#pragma once

#include <optional>
#include <unordered_map>

#include "graph/graph.h"
#include "runtime/routine.h"

namespace tenloom::driver {

/// Returns the index of a kernel that has this body, and `operands` as its parameters.
using KernelNumbers =
    ir::FunctionRef<uint32_t(const ir::Stmt& body, const std::vector<ir::NodeRef>& operands)>;

/// The buffers and variables that a kernel of this code must be given, buffers first.
std::vector<ir::NodeRef> operands_of(const ir::Stmt& code);

/// A new int64 buffer in host memory, and the statements that store `values` in it.
std::pair<ir::BufferRef, ir::Stmts> table_of(const ir::Exprs& values);

class Assembler {
 public:
  /// The items of `given` take the first registers, in order. A null item only reserves a register.
  /// All other buffers are temporaries.
  Assembler(graph::Region& body, const std::vector<ir::NodeRef>& given, KernelNumbers kernel_for);

  /// The symbolic byte sizes of the temporaries whose shapes depend only on the given sizes. The
  /// caller computes them into the registers that follow the given ones.
  const ir::Exprs& bytes_at_call() const { return bytes_at_call_; }

  Routine assemble();

 private:
  struct LiveRange {
    uint32_t first = 0;
    uint32_t last = 0;
  };
  struct Block {
    uint32_t position;
    ir::Buffers temporaries;
  };

  void group_temporaries(graph::Region& body);
  void emit_region(const graph::Region& region, const ir::Buffers& outside);
  void emit_branch(const graph::Branch& branch, const ir::Buffers& outside);
  void emit_loop(const graph::Repeat& loop, const ir::Buffers& outside);
  void emit_call(const graph::Opaque& kernel);

  uint32_t new_register(int64_t preset = 0);
  /// A register that will hold `value` after the next `flush`.
  uint32_t register_for(const ir::Expr& value);
  /// Emits what is pending: one kSize for all the scalars and assertions, and one kPlace for the
  /// temporaries.
  void flush();
  uint32_t emit(Instruction instruction, const std::vector<ir::NodeRef>& operands = {});
  uint32_t here() const { return routine_.instructions.size(); }

  const graph::Region& body_;
  KernelNumbers kernel_for_;
  Routine routine_;
  std::unordered_map<ir::NodeRef, uint32_t> registers_;
  ir::Exprs bytes_at_call_;
  /// The temporaries, keyed by the last variable in their shapes to be bound. The key is null if
  /// the shape is known on entry.
  std::unordered_map<ir::NodeRef, ir::Buffers> temporaries_;
  std::unordered_map<ir::BufferRef, uint32_t> bytes_;  // The register of each byte size.
  std::unordered_map<ir::BufferRef, LiveRange> live_ranges_;
  std::vector<Block> blocks_;
  std::optional<uint32_t> first_block_;  // The current region's first block, released at its end.

  std::vector<ir::StmtOrBinding> pending_steps_;
  ir::Exprs pending_values_;
  std::vector<uint32_t> pending_results_;
  ir::Buffers unplaced_;
};

}  // namespace tenloom::driver

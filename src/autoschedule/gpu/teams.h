// The innermost level of a contraction: what a team of threads does with tiles in shared memory.
#pragma once

#include <memory>

#include "autoschedule/gpu/ring.h"
#include "ir/function_ref.h"

namespace tenloom::autoschedule {

/// The tile that a block works on, and where its operands are.
struct BlockTile {
  const MatrixProduct& product;
  const TilePlan& plan;
  ir::Loop threads;
  BySide<ir::Expr> number;  // Among the tiles of its side.
  BySide<std::vector<SharedTile>> operands;

  /// Where this thread's team starts within the tile.
  ir::Expr team_origin(size_t side) const;
};

/// Writes one thread's code. Its sums stay in registers.
class Team {
 public:
  /// What becomes of finished sums, in terms of the stage's loops.
  using Finish = ir::FunctionRef<ir::Stmt(const ir::Exprs&)>;

  static std::unique_ptr<Team> of(BlockTile tile);
  virtual ~Team() = default;

  const ir::Buffers& registers() const { return registers_; }
  /// Over the thread's own rows or columns, and where those are in the block's tile.
  const ir::Loops& own(size_t side) const { return own_[side]; }
  const ir::Expr& position(size_t side) const { return position_[side]; }
  /// The threads of a team that have the same rows are neighbours.
  int64_t threads_in_a_row() const { return threads_in_a_row_; }
  /// The stage's loops at the thread's own point. Past an edge, that is the last one.
  virtual ir::Substitution own_point() const;
  ir::Stmt at_each_point(const ir::Stmt& body) const {
    return ir::wrap(own_[kRows], ir::wrap(own_[kColumns], body));
  }
  ir::Expr sum(size_t i = 0) const { return ir::load(sums_[i], subscripts_); }
  ir::Stmt set_sum(const ir::Expr& value, size_t i = 0) const {
    return ir::store(sums_[i], subscripts_, value);
  }

  /// The values are in terms of the stage's loops.
  ir::Stmt start(const ir::Exprs& values) const;
  /// All the slabs of a ring, of which the first has this number in the whole depth.
  virtual ir::Stmt multiply(const Ring& ring, const ir::Expr& first_slab) const;
  /// One slab that is in shared memory already.
  ir::Stmt multiply_in_place() const;
  /// It may take the shared memory of operands whose scope has ended.
  virtual ir::Stmt write_out(Finish finish) const = 0;

 protected:
  explicit Team(BlockTile tile) : tile_(std::move(tile)) {}

  /// Brings a step's operands into one of two slots of registers.
  virtual ir::Stmt load(const ir::Expr& stage, const ir::Expr& step,
                        const ir::Expr& slot) const = 0;
  /// `depth` is where the slot's step is in the whole depth.
  virtual ir::Stmt update(const ir::Expr& depth, const ir::Expr& slot) const = 0;
  ir::BufferRef new_registers(const std::string& name, DType dtype, const ir::Exprs& shape);

  BlockTile tile_;
  BySide<ir::Loops> own_;
  BySide<ir::Expr> position_;
  int64_t threads_in_a_row_ = 0;
  ir::Buffers sums_;
  ir::Exprs subscripts_;

 private:
  ir::Buffers registers_;
};

/// For any reducer and any terms.
std::unique_ptr<Team> team_of_plain_arithmetic(BlockTile tile);
/// For a sum of products.
std::unique_ptr<Team> team_of_matrix_instruction(BlockTile tile);

}  // namespace tenloom::autoschedule

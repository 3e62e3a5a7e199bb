// A whole model as a list of stages, and the passes that make it ready to be cut into kernels.
#pragma once

#include <unordered_set>

#include "autoschedule/fusion.h"
#include "autoschedule/machine.h"

namespace tenloom::driver {

using schedule::Nest;

struct Network {
  /// The function's parameters are the inputs, then the weights, then the outputs.
  Network(const ir::PrimFunc& func, size_t input_count, size_t weight_count);

  ir::Buffers inputs;
  ir::Buffers weights;
  ir::Buffers outputs;
  ir::Vars sizes;
  autoschedule::Graph graph;
  /// The weights, and the results that follow from them alone.
  std::unordered_set<ir::BufferRef> constants;

  /// Whether it reads only constants, and uses no size.
  bool is_constant(const ir::NodeRef& code) const;
  bool is_constant(const Nest& stage) const { return constants.contains(result_of(stage)); }
  bool is_output(const ir::BufferRef& buffer) const;

  /// A stage that stores `value` at each point of `loops`. Its result is a constant if it can be.
  Nest new_stage(const std::string& name, const ir::Loops& loops, const ir::Expr& value,
                 const std::string& scope = "global");
  /// A stage that combines `value` over `steps` at each point of `loops`.
  Nest new_reduction(const std::string& name, ir::BinaryOp op, const ir::Loops& loops,
                     const ir::Loops& steps, const ir::Expr& value);
  /// A stage's result at the point of `loops`, which need not be its own.
  static ir::Expr read_of(const Nest& stage, const ir::Loops& loops);

  static ir::BufferRef result_of(const Nest& stage);
  static ir::Exprs result_indices(const Nest& stage);
  /// Simplifies the values, and leaves the subscripts of the results as they are.
  static void tidy(Nest& stage);
};

/// Whether the stage is a copy with a constant around it.
bool only_pads(const Nest& stage);

/// A sum of products of constants and data, with a loop of its own along the constants.
struct Weighted {
  ir::Expr weight;
  ir::Expr data;
  ir::Loop column;

  static std::optional<Weighted> of(const Nest& stage, const Network& network);
  /// Makes the stage's step the product of the two as they now are.
  void store_in(Nest& stage) const;
};

// merging.cpp

/// Inlines reshapes, transposes, slices and broadcasts, and finds the constants.
void inline_views(Network& network);
/// Makes each chain of maps one map, and gives a reduction before it the map's shape.
void merge_maps(Network& network);

// layouts.cpp

/// Puts the columns of weighted sums last in memory, and keeps them there through what follows.
void choose_layouts(Network& network);

// packing.cpp

/// Stores constants in the order that their reductions read them.
void pack_constants(Network& network, const autoschedule::Machine& machine);

// winograd.cpp

/// For the convolutions that gain the most by it, as far as the weights may grow.
void use_winograd(Network& network);

}  // namespace tenloom::driver

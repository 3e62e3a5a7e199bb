// How a model's kernels make up its run, as data.
#pragma once

#include <span>

#include "runtime/kernel.h"

namespace tenloom {

/// A model's library exports this function, which gives the plan's length as 8 bytes and then the
/// plan. Its own table has one kernel, which checks the inputs and works out the sizes. Each other
/// kernel has a table to itself, under kPartSymbol and its number.
inline constexpr const char* kPlanSymbol = "tenloom_model";
inline constexpr const char* kPartSymbol = "tenloom_part_";
inline constexpr uint32_t kModelPlanVersion = 2;

/// An export writes one stamp into its library and its parameters. These bits are a hash of the
/// code. The others are a hash of the parameters, and are zero only in a plan that is not exported.
inline constexpr uint64_t kStampOfCode = 0xFFFFFFFF00000000;

/// Kernels in order. Their operands are numbered: first what is given, which is addresses and
/// sizes, and then the temporaries.
struct Routine {
  struct Step {
    std::string label;
    uint32_t kernel = 0;
    std::vector<uint32_t> operands;
  };
  std::vector<Step> steps;

  /// Puts each temporary in the first gap of one arena that is free for its life. Gives their
  /// offsets, and then the arena's size.
  std::vector<int64_t> place(size_t given, std::span<const int64_t> bytes) const;
};

struct ModelPlan {
  struct Entry {
    std::string name;
    DType dtype;
    std::vector<int64_t> shape;  // An output's has its rank, and no more.
  };
  uint32_t kernel_count = 0;
  std::vector<Entry> outputs;
  std::vector<Entry> weights;
  /// What the run reads: weights as they are, by their names, and what is made of others.
  std::vector<Entry> constants;
  /// Is given the weights and the constants, and writes those of the latter that are not weights.
  Routine prepare;
  std::vector<int64_t> prepare_bytes;
  /// Is given the inputs, the outputs, the constants and the sizes. The first kernel's last
  /// argument gets the sizes, the outputs' extents and the bytes of this routine's temporaries.
  Routine run;
  uint32_t size_count = 0;

  // The rest is since version 2.
  struct FixedWeight {
    std::string name;
    std::string contents;
  };
  /// Weights whose values went into the code, so that they may be given but not changed.
  std::vector<FixedWeight> fixed;
  /// Weights of the network that no output depends on.
  std::vector<std::string> unused;
  uint64_t stamp = 0;

  std::string encode() const;
  static ModelPlan decode(std::string_view bytes);
};

}  // namespace tenloom

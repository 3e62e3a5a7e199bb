// How a model's kernels make up its run, as data.
#pragma once

#include "runtime/routine.h"

namespace tenloom {

/// A model's library exports this function, which gives the plan's length as 8 bytes and then the
/// plan. Its own table has one kernel, which checks the inputs and works out the sizes. Each other
/// kernel has a table to itself, under kPartSymbol and its number.
inline constexpr const char* kPlanSymbol = "tenloom_model";
inline constexpr const char* kPartSymbol = "tenloom_part_";
inline constexpr uint32_t kModelPlanVersion = 3;

/// An export writes one stamp into its library and its parameters. These bits are a hash of the
/// code. The others are a hash of the parameters, and are zero only in a plan that is not exported.
inline constexpr uint64_t kStampOfCode = 0xFFFFFFFF00000000;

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
  /// Its first registers are the weights and the constants. It writes the latter, but for weights.
  Routine prepare;
  /// Its first registers are the inputs, the outputs, the constants, the states, and the table that
  /// the first kernel fills: the sizes, the outputs' extents, and then the bytes of temporaries.
  Routine run;
  uint32_t size_count = 0;

  struct FixedWeight {
    std::string name;
    std::string contents;
  };
  /// Weights whose values went into the code, so that they may be given but not changed.
  std::vector<FixedWeight> fixed;
  /// Weights of the network that no output depends on.
  std::vector<std::string> unused;
  uint64_t stamp = 0;

  /// A parameter of the same name gives one its first values, which are otherwise zeros.
  std::vector<Entry> states;
  std::vector<uint32_t> written_inputs;
  struct HeldOutput {
    uint32_t position = 0;
    DType dtype;
  };
  /// Those whose shapes come from data. In `outputs` they are tickets (`held.h`).
  std::vector<HeldOutput> held_outputs;

  std::string encode() const;
  /// An older version's `run` is whole only after `finish_reading`.
  static ModelPlan decode(std::string_view bytes);
  /// Takes what only the first kernel's signature tells.
  void finish_reading(size_t input_count, size_t table_size);
};

}  // namespace tenloom

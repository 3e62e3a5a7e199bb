// A model's execution plan, as serializable data.
#pragma once

#include "runtime/routine.h"

namespace tenloom {

/// A model's library exports the function kPlanSymbol, which returns the plan's length as 8 bytes
/// followed by the plan. The library's main table has only the sizing kernel, which checks the
/// inputs and computes the sizes. Every other kernel has its own table, exported as kPartSymbol
/// followed by the kernel's index.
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
    std::vector<int64_t> shape;  // For an output, only the rank is meaningful.
  };
  uint32_t kernel_count = 0;
  std::vector<Entry> outputs;
  std::vector<Entry> weights;
  /// The constant tensors that `run` reads: unchanged weights, under their own names, and tensors
  /// that `prepare` computes from weights.
  std::vector<Entry> constants;
  /// Runs once, at load. Its first registers are the weights and then the constants. It writes each
  /// constant that is not an unchanged weight.
  Routine prepare;
  /// Runs at each call. Its first registers are the inputs, the outputs, the constants, the states,
  /// and the table that the sizing kernel fills: the sizes, the outputs' extents, and then the byte
  /// sizes of temporaries.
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

  /// A state's initial value is the loaded parameter of the same name, or else zeros.
  std::vector<Entry> states;
  std::vector<uint32_t> written_inputs;
  struct HeldOutput {
    uint32_t position = 0;
    DType dtype;
  };
  /// The outputs whose shapes come from data. In `outputs` they appear as tickets (`held.h`).
  std::vector<HeldOutput> held_outputs;

  std::string encode() const;
  /// In a plan from before version 3, `run` is complete only after `finish_reading`.
  static ModelPlan decode(std::string_view bytes);
  /// Completes an old plan with two counts that only the sizing kernel's signature holds. A current
  /// plan is left unchanged.
  void finish_reading(size_t input_count, size_t table_size);
};

}  // namespace tenloom

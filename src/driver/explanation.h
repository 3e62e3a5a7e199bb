// What the compiler decided for each kernel of a program, and why.
#pragma once

#include <string>
#include <vector>

#include "driver/pipeline.h"

namespace tenloom::driver {

struct KernelExplanation {
  std::string label;
  bool runs_at_load = false;        // Whether it prepares constants, and so is not part of a call.
  std::vector<std::string> stages;  // The names of the stages that were fused into it.
  std::vector<std::string> notes;   // A line for each decision.
  std::string script;               // The scheduled function. Empty for a model's kernels.
  double operations = 0;
  double bytes = 0;
  /// The roofline bounds: the cycles for `operations` at peak rate, and for `bytes` at full
  /// bandwidth.
  double arithmetic_cycles = 0;
  double memory_cycles = 0;
};

struct Explanation {
  std::string machine;
  std::vector<KernelExplanation> kernels;
  std::string text;  // The report for a terminal, without the roofline figures.
};

/// Explains a program whose only function is cut into kernels.
Explanation explain_model(const Program& program);

Explanation explain(const Program& program);

}  // namespace tenloom::driver

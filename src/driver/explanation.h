// What the compiler decided for each kernel of a program, and why.
#pragma once

#include <string>
#include <vector>

#include "driver/pipeline.h"

namespace tenloom::driver {

struct KernelExplanation {
  std::string label;
  bool runs_at_load = false;        // It prepares constants, and is no part of a call.
  std::vector<std::string> stages;  // The names of those that were put into it.
  std::vector<std::string> notes;   // A line for each decision.
  std::string script;               // Scheduled. A model's kernels have none.
  double operations = 0;
  double bytes = 0;
  /// What the machine's arithmetic alone, and its memory alone, would take for those.
  double arithmetic_cycles = 0;
  double memory_cycles = 0;
};

struct Explanation {
  std::string machine;
  std::vector<KernelExplanation> kernels;
  std::string text;  // All of it but the figures, for a terminal.
};

/// For a program whose one function is cut into kernels.
Explanation explain_model(const Program& program);

Explanation explain(const Program& program);

}  // namespace tenloom::driver

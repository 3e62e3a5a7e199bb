// Long work that Ctrl-C can end.
#pragma once

#include <functional>
#include <memory>
#include <optional>

namespace tenloom::python {

/// Runs `work` on a thread of its own, and calls `meanwhile` now and then with the GIL. If that or
/// a signal's handler raises, the work is left behind to stop as soon as it can, which inside LLVM
/// is not at once. So it must own all that it uses, and touch nothing of Python's.
void run_interruptibly(std::function<void()> work, const std::function<void()>& meanwhile);

template <class Work>
auto interruptibly(Work work, const std::function<void()>& meanwhile = [] {}) {
  const auto result = std::make_shared<std::optional<decltype(work())>>();
  run_interruptibly([result, work = std::move(work)] { *result = work(); }, meanwhile);
  return std::move(*result).value();  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace tenloom::python

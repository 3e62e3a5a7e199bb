// Runs long work, such as compiling, so that Ctrl-C can interrupt it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

namespace tenloom::python {

/// Runs `work` on its own thread, and periodically calls `meanwhile` with the GIL held. If that or
/// a signal handler raises, the thread is detached and asked to stop, which takes a while inside
/// LLVM. So `work` must own everything that it uses, and touch no Python object.
void run_interruptibly(std::function<void()> work, const std::function<void()>& meanwhile);

template <class Work>
auto interruptibly(Work work, const std::function<void()>& meanwhile = [] {}) {
  const auto result = std::make_shared<std::optional<decltype(work())>>();
  run_interruptibly([result, work = std::move(work)] { *result = work(); }, meanwhile);
  return std::move(*result).value();  // NOLINT(bugprone-unchecked-optional-access)
}

}  // namespace tenloom::python

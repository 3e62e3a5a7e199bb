// What `tirx.trace` calls from a kernel.
#include "runtime/text.h"
#include "tenloom/function.h"

namespace tenloom::contrib {
namespace {

/// (action, values...): calls the global function `action` on the values. Returns its result, or
/// the last value if it returns nothing.
Any trace(Args args) {
  if (args.size() < 2) fail(ErrorKind::kType, "trace: expected an action and at least one value");
  Any result = get_global(args[0].as_text())->call(args.subspan(1));
  return result.is_none() ? args.back() : result;
}

// Not a Library, since the action's errors are to reach the caller as they are.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const bool kIsRegistered = (register_global("tenloom.trace", Function::create(trace), true), true);

}  // namespace
}  // namespace tenloom::contrib

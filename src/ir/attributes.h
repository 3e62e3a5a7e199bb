// The attribute keys and buffer scopes that mean something to the compiler. It keeps all other
// attributes, and ignores them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/nodes.h"

namespace tenloom::ir {

/// On a function: it is already scheduled, so the automatic scheduler leaves it alone.
inline constexpr std::string_view kScheduled = "tenloom.scheduled";
/// On a function: the percentages by which tuning has scaled figures of the machine model.
inline constexpr std::string_view kTuning = "tenloom.tuning";
/// On a function: the role of each of its buffer parameters, as `graph/roles.h` names them.
inline constexpr std::string_view kRoles = "tenloom.roles";
/// On a function: a dictionary from name to dtype of the outputs that are returned as held tensors
/// (runtime/held.h).
inline constexpr std::string_view kHeldOutputs = "tenloom.held_outputs";
/// On a model: the names of the sizes that are often 1. That case gets kernels of its own.
inline constexpr std::string_view kOftenOne = "tenloom.often_one";
/// On a model: the names of the trainable inputs. They get the layouts and packing of constants,
/// but are prepared again at each call.
inline constexpr std::string_view kTrained = "tenloom.trained";
/// On a loop of kind kThread: the thread axis that it is bound to, such as "threadIdx.x".
inline constexpr std::string_view kThreadTag = "thread";
/// On the loop over a GPU block's threads: its body is already the code of one thread, barriers
/// included. The value is how many blocks must fit a multiprocessor's registers at once, as in the
/// second argument of `__launch_bounds__`.
inline constexpr std::string_view kCooperative = "tenloom.cooperative";
/// Anywhere: LLVM IR whose functions `call_extern` may call.
inline constexpr std::string_view kImportLlvm = "pragma_import_llvm";

/// The scope of a buffer in a GPU's shared memory, of which each block of threads has its own.
inline constexpr std::string_view kShared = "shared";
/// The scope of a buffer that host code allocates in a GPU's global memory.
inline constexpr std::string_view kOnDevice = "device";

/// The scope of a parameter that is in host memory on every target. Its function runs on the host.
inline constexpr std::string_view kOnHost = "host";

inline bool is_shared_scope(std::string_view scope) {
  return scope.starts_with(kShared) || scope == "warp";
}

bool is_thread_tag(std::string_view tag);
/// 0, 1 or 2 if a loop with these attributes is bound to the x, y or z of `kind`, which is
/// "blockIdx" or "threadIdx".
std::optional<size_t> bound_axis(const Attributes& attributes, std::string_view kind);

/// The value of the attribute `key`, or null if there is none.
NodeRef find_attribute(const Attributes& attributes, std::string_view key);
/// The value of the attribute `key` if that is a string, and otherwise "".
std::string text_attribute(const Attributes& attributes, std::string_view key);
/// A null value removes the attribute.
void set_attribute(Attributes& attributes, std::string_view key, const NodeRef& value);

}  // namespace tenloom::ir

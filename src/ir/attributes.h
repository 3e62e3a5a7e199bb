#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "ir/nodes.h"

namespace tenloom::ir {

// The attributes that mean something to the compiler. It keeps all others, and ignores them.

/// On a function: somebody has scheduled it, and so the automatic scheduler does not.
inline constexpr std::string_view kScheduled = "tenloom.scheduled";
/// On a function: the percentages by which tuning has scaled figures of the machine model.
inline constexpr std::string_view kTuning = "tenloom.tuning";
/// On a function: the role of each of its buffer parameters, as `graph/roles.h` names them.
inline constexpr std::string_view kRoles = "tenloom.roles";
/// On a function: by their names, the dtypes of the outputs that are given as held tensors.
inline constexpr std::string_view kHeldOutputs = "tenloom.held_outputs";
/// On a model: the names of the sizes that are often 1, which then gets kernels of its own.
inline constexpr std::string_view kOftenOne = "tenloom.often_one";
/// On a model: the names of the inputs that are laid out as constants are, though at each call.
inline constexpr std::string_view kTrained = "tenloom.trained";
/// On a loop of kind kThread, such as "threadIdx.x".
inline constexpr std::string_view kThreadTag = "thread";
/// On the loop over a block's threads: its body is the code of each, with its barriers in place.
/// The value is the number of blocks for which a processor's registers are to suffice.
inline constexpr std::string_view kCooperative = "tenloom.cooperative";
/// Anywhere: LLVM IR whose functions `call_extern` may call.
inline constexpr std::string_view kImportLlvm = "pragma_import_llvm";

/// The scope of a buffer that a GPU has once for each block of threads.
inline constexpr std::string_view kShared = "shared";
/// The scope of one that the CPU's code allocates on a GPU.
inline constexpr std::string_view kOnDevice = "device";

/// The scope of a parameter that is the CPU's on every target. Its function runs there too.
inline constexpr std::string_view kOnHost = "host";

inline bool is_shared_scope(std::string_view scope) {
  return scope.starts_with(kShared) || scope == "warp";
}

bool is_thread_tag(std::string_view tag);
/// 0 to 2 for a loop that is bound to the x, y or z of `kind`, which is "blockIdx" or "threadIdx".
std::optional<size_t> bound_axis(const Attributes& attributes, std::string_view kind);

/// Null if there is none.
NodeRef find_attribute(const Attributes& attributes, std::string_view key);
/// Empty unless the value is a string.
std::string text_attribute(const Attributes& attributes, std::string_view key);
/// A null value removes the attribute.
void set_attribute(Attributes& attributes, std::string_view key, const NodeRef& value);

}  // namespace tenloom::ir

// The names of node kinds, and the summary that each node keeps of its subtree.
#include "ir/node.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "ir/stop.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {

std::string_view name_of(Kind kind) {
#define TENLOOM_NAME(Name) #Name,
  constexpr std::array kNames{TENLOOM_NODE_KINDS(TENLOOM_NAME)};
#undef TENLOOM_NAME
  return kNames[static_cast<size_t>(kind)];
}

Kind kind_named(std::string_view name) {
#define TENLOOM_MATCH(Name) \
  if (name == #Name) return Kind::k##Name;
  TENLOOM_NODE_KINDS(TENLOOM_MATCH)
#undef TENLOOM_MATCH
  fail(ErrorKind::kValue, "there is no kind of node named '", name, "'");
}

void measure(Node& node) {
  stop_if_asked();
  if (Var::includes(node) || Buffer::includes(node) || SymbolicTensor::includes(node)) return;
  int depth = 0;
  uint64_t size = 1;
  node.has_effects = Assert::includes(node) || Return::includes(node) ||
                     (Call::includes(node) && calls_out(static_cast<const Call&>(node).op));
  node.is_volatile = node.has_effects || Load::includes(node);
  for_each_child(node, [&](const Node& child) {
    node.has_effects |= child.has_effects;
    node.is_volatile |= child.is_volatile;
    depth = std::max<int>(depth, child.depth);
    size += child.size;
  });
  if (depth >= kMaxDepth) {
    fail(ErrorKind::kValue, "an expression or statement may nest at most ", kMaxDepth,
         " levels deep: use a reduction, or split it into stages");
  }
  node.depth = static_cast<uint16_t>(depth + 1);
  node.size = static_cast<uint32_t>(std::min<uint64_t>(size, UINT32_MAX));
}

uint64_t Var::next_serial() {
  static std::atomic<uint64_t> count{0};
  return count.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace tenloom::ir

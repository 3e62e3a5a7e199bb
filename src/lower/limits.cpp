// Counts the depth of loop nests and the length of straight-line code against their limits.
#include "lower/limits.h"

#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

constexpr int kMaxNestedLoops = 256;
constexpr int kMaxOperations = 100000;

/// `loops` is the depth of nesting, and `operations` counts the nodes since a loop last began or
/// ended.
void check_node(const Node& node, int loops, int& operations) {
  if (node.size == 1) return;
  const bool is_loop = For::includes(node) || While::includes(node);
  if (is_loop && ++loops > kMaxNestedLoops)
    fail(ErrorKind::kValue, "loops may nest at most ", kMaxNestedLoops, " deep: fuse some axes");
  if (is_loop) operations = 0;
  if (++operations > kMaxOperations) {
    fail(ErrorKind::kValue, "code may have at most ", kMaxOperations,
         " operations in a row, once loops are unrolled and math functions written out: unroll "
         "less, use a reduction, or split it into stages");
  }
  for_each_child(node, [&](const Node& child) { check_node(child, loops, operations); });
  if (is_loop) operations = 0;
}

}  // namespace

void check_limits(const Stmt& body) {
  int operations = 0;
  check_node(*body, 0, operations);
}

}  // namespace tenloom::lower

// Destroys reference-counted objects.
#include "tenloom/object.h"

#include <vector>

namespace tenloom {

Object::~Object() = default;

// Beyond a fixed recursion depth, objects go on a worklist, so that dropping a long chain cannot
// overflow the stack.
void Object::destroy() const {
  constexpr int kMaxDepth = 64;
  thread_local int depth = 0;
  thread_local std::vector<const Object*>* postponed = nullptr;

  if (depth >= kMaxDepth) {
    postponed->push_back(this);
  } else if (depth > 0) {
    ++depth;
    delete this;
    --depth;
  } else {
    std::vector<const Object*> pending;
    postponed = &pending;
    depth = 1;
    delete this;
    while (!pending.empty()) {
      const Object* next = pending.back();
      pending.pop_back();
      delete next;
    }
    depth = 0;
    postponed = nullptr;
  }
}

}  // namespace tenloom

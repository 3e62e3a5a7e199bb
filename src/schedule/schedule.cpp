// Making a Schedule from a function, and a function from a Schedule.
#include "schedule/schedule.h"

#include "ir/verify.h"

namespace tenloom::schedule {

using namespace ir;

Schedule::Schedule(const PrimFuncRef& func) : Tree(func->body), func_(func) {
  verify(func);
  parameters_ = definitions(*func);
  std::unordered_set<std::string> names;
  replace(root(), with_distinct_names(root(), names));
}

PrimFuncRef Schedule::function() const {
  return with(*func_, [this](PrimFunc& f) { f.body = root(); });
}

}  // namespace tenloom::schedule

// Finding and replacing the parts of a scheduled statement.
#include "schedule/schedule.h"

#include "ir/traverse.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// Calls `use` with the path from the root to each statement, and looks inside no expression.
void for_each_path(Stmts& path, FunctionRef<void(const Stmts&)> use) {
  use(path);
  const Stmt parent = path.back();
  for_each_child(*parent, [&](const Node& child) {
    if (!StmtNode::includes(child)) return;
    path.emplace_back(static_cast<const StmtNode*>(&child));
    for_each_path(path, use);
    path.pop_back();
  });
}

std::vector<Stmts> find_paths(const Stmt& root, FunctionRef<bool(const Stmts&)> wanted) {
  std::vector<Stmts> found;
  Stmts path{root};
  for_each_path(path, [&](const Stmts& candidate) {
    if (wanted(candidate)) found.push_back(candidate);
  });
  return found;
}

std::vector<Stmts> paths_to_blocks(const Stmt& root, const std::string& name) {
  return find_paths(root, [&](const Stmts& path) {
    return path.back().as<Block>() && path.back().as<Block>()->name == name;
  });
}

Nest open_path(const Stmts& path) {
  Loops loops;
  for (const Stmt& s : path) {
    if (const auto* loop = s.as<For>()) loops.push_back({loop->var, loop->extent, loop->mode});
  }
  return Nest::open(std::move(loops), *path.back().as<Block>());
}

class Replacer final : public Rewriter {
 public:
  Replacer(Stmt target, Stmt replacement)
      : target_(std::move(target)), replacement_(std::move(replacement)) {}
  Expr expr(const Expr& e) override { return e; }
  Stmt stmt(const Stmt& s) override { return s == target_ ? replacement_ : children(s); }

 private:
  Stmt target_;
  Stmt replacement_;
};

}  // namespace

Ref<const For> Schedule::find_loop(const VarRef& loop) const {
  const auto found = find_paths(root_, [&](const Stmts& path) {
    return path.back().as<For>() && path.back().as<For>()->var == loop;
  });
  if (found.size() != 1) {
    fail(ErrorKind::kSchedule, "loop '", loop->name, "' ",
         found.empty() ? "is gone: use the loops that replaced it" : "has been specialized");
  }
  return found[0].back().as<For>();
}

Stmts Schedule::path_to(const std::string& block) const {
  const auto found = paths_to_blocks(root_, block);
  if (found.size() != 1) {
    fail(ErrorKind::kSchedule, "expected one block named '", block, "', found ", found.size());
  }
  return found[0];
}

Nest Schedule::nest(const std::string& block) const { return open_path(path_to(block)); }

std::pair<Nest, Stmt> Schedule::perfect_nest(std::string_view step, const std::string& block,
                                             const VarRef& at) const {
  const Stmts path = path_to(block);
  Nest opened = open_path(path);
  const size_t depth = opened.loops.size() - opened.position(at);
  const Stmt& top = path[path.size() - 1 - depth];
  if (!top.as<For>() || top.as<For>()->var != at) {
    refuse(step, "loop '", at->name, "' holds more than block '", block, "': choose an inner loop");
  }
  return {std::move(opened), top};
}

std::vector<Nest> Schedule::nests_under(const Stmt& scope) const {
  return transformed(
      find_paths(root_,
                 [&](const Stmts& path) { return path.back().as<Block>() && has(path, scope); }),
      open_path);
}

std::string Schedule::unused_block_name(const std::string& wanted) const {
  std::string name = wanted;
  for (int n = 1; !paths_to_blocks(root_, name).empty(); ++n) name = concat(wanted, '_', n);
  return name;
}

void Schedule::replace(const Stmt& target, const Stmt& replacement) {
  root_ = Replacer(target, replacement).stmt(root_);
}

}  // namespace tenloom::schedule

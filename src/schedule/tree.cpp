// Searches for loops and blocks by path, and rebuilds the statement around a replacement.
#include "schedule/tree.h"

#include <algorithm>

#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/printer.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// Calls `use` with the path to each statement, and descends into those for which it returns true.
void for_each_path(Stmts& path, FunctionRef<bool(const Stmts&)> use) {
  if (!use(path)) return;
  const Stmt parent = path.back();
  for_each_child(*parent, [&](const Node& child) {
    if (!StmtNode::includes(child)) return;
    path.emplace_back(static_cast<const StmtNode*>(&child));
    for_each_path(path, use);
    path.pop_back();
  });
}

/// The paths to the outermost statements that `is_wanted` accepts.
std::vector<Stmts> find_paths(const Stmt& root, FunctionRef<bool(const Stmt&)> is_wanted) {
  std::vector<Stmts> found;
  Stmts start{root};
  for_each_path(start, [&](const Stmts& path) {
    if (!is_wanted(path.back())) return true;
    found.push_back(path);
    return false;
  });
  return found;
}

std::vector<Stmts> paths_to_blocks(const Stmt& root, const std::string& name) {
  return find_paths(root,
                    [&](const Stmt& s) { return s.as<Block>() && s.as<Block>()->name == name; });
}

std::vector<BlockRef> outermost_blocks(const Stmt& scope) {
  return transformed(find_paths(scope, [](const Stmt& s) { return s.as<Block>() != nullptr; }),
                     [](const Stmts& path) { return BlockRef(path.back().as<Block>()); });
}

/// The blocks that have the same enclosing block as the end of `path`, that end included.
std::vector<BlockRef> siblings_of(const Stmts& path) {
  return outermost_blocks(below_enclosing_block(path).front());
}

/// Whether `consumer` uses a buffer that `producer` writes.
bool feeds(const Stmt& producer, const Stmt& consumer) {
  return std::ranges::any_of(buffers_written(producer),
                             [&](const BufferRef& buffer) { return uses(consumer, buffer); });
}

class Replacer final : public Rewriter {
 public:
  Replacer(Stmt target, Stmt replacement)
      : target_(std::move(target)), replacement_(std::move(replacement)) {}

  Expr expr(const Expr& e) override { return e; }

  Stmt stmt(const Stmt& s) override {
    if (s == target_) return replacement_;
    if (s->size <= target_->size) return s;
    Stmt result = children(s);
    if (result != s && result.as<For>() && is_empty(result.as<For>()->body)) return sequence({});
    return result;
  }

 private:
  Stmt target_;
  Stmt replacement_;
};

/// Adds the facts that hold inside `s`, in its child `next`.
void learn_inside(const Stmt& s, const Stmt& next, arith::Facts& facts) {
  if (const auto* loop = s.as<For>()) facts.assume_range(loop->var, loop->extent);
  if (const auto* binding = s.as<Bind>()) facts.assume_equal(binding->var, binding->value);
  if (const auto* branch = s.as<If>()) facts.assume(branch->condition, next == branch->then_case);
  const auto* block = s.as<Block>();
  if (!block) return;
  if (!block->init || next != block->init) facts.assume(block->predicate);
  for (const AxisRef& axis : block->axes) facts.assume_range(axis->var, axis->extent);
}

}  // namespace

Stmts Tree::path_to(const Place& place) const {
  if (const auto* loop = std::get_if<VarRef>(&place)) {
    const auto found =
        find_paths(root_, [&](const Stmt& s) { return s.as<For>() && s.as<For>()->var == *loop; });
    if (found.size() == 1) return found[0];
    fail(ErrorKind::kSchedule, "loop '", (*loop)->name, "' ",
         found.empty() ? "is gone: use the loops that replaced it" : "appears more than once");
  }
  const auto& block = std::get<std::string>(place);
  const auto found = paths_to_blocks(root_, block);
  if (found.size() == 1) return found[0];
  if (found.empty() && renamed_.contains(block)) return path_to(renamed_.at(block));
  std::vector<std::string> names;
  for_each<Block>(root_, [&](const Block& b) { names.push_back(b.name); });
  fail(ErrorKind::kSchedule, "expected one block named '", block, "', found ", found.size(),
       ": choose among ", join(names));
}

Stmts Tree::path_to_allocation(const BufferRef& buffer) const {
  const auto found = find_paths(root_, [&](const Stmt& s) {
    return s.as<Allocate>() && has(s.as<Allocate>()->buffers, buffer);
  });
  return found.empty() ? Stmts{} : found[0];
}

Nest Tree::nest(const std::string& block) const {
  const Stmts path = path_to(block);
  return Nest::open(loops_on(path), *path.back().as<Block>());
}

Vars Tree::loops_around(const std::string& block) const {
  const Stmts path = path_to(block);
  return vars_of(loops_on(below_enclosing_block(path)));
}

std::vector<std::string> Tree::blocks_in(const Place& place) const {
  Stmt scope = place == Place("root") ? root_ : path_to(place).back();
  if (place != Place("root") && scope.as<Block>()) scope = scope.as<Block>()->body;
  return transformed(outermost_blocks(scope), [](const BlockRef& block) { return block->name; });
}

std::vector<std::string> Tree::producers_of(const std::string& block) const {
  const Stmts path = path_to(block);
  std::vector<std::string> names;
  for (const BlockRef& sibling : siblings_of(path)) {
    if (sibling == path.back()) break;
    if (feeds(sibling, path.back())) names.push_back(sibling->name);
  }
  return names;
}

std::vector<std::string> Tree::consumers_of(const std::string& block) const {
  const Stmts path = path_to(block);
  std::vector<std::string> names;
  bool is_later = false;
  for (const BlockRef& sibling : siblings_of(path)) {
    if (is_later && feeds(path.back(), sibling)) names.push_back(sibling->name);
    is_later |= sibling == path.back();
  }
  return names;
}

Buffers Tree::inputs_of(const std::string& block) const {
  const BlockRef found = find_block(block);
  Buffers inputs;
  for_each<Combine>(found->body, [&](const Combine& step) { inputs = step.buffers; });
  // Buffers that only the block's extents, bindings or predicate read come last.
  for (const Stmt& part : {sequence({found->body, found->init}), Stmt(found)}) {
    for (const BufferRef& buffer : buffers_read(part)) {
      if (!has(inputs, buffer)) inputs.push_back(buffer);
    }
  }
  const Buffers set = buffers_written(found->init);
  const std::vector<NodeRef> outside = free_items(found);
  std::erase_if(inputs,
                [&](const BufferRef& buffer) { return has(set, buffer) || !has(outside, buffer); });
  return inputs;
}

BlockRef Tree::block_reducing(const VarRef& loop) const {
  const auto found = find_paths(find_loop(loop), [&](const Stmt& s) {
    return s.as<Block>() && !reduction_loops_of(*s.as<Block>(), {{loop, nullptr}}).empty();
  });
  return found.empty() ? nullptr : found[0].back().as<Block>();
}

std::string Tree::describe(const VarRef& loop) const {
  const std::vector<std::string> blocks = blocks_in(loop);
  const auto quote = [](const std::string& name) { return concat("'", name, "'"); };
  if (blocks.empty()) return concat("loop '", loop->name, "'");
  return concat("loop '", loop->name, "' of ", blocks.size() > 1 ? "blocks " : "block ",
                join(blocks, quote));
}

std::pair<Nest, Stmt> Tree::perfect_nest(std::string_view step, const std::string& block,
                                         const VarRef& at) const {
  const Stmts path = path_to(block);
  Nest opened = Nest::open(loops_on(path), *path.back().as<Block>());
  const size_t depth = opened.loops.size() - opened.position(at);
  const Stmt& top = path[path.size() - 1 - depth];
  if (!top.as<For>() || top.as<For>()->var != at) {
    refuse(step, "loop '", at->name, "' holds more than block '", block, "': choose an inner loop");
  }
  return {std::move(opened), top};
}

std::string Tree::unused_block_name(const std::string& wanted) const {
  std::string name = wanted;
  for (int n = 1; renamed_.contains(name) || !paths_to_blocks(root_, name).empty(); ++n)
    name = concat(wanted, '_', n);
  return name;
}

Stmt Tree::with_distinct_names(const Stmt& s, std::unordered_set<std::string>& taken) {
  Stmt renamed = downcast<StmtNode>(map_children(s, [&](const NodeRef& child) -> NodeRef {
    return child.as<StmtNode>() ? NodeRef(with_distinct_names(downcast<StmtNode>(child), taken))
                                : child;
  }));
  if (!s.as<Block>()) return renamed;
  const std::string& wanted = s.as<Block>()->name;
  std::string name = wanted;
  for (int n = 1; name == "root" || !taken.insert(name).second; ++n) name = concat(wanted, '_', n);
  return name == wanted ? renamed : with(*renamed.as<Block>(), [&](Block& b) { b.name = name; });
}

void Tree::require_in_scope(std::string_view step, const Expr& e, const Stmts& path,
                            const Vars& more) const {
  for (const NodeRef& item : free_items(e)) {
    const auto defines = [&](const Stmt& s) { return has(definitions(*s), item); };
    if (has(parameters_, item) || has(more, item) ||
        (!path.empty() && std::any_of(path.begin(), path.end() - 1, defines)))
      continue;
    refuse(step, e, " uses ", item,
           ", which is not known there: use constants and the function's sizes");
  }
}

void Tree::replace(const Stmt& target, const Stmt& replacement) {
  root_ = replaced(root_, target, replacement);
}

void Tree::replace(const Stmts& path, const Stmt& replacement, const Buffers& buffers) {
  auto suite = path.end() - 1;
  while (suite != path.begin() && (suite - 1)->as<Seq>()) --suite;
  if (suite != path.begin() && (suite - 1)->as<Allocate>()) --suite;
  const Stmt body = replaced(*suite, path.back(), replacement);
  const auto* scope = body.as<Allocate>();
  replace(*suite, scope ? allocate(scope->buffers, allocate(buffers, scope->body))
                        : allocate(buffers, body));
}

void Tree::release(const Buffers& buffers) {
  for (const BufferRef& buffer : buffers) {
    const Stmt scope = path_to_allocation(buffer).back();
    Buffers rest = scope.as<Allocate>()->buffers;
    std::erase(rest, buffer);
    replace(scope, allocate(rest, scope.as<Allocate>()->body));
  }
}

Stmts path_prefix(const Stmts& path, size_t depth) {
  return {path.begin(), path.begin() + static_cast<ptrdiff_t>(depth)};
}

std::span<const Stmt> below_enclosing_block(const Stmts& path) {
  const auto enclosing =
      std::find_if(path.rbegin() + 1, path.rend(), [](const Stmt& s) { return s.as<Block>(); });
  return {enclosing.base(), path.end()};
}

Loops loops_on(std::span<const Stmt> path) {
  Loops loops;
  for (const Stmt& s : path) {
    if (s.as<For>()) loops.push_back(Loop::of(*s.as<For>()));
  }
  return loops;
}

arith::Facts facts_at(const Stmts& path) {
  arith::Facts facts;
  for (size_t i = 1; i < path.size(); ++i) learn_inside(path[i - 1], path[i], facts);
  return facts;
}

arith::Facts facts_inside(const Stmts& path) {
  arith::Facts facts = facts_at(path);
  learn_inside(path.back(), nullptr, facts);
  return facts;
}

Expr unproven(const Expr& condition, arith::Facts& facts) {
  const arith::Facts::Scope scope(facts);
  Exprs open;
  for (const Expr& part : conjuncts(condition)) {
    open.push_back(arith::simplify(part, facts));
    facts.assume(open.back());
  }
  return all_of(open);
}

Stmt replaced(const Stmt& s, const Stmt& target, const Stmt& replacement) {
  return Replacer(target, replacement).stmt(s);
}

bool are_only_loops_and_scopes(std::span<const Stmt> path) {
  return std::ranges::all_of(
      path, [](const Stmt& s) { return s.as<For>() || s.as<Seq>() || s.as<Allocate>(); });
}

}  // namespace tenloom::schedule

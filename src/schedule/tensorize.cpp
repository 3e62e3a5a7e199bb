// The primitives that make one block of a nest of loops.
#include <algorithm>

#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "schedule/definition.h"
#include "schedule/new_blocks.h"
#include "schedule/schedule.h"

namespace tenloom::schedule {

using namespace ir;

namespace {

/// The loops around the end of `path`, up to the enclosing block.
Loops outer_loops(const Stmts& path) {
  const std::span<const Stmt> inside = below_enclosing_block(path);
  return loops_on(inside.first(inside.size() - 1));
}

/// The init nest of a block in `loops`, to become the init of a new block around those loops. It
/// drops the guards that use `outer_steps`, the reduction loops outside the new block.
Stmt inner_init(const Block& block, const Loops& loops, const Loops& outer_steps,
                const std::string& name) {
  const Exprs guards = guards_outside(block, outer_steps);
  return init_nest(*with(block, [&](Block& b) { b.predicate = all_of(guards); }), loops, name);
}

/// Reports now the stride assertions that would fail in lowering. Only those of parameters can be
/// decided, since the shapes of temporaries may still change.
void check_layouts(const Stmt& code, const std::vector<NodeRef>& parameters) {
  for_each<Assert>(code, [&](const Assert& check) {
    const Expr known = rewrite<Call>(check.condition, [&](const Call& c) -> Expr {
      if (c.op != Intrinsic::kStride || !has(parameters, c.args[0].as<Address>()->buffer))
        return nullptr;
      const Exprs& shape = c.args[0].as<Address>()->buffer->shape;
      return product({shape.begin() + *as_int(c.args[1]) + 1, shape.end()});
    });
    if (error_kind(check.error) == ErrorKind::kSchedule && is_int(known, 0))
      fail(ErrorKind::kSchedule, check.message);
  });
}

}  // namespace

std::string Schedule::blockize(const VarRef& loop) {
  const Stmts path = path_to(loop);
  const std::vector<std::string> inside = blocks_in(loop);
  if (inside.empty())
    refuse("blockize", describe(loop), " holds no block: choose a loop around one");
  Nest outer{
      unused_block_name(inside.back() + "_o"), outer_loops(path), {}, {}, nullptr, path.back()};
  Loops steps;
  for (const Loop& l : outer.loops) {
    const auto reduces = [&](const std::string& name) {
      return !reduction_loops_of(*find_block(name), {l}).empty();
    };
    if (std::ranges::any_of(inside, reduces)) steps.push_back(l);
  }
  outer.reduction = vars_of(steps);
  const auto [loops, inner] = opened(path.back());
  if (const auto* block = inner.as<Block>();
      block && !steps.empty() && has_separable_init(*block, loops_on(path_to(block->name)))) {
    outer.init = inner_init(*block, loops, steps, unused_block_name(block->name + "_init"));
    outer.body = wrap(loops, with(*block, [](Block& b) { b.init = nullptr; }));
  }
  replace(path.back(), outer.close());
  return outer.name;
}

void Schedule::tensorize(const Place& place, const TensorIntrinsic& intrinsic) {
  constexpr std::string_view kStep = "tensorize";
  Stmts path = path_to(place);
  const auto* given = path.back().as<Block>();
  const std::string subject =
      given ? concat("block '", given->name, "'") : describe(std::get<VarRef>(place));
  if (given && contains<Block>(given->body)) path.push_back(given->body);
  arith::Facts facts = facts_at(path);
  const Tile tile = Tile::of(path.back(), subject, facts);
  const Match match(intrinsic, tile, subject, facts);
  const Block& block = *tile.block;
  const Loops loops = opened(path.back()).first;

  Nest result{block.name, outer_loops(path), {}, tile.guards, nullptr, nullptr};
  const Loops steps = reduction_loops_of(block, result.loops);
  result.reduction = vars_of(steps);
  const bool is_whole = block.init && is_int(arith::simplify(tile.is_first, facts), 1);
  if (!match.describes_init()) {
    if (block.init) result.init = inner_init(block, loops, steps, block.name + "_init");
    result.body = match.instantiate(*intrinsic.body);
  } else if (is_whole && intrinsic.body) {
    result.body = match.instantiate(*intrinsic.body);
  } else if (!intrinsic.update) {
    refuse(
        kStep, subject, " takes only some steps of its reduction, and '", intrinsic.name,
        "' always starts one: ",
        "give the intrinsic an update part, or decompose_reduction and describe the update alone");
  } else {
    result.body = match.instantiate(*intrinsic.update);
    if (block.init && intrinsic.reset) result.init = match.instantiate(*intrinsic.reset);
    if (block.init && !intrinsic.reset)
      result.body = if_then(tile.is_first, match.instantiate(*intrinsic.body), result.body);
  }
  Loops all = result.loops;
  all.insert(all.end(), loops.begin(), loops.end());
  if (result.init && !has_separable_init(block, all)) {
    result.body =
        sequence({if_then(tile.is_first, std::exchange(result.init, nullptr)), result.body});
  }
  check_layouts(sequence({result.init, result.body}), function()->params);

  std::unordered_set<std::string> names;
  for_each<Block>(root(), [&](const Block& b) { names.insert(b.name); });
  if (result.init) result.init = with_distinct_names(result.init, names);
  result.body = with_distinct_names(result.body, names);
  replace(path.back(), with(*result.close(), [&](Block& b) {
            b.attributes = block.attributes;
            for (const Loop& loop : loops) {
              for (const auto& attribute : loop.attributes)
                set_attribute(b.attributes, attribute->key, attribute->value);
            }
          }));
}

void Schedule::tensorize_with(const VarRef& loop, const Stmt& code) {
  const Stmt target = find_loop(loop);
  const std::vector<NodeRef> used = free_items(code);
  for_each<For>(target, [&](const For& inner) {
    if (!has(used, inner.var)) return;
    refuse("tensorize", "the code for ", describe(loop), " uses loop '", inner.var->name,
           "', which it replaces");
  });
  replace(target, code);
}

}  // namespace tenloom::schedule

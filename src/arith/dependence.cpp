// Proves the absence of dependences by inverting the subscripts of a write (arith/image.h).
#include "arith/dependence.h"

#include <algorithm>

#include "arith/image.h"
#include "arith/simplify.h"
#include "ir/build.h"
#include "ir/compare.h"

namespace tenloom::arith {

using namespace ir;

namespace {

/// Whether `access` reaches only points that `model` does, in the same iterations.
bool repeats(const Access& access, const Access& model) {
  const auto is_shared_guard = [&](const Expr& guard) {
    return std::ranges::any_of(access.guards, [&](const Expr& own) { return same(own, guard); });
  };
  const auto is_shared_loop = [&](const Loop& loop) {
    return std::ranges::any_of(access.loops, [&](const Loop& own) {
      return own.var == loop.var && same(own.extent, loop.extent);
    });
  };
  return same(access.indices, model.indices) &&
         std::ranges::all_of(model.guards, is_shared_guard) &&
         std::ranges::all_of(model.loops, is_shared_loop);
}

}  // namespace

// The first write gives each loop's iteration as a function of the element. A loop separates if
// every other access touches that element in the same iteration.
Vars separating_loops(const Accesses& accesses, const Vars& among, Facts& facts) {
  const auto model = std::ranges::find_if(accesses, &Access::writes);
  if (model == accesses.end()) return among;
  const Image image = image_of(*model, facts);
  const Exprs point(image.coordinates.begin(), image.coordinates.end());
  Vars loops = among;
  std::erase_if(loops, [&](const VarRef& loop) { return !image.iterations.contains(loop); });
  for (const Access& access : accesses) {
    if (repeats(access, *model)) continue;
    std::optional<Image> own;
    std::erase_if(loops, [&](const VarRef& loop) {
      {
        const Facts::Scope scope(facts);
        access.assume_in(facts);
        if (can_prove(eq(image.iteration(loop, access.indices), loop), facts)) return false;
      }
      if (!own) own = image_of(access, facts);
      const Expr iteration = own->iteration(loop, point);
      return !iteration || !can_prove(eq(iteration, image.iteration(loop, point)), facts);
    });
  }
  return loops;
}

BufferRef shared_between_iterations(const Ref<const For>& loop, Facts& facts) {
  if (is_int(loop->extent, 1)) return nullptr;
  for (const BufferRef& buffer : outputs_of(loop)) {
    if (separating_loops(accesses_in(loop, buffer), {loop->var}, facts).empty()) return buffer;
  }
  return nullptr;
}

std::optional<Image> set_before_use(const Accesses& accesses, Facts& facts) {
  if (accesses.empty() || accesses[0].reads) return std::nullopt;
  const Access& first = accesses[0];
  const auto nest =
      std::ranges::find_if(first.path, [](const Stmt& s) { return s.as<For>() || s.as<While>(); });
  Image set = image_of(first, facts);
  const auto finds_it_set = [&](const Access& access) {
    if (repeats(access, first)) return true;
    if (nest != first.path.end() && access.is_inside(*nest)) return false;
    const Facts::Scope scope(facts);
    access.assume_in(facts);
    for (size_t d = 0; d < access.indices.size(); ++d) {
      facts.assume(simplify(
          le(0, access.indices[d]) & lt(access.indices[d], first.buffer->shape[d]), facts));
    }
    return can_prove(set.contains(access.indices), facts);
  };
  if (!set.is_exact || !std::all_of(accesses.begin() + 1, accesses.end(), finds_it_set))
    return std::nullopt;
  return set;
}

}  // namespace tenloom::arith

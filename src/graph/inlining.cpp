// Inlines pointwise stages into their readers, where that saves a pass over memory and repeats no
// expensive work.
//
//     for i: B[i] = f(A[i])
//     for i: C[i] = g(B[i])    ->    for i: C[i] = g(f(A[i]))
#include <algorithm>

#include "arith/polynomial.h"
#include "graph/access.h"
#include "graph/rewrites.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/loads.h"
#include "ir/work.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

namespace {

/// The most IR nodes in a value that is inlined, and in a load that it replaces.
constexpr uint32_t kMaxInlinedSize = 300;

/// Whether the stage is a slice of a table or widens a narrow one, and each of its loops appears in
/// a subscript of the table that uses no other loop. A reader's checked subscript then survives
/// inlining, since nothing can cancel it.
bool reads_table_at_its_point(const Nest& stage) {
  const Store& write = *stage.body.as<Store>();
  const auto mixes = [&](const Expr& index) { return loops_used(stage.loops, index).size() > 1; };
  return std::ranges::any_of(unconditional_loads(write.value), [&](const Expr& read) {
    const auto* table = read.as<Load>();
    if (!table || stage.loops.empty()) return false;
    // A transposed table is worth its copy, since a lookup can then load whole rows.
    const bool is_slice = read == write.value && !table->indices.empty() &&
                          uses(table->indices.back(), stage.loops.back().var);
    return (is_slice || read->dtype.bytes() < write.value->dtype.bytes()) &&
           !contains<Call>(read) && std::ranges::none_of(table->indices, mixes) &&
           loops_used(stage.loops, read).size() == stage.loops.size();
  });
}

/// Whether `producer` can be inlined into `reader`. It cannot if its buffer gives a loop's extent
/// or has its address taken, or if a subscript that is checked at run time might be simplified
/// away.
bool can_inline_into(const Nest& reader, const Nest& producer) {
  const BufferRef buffer = result_of(producer);
  const bool keeps_checks = reads_table_at_its_point(producer);
  bool plain = std::ranges::none_of(reader.loops,
                                    [&](const Loop& loop) { return uses(loop.extent, buffer); });
  for_each<Address>(reader.code(),
                    [&](const Address& address) { plain &= address.buffer != buffer; });
  for_each<Load>(reader.code(), [&](const Load& read) {
    if (read.buffer == buffer)
      plain &= (keeps_checks || !has_runtime_check(&read)) && read.size <= kMaxInlinedSize;
  });
  return plain;
}

/// Whether the stage only moves, broadcasts or converts elements. Two conversions do not count,
/// since doing them once pays: to a 16-bit float, which halves what every reader has to load, and
/// from a bool to a byte, which spares every reader a comparison.
bool is_view(const Nest& stage) {
  const Expr& value = stage.body.as<Store>()->value;
  const auto* conversion = value.as<Cast>();
  const bool pays_once =
      conversion &&
      (value->dtype.is_half() || (conversion->value->dtype.is_bool() && value->dtype.bytes() == 1));
  return is_free(value) && !pays_once;
}

/// Whether the stage extracts a small part of a large constant, such as the scales from a table of
/// quantized blocks. Folding the stage makes that part contiguous, and the constant need not be
/// kept for its sake.
bool extracts_small_part(const Nest& stage, const Constants& constants) {
  constexpr double kFarLarger = 8;  // The ratio of the constant's bytes to the part's.
  const Buffers sources = buffers_read(stage.body);
  const BufferRef result = result_of(stage);
  return sources.size() == 1 && constants.is_loaded(sources[0]) &&
         constants.is_constant(stage.code()) && nontrivial(stage.loops).size() > 1 &&
         bytes_of(sources[0]) > kFarLarger * bytes_of(result);
}

/// Whether the stage is one addition, subtraction or multiplication with a broadcast operand.
/// Repeating that in each reader costs less than a pass over memory.
bool is_cheap(const Nest& stage) {
  const auto* op = stage.body.as<Store>()->value.as<Binary>();
  const auto is_broadcast = [&](const Expr& e) {
    return !std::ranges::all_of(nontrivial(stage.loops),
                                [&](const Loop& l) { return uses(e, l.var); });
  };
  const bool is_arithmetic =
      op && (op->op == BinaryOp::kAdd || op->op == BinaryOp::kSub || op->op == BinaryOp::kMul);
  return is_arithmetic && is_free(op->a) && is_free(op->b) &&
         (is_broadcast(op->a) || is_broadcast(op->b));
}

/// Whether the reader is a map that reads the buffer at one affine image of its own point, as where
/// a value is assigned to a slice of an array. Each element is then read at most once.
bool reads_shifted(const Nest& reader, const BufferRef& buffer) {
  const Load* first = nullptr;
  bool is_shift = reader.reduction.empty();
  for_each<Load>(reader.body, [&](const Load& read) {
    if (read.buffer != buffer) return;
    first = first ? first : &read;
    is_shift &= same(read.indices, first->indices);
  });
  if (!first || !is_shift) return false;
  const auto has_own_subscript = [&](const Loop& loop) {
    const auto is_own = [&](const Expr& index) {
      return arith::Polynomial::of(index).stepping(loop.var).step != 0 &&
             loops_used(reader.loops, index).size() == 1;
    };
    return std::ranges::count_if(first->indices, is_own) == 1;
  };
  return std::ranges::all_of(nontrivial(reader.loops), has_own_subscript);
}

using Readers = std::vector<const Nest*>;

/// Whether the stage decodes narrow integers that its readers should load themselves. Sums of
/// products can then use dot instructions, and other readers load fewer bytes.
bool stays_narrow(const Nest& stage, const Readers& readers) {
  return decodes_integers(stage.body.as<Store>()->value) &&
         std::ranges::all_of(readers, [&](const Nest* reader) {
           return summed_product(*reader) || only_pads(*reader) ||
                  reads_once(*reader, result_of(stage));
         });
}

/// Whether the stage only pads long rows, and `reader` is a stencil. That can test for the edges
/// itself, since its interior gets code without the tests.
bool pads_for_stencil(const Nest& stage, const Nest& reader) {
  constexpr int64_t kLongRowBytes = 1024;
  constexpr int kMostTaps = 9;
  if (!only_pads(stage) || stage.loops.empty() || !reader.reduction.empty() || reader.loops.empty())
    return false;
  const BufferRef padded = result_of(stage);
  const Loop& row = reader.loops.back();
  int taps = 0;
  bool is_along_rows = true;
  for_each<Load>(reader.body, [&](const Load& read) {
    if (read.buffer != padded) return;
    ++taps;
    const auto [step, rest] = arith::Polynomial::of(read.indices.back()).stepping(row.var);
    is_along_rows &= step == 1 && rest.as_constant();
  });
  return is_along_rows && taps <= kMostTaps &&
         estimate(row.extent) * padded->dtype.bytes() >= kLongRowBytes;
}

/// Binds to a variable each inlined element that a map reads more than once and that is expensive
/// to compute. Otherwise each read, such as those in both branches of an activation, would get its
/// own copy of the computation.
Stmt with_shared_reads(const Stmt& body, const std::unordered_map<BufferRef, Nest>& inlined) {
  constexpr int64_t kExpensiveCycles = 24;  // Any math function takes at least this long.
  const auto* write = body.as<Store>();
  if (!write || inlined.empty()) return body;
  Expr value = write->value;
  for (const Expr& read : unconditional_loads(value)) {
    const auto producer = read.as<Load>() ? inlined.find(read.as<Load>()->buffer) : inlined.end();
    if (producer == inlined.end() || operation_cycles(producer->second.body) < kExpensiveCycles)
      continue;
    int count = 0;
    for_each<Load>(value, [&](const Load& other) { count += same(read, Expr(&other)) ? 1 : 0; });
    if (count < 2) continue;
    const VarRef name = make_var("t", read->dtype);
    value = let(name, read, rewrite<Load>(value, [&](const Load& other) -> Expr {
                  return same(read, Expr(&other)) ? name : nullptr;
                }));
  }
  return value == write->value ? body : with(*write, [&](Store& s) { s.value = value; });
}

/// Inlines each pointwise stage for which `pays` holds, given its readers, and appends its name to
/// `names`. Calls `keep` on each stage that remains.
void inline_where(Run& run, FunctionRef<bool(const Nest&, const Readers&)> pays,
                  FunctionRef<void(const Nest&)> keep, std::vector<std::string>& names) {
  const Users users(run);
  std::unordered_map<BufferRef, Nest> inlined;
  std::vector<Nest> kept;
  for (Nest& stage : run.stages) {
    stage.init = schedule::inline_loads(stage.init, inlined);
    const Stmt before = std::exchange(
        stage.body, schedule::inline_loads(with_shared_reads(stage.body, inlined), inlined));
    if (stage.body != before) tidy(stage);
    if (schedule::is_pointwise(stage) && !run.shares(result_of(stage)) &&
        stage.body.as<Store>()->value->size <= kMaxInlinedSize) {
      const BufferRef result = result_of(stage);
      const Readers readers = transformed(users.readers(result),
                                          [&](size_t i) -> const Nest* { return &run.stages[i]; });
      if (std::ranges::all_of(readers, [&](auto* r) { return can_inline_into(*r, stage); }) &&
          pays(stage, readers)) {
        inlined.emplace(result, stage);
        names.push_back(stage.name);
        continue;
      }
    }
    keep(kept.emplace_back(stage));
  }
  run.stages = std::move(kept);
}

}  // namespace

bool is_free(const Expr& value) {
  if (const auto* conversion = value.as<Cast>()) return is_free(conversion->value);
  const auto* read = value.as<Load>();
  if (!read) return is_constant(value) || value.as<Var>();
  return std::ranges::none_of(read->indices, [](const Expr& index) { return index->is_volatile; });
}

bool decodes_integers(const Expr& value) {
  constexpr uint32_t kMaxSize = 100;  // In IR nodes.
  const Load* largest = largest_read(value);
  bool is_cheap = value->size <= kMaxSize;
  for_each<ExprNode>(value, [&](const ExprNode& node) {
    const Expr e = &node;
    is_cheap &= !e.as<Call>() && !(as_binary(e, BinaryOp::kDiv) && e->dtype.is_float());
  });
  return is_cheap && largest && largest->dtype.is_integer() &&
         largest->dtype.bytes() < value->dtype.bytes();
}

bool reads_once(const Nest& reader, const BufferRef& buffer) {
  std::vector<const Load*> reads;
  const Stmt code = reader.code();
  for_each<Load>(code, [&](const Load& read) {
    if (read.buffer == buffer) reads.push_back(&read);
  });
  if (reads.empty()) return true;
  const Exprs& indices = reads[0]->indices;
  if (!std::ranges::all_of(reads, [&](const Load* read) { return same(read->indices, indices); }))
    return false;
  const Loops loops = nontrivial(reader.loops);
  const bool uses_every_loop =
      std::ranges::all_of(loops, [&](const Loop& loop) { return uses(reads[0], loop.var); });
  return uses_every_loop &&
         estimate(product(extents_of(loops))) <= estimate(product(buffer->shape));
}

std::vector<std::string> inline_stages(Run& run, Constants& constants) {
  std::vector<std::string> names;
  // Views go first, so that a map before one stays in the layout of its own input.
  inline_where(
      run,
      [&](const Nest& stage, const Readers& readers) {
        return (is_view(stage) && !extracts_small_part(stage, constants)) ||
               constants.is_decoding(stage) || stays_narrow(stage, readers);
      },
      [&](const Nest& stage) { constants.fold(stage); }, names);

  Buffers weighted_sums;
  const auto repeats_no_work = [&](const Nest& stage, const Readers& readers) {
    const bool is_epilogue = std::ranges::any_of(
        buffers_read(stage.body), [&](const BufferRef& b) { return has(weighted_sums, b); });
    if (readers.size() == 1 && !constants.is_constant(stage) &&
        pads_for_stencil(stage, *readers[0]))
      return true;
    return (readers.size() <= 1 || (is_cheap(stage) && !is_epilogue)) &&
           std::ranges::all_of(readers, [&](const Nest* reader) {
             return (reads_once(*reader, result_of(stage)) ||
                     (!is_epilogue && reads_shifted(*reader, result_of(stage)))) &&
                    (!constants.is_constant(stage) || constants.is_constant(*reader)) &&
                    (!is_epilogue || reader->reduction.empty());
           });
  };
  const auto note_sum = [&](const Nest& stage) {
    if (has_weights(stage, constants)) weighted_sums.push_back(result_of(stage));
  };
  // Repeat until nothing changes, since inlining can leave a stage with only one reader.
  size_t previous_count = 0;
  do {
    previous_count = run.stages.size();
    weighted_sums.clear();
    inline_where(run, repeats_no_work, note_sum, names);
  } while (run.stages.size() < previous_count);
  return names;
}

}  // namespace tenloom::graph

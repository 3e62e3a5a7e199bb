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

constexpr uint32_t kMaxInlinedSize = 300;

/// Whether the stage widens a table, and each of its subscripts goes by itself into one of the
/// table's, where nothing can cancel it.
bool decodes_at_its_point(const Nest& stage) {
  const Store& write = *stage.body.as<Store>();
  const auto mixes = [&](const Expr& index) { return loops_used(stage.loops, index).size() > 1; };
  return std::ranges::any_of(unconditional_loads(write.value), [&](const Expr& read) {
    return read.as<Load>() && read->dtype.bytes() < write.value->dtype.bytes() &&
           !contains<Call>(read) && std::ranges::none_of(read.as<Load>()->indices, mixes) &&
           loops_used(stage.loops, read).size() == stage.loops.size();
  });
}

/// Inlining must not lose a subscript that is checked as the kernel runs, a loop's bound, or memory
/// that a call is given.
bool has_plain_reads(const Nest& reader, const Nest& producer) {
  const BufferRef buffer = result_of(producer);
  const bool keeps_checks = decodes_at_its_point(producer);
  bool plain = std::ranges::none_of(reader.loops,
                                    [&](const Loop& loop) { return uses(loop.extent, buffer); });
  for_each<Address>(reader.code(),
                    [&](const Address& address) { plain &= address.buffer != buffer; });
  for_each<Load>(reader.code(), [&](const Load& read) {
    if (read.buffer == buffer)
      plain &= (keeps_checks || !contains<StringImm>(&read)) && read.size <= kMaxInlinedSize;
  });
  return plain;
}

/// Rounding to 16 bits is not one: done once, it halves what every reader has to load.
bool is_view(const Nest& stage) {
  const Expr& value = stage.body.as<Store>()->value;
  return is_free(value) && !(value.as<Cast>() && value->dtype.is_half());
}

/// Whether it picks a small part out of a large constant, as the scales among a table's blocks are.
/// Folded, it lies close together, and the constant need not be kept for it.
bool thins_a_constant(const Nest& stage, const Constants& constants) {
  constexpr double kFarLarger = 8;
  const Buffers sources = buffers_read(stage.body);
  const BufferRef result = result_of(stage);
  return sources.size() == 1 && constants.is_loaded(sources[0]) && constants.decide(stage.code()) &&
         nontrivial(stage.loops).size() > 1 && bytes_of(sources[0]) > kFarLarger * bytes_of(result);
}

/// One operation on a load and on something that is broadcast costs less than a pass over memory.
bool is_cheap(const Nest& stage) {
  const auto* op = stage.body.as<Store>()->value.as<Binary>();
  const auto is_broadcast = [&](const Expr& e) {
    return !std::ranges::all_of(nontrivial(stage.loops),
                                [&](const Loop& l) { return uses(e, l.var); });
  };
  return op && op->op <= BinaryOp::kMul && is_free(op->a) && is_free(op->b) &&
         (is_broadcast(op->a) || is_broadcast(op->b));
}

/// Whether the reader is a map in which the buffer's reads only shift its own point, as where a
/// value is assigned to a part of an array.
bool reads_shifted(const Nest& reader, const BufferRef& buffer) {
  const Load* first = nullptr;
  bool is_shift = reader.reduction.empty();
  for_each<Load>(reader.body, [&](const Load& read) {
    if (read.buffer != buffer) return;
    first = first ? first : &read;
    is_shift &= same(read.indices, first->indices);
  });
  if (!first || !is_shift) return false;
  const auto walks = [&](const Loop& loop) {
    return std::ranges::count_if(first->indices, [&](const Expr& index) {
             return arith::Polynomial::of(index).stepping(loop.var).step != 0 &&
                    loops_used(reader.loops, index).size() == 1;
           }) == 1;
  };
  return std::ranges::all_of(nontrivial(reader.loops), walks);
}

using Readers = std::vector<const Nest*>;

/// Whether the readers had better read the narrow integers that the stage decodes. Products find
/// their instructions that way, and the others load fewer bytes.
bool stays_narrow(const Nest& stage, const Readers& readers) {
  return decodes_integers(stage.body.as<Store>()->value) &&
         std::ranges::all_of(readers, [&](const Nest* reader) {
           return summed_product(*reader) || only_pads(*reader) ||
                  reads_once(*reader, result_of(stage));
         });
}

/// Gives a name to each element that a map reads more than once, and that is dear to compute.
/// Otherwise each read would get a copy of its value, as each side of an activation's choice does.
Stmt with_shared_reads(const Stmt& body, const std::unordered_map<BufferRef, Nest>& inlined) {
  constexpr int64_t kDear = 24;  // Cycles: any math function.
  const auto* write = body.as<Store>();
  if (!write || inlined.empty()) return body;
  Expr value = write->value;
  for (const Expr& read : unconditional_loads(value)) {
    const auto producer = read.as<Load>() ? inlined.find(read.as<Load>()->buffer) : inlined.end();
    if (producer == inlined.end() || operation_cycles(producer->second.body) < kDear) continue;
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

/// Inlines each pointwise stage that `pays` for, given its readers. `keep` sees the others.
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
      if (std::ranges::all_of(readers, [&](auto* r) { return has_plain_reads(*r, stage); }) &&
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
  constexpr uint32_t kMaxSize = 100;
  const Load* largest = largest_read(value, [](const Load&) { return true; });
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
        return (is_view(stage) && !thins_a_constant(stage, constants)) ||
               constants.are_decoded_by(stage) || stays_narrow(stage, readers);
      },
      [&](const Nest& stage) { constants.fold(stage); }, names);

  Buffers weighted_sums;
  const auto repeats_no_work = [&](const Nest& stage, const Readers& readers) {
    const bool is_epilogue = std::ranges::any_of(
        buffers_read(stage.body), [&](const BufferRef& b) { return has(weighted_sums, b); });
    return (readers.size() <= 1 || (is_cheap(stage) && !is_epilogue)) &&
           std::ranges::all_of(readers, [&](const Nest* reader) {
             return (reads_once(*reader, result_of(stage)) ||
                     (!is_epilogue && reads_shifted(*reader, result_of(stage)))) &&
                    (!constants.decide(stage) || constants.decide(*reader)) &&
                    (!is_epilogue || reader->reduction.empty());
           });
  };
  const auto note_sum = [&](const Nest& stage) {
    if (has_weights(stage, constants)) weighted_sums.push_back(result_of(stage));
  };
  // A stage whose readers have become one gets another turn.
  for (size_t count = SIZE_MAX; std::exchange(count, run.stages.size()) > run.stages.size();) {
    weighted_sums.clear();
    inline_where(run, repeats_no_work, note_sum, names);
  }
  return names;
}

}  // namespace tenloom::graph

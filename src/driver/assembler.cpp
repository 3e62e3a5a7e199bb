#include "driver/assembler.h"

#include <algorithm>
#include <unordered_set>

#include "ir/attributes.h"
#include "ir/build.h"

namespace tenloom::driver {

using namespace ir;
using Op = Instruction::Op;

namespace {

Expr bytes_of(const BufferRef& buffer) { return product(buffer->shape) * buffer->dtype.bytes(); }

std::string label_of(const graph::Opaque& kernel) {
  std::string label = kernel.label;
  for_each<ir::Block>(kernel.code, [&](const ir::Block& block) {
    if (label.empty()) label = block.name;
  });
  return label.empty() ? "scalars" : label;
}

}  // namespace

std::vector<NodeRef> operands_of(const Stmt& code) {
  std::vector<NodeRef> operands = free_items(code);
  std::ranges::stable_partition(operands, [](const NodeRef& item) { return item.as<Buffer>(); });
  for (size_t i = 0; i < operands.size() && operands[i].as<Buffer>(); ++i) {
    for (const Expr& extent : operands[i].as<Buffer>()->shape) {
      for_each<Var>(extent, [&](const Var& size) {
        if (!has(operands, NodeRef(&size))) operands.emplace_back(&size);
      });
    }
  }
  return operands;
}

std::pair<BufferRef, Stmts> table_of(const Exprs& values) {
  const BufferRef table = make<Buffer>("sizes", kInt64, Exprs{index_constant(std::ssize(values))},
                                       std::string(kOnHost));
  Stmts stores;
  for (const Expr& value : values)
    stores.push_back(store(table, {index_constant(std::ssize(stores))}, cast(kInt64, value)));
  return {table, stores};
}

Assembler::Assembler(graph::Region& body, const std::vector<NodeRef>& given,
                     KernelNumbers kernel_for)
    : body_(body), kernel_for_(kernel_for) {
  for (const NodeRef& item : given) registers_.emplace(item, new_register());
  group_temporaries(body);
  for (const BufferRef& buffer : temporaries_[nullptr]) {
    if (is_constant(bytes_of(buffer))) continue;
    bytes_[buffer] = new_register();
    bytes_at_call_.push_back(bytes_of(buffer));
  }
}

void Assembler::group_temporaries(graph::Region& body) {
  std::unordered_map<NodeRef, size_t> order;  // The order in which variables are bound, from 1.
  std::unordered_set<NodeRef> seen;
  graph::for_each_step(body, [&](graph::Step& step) {
    if (step.as<graph::Size>()) order.emplace(step.as<graph::Size>()->var, order.size() + 1);
    if (step.as<graph::Repeat>())
      order.emplace(step.as<graph::Repeat>()->counter, order.size() + 1);
    if (!step.as<graph::Opaque>()) return;
    for (const NodeRef& item : free_items(step.code())) {
      if (!item.as<Buffer>() || registers_.contains(item) || !seen.insert(item).second) continue;
      NodeRef latest;
      for_each<Var>(product(item.as<Buffer>()->shape), [&](const Var& size) {
        if (order.contains(&size) && (!latest || order[latest] < order[&size])) latest = &size;
      });
      temporaries_[latest].emplace_back(item.as<Buffer>());
    }
  });
}

Routine Assembler::assemble() {
  unplaced_ = temporaries_[nullptr];
  flush();
  emit_region(body_, {});
  for (const auto& [position, buffers] : blocks_) {
    std::vector<Temporary>& temporaries = routine_.instructions[position].temporaries;
    for (const BufferRef& buffer : buffers) {
      const auto [first, last] = live_ranges_[buffer];
      temporaries.push_back({registers_.at(buffer), bytes_.at(buffer), first, last});
    }
    std::ranges::stable_sort(temporaries, {}, &Temporary::first);
  }
  // A plan from before version 3 is recognized by having no registers, so this one gets at least
  // one.
  new_register();
  return std::move(routine_);
}

void Assembler::emit_region(const graph::Region& region, const Buffers& outside) {
  const std::optional<uint32_t> outer_block = std::exchange(first_block_, std::nullopt);
  const Buffers around = joined({outside, region.temporaries});
  for (const graph::Step& step : region.steps) {
    const auto* kernel = step.as<graph::Opaque>();
    if (const auto* size = step.as<graph::Size>()) {
      pending_steps_.emplace_back(*size);
      const Expr bits = size->var->dtype.is_float() ? reinterpret(kInt64, cast(kFloat64, size->var))
                                                    : Expr(size->var);
      registers_[size->var] = register_for(bits);
      unplaced_ = joined({unplaced_, temporaries_[size->var]});
    } else if (kernel && kernel->code.as<Assert>()) {
      pending_steps_.emplace_back(kernel->code);
    } else if (kernel) {
      emit_call(*kernel);
    } else if (step.as<graph::Branch>()) {
      emit_branch(*step.as<graph::Branch>(), around);
    } else {
      emit_loop(*step.as<graph::Repeat>(), around);
    }
  }
  flush();
  if (first_block_) emit({Op::kRelease, 0, {*first_block_}});
  first_block_ = outer_block;
}

void Assembler::emit_branch(const graph::Branch& branch, const Buffers& outside) {
  const uint32_t condition = register_for(branch.condition);
  flush();
  const uint32_t test = emit({Op::kBranch, 0, {condition}});
  emit_region(branch.then_case, outside);
  const uint32_t skip = emit({Op::kBranch, 0, {new_register()}});
  routine_.instructions[test].target = here();
  emit_region(branch.else_case, outside);
  routine_.instructions[skip].target = here();
}

void Assembler::emit_loop(const graph::Repeat& loop, const Buffers& outside) {
  uint32_t top = 0;
  uint32_t test = 0;
  if (loop.counter) {
    // The counter is zeroed by an instruction and not preset, since an outer loop may rerun this.
    const uint32_t counter = new_register();
    registers_[loop.counter] = counter;
    pending_values_.push_back(index_constant(0));
    pending_results_.push_back(counter);
    const uint32_t count = register_for(max(loop.limit, 0));
    flush();
    test = emit({Op::kBranch, 0, {count}});
    top = here();
    unplaced_ = temporaries_[loop.counter];
    emit_region(loop.body, outside);
    emit({Op::kLoop, top, {counter, count}});
  } else {
    flush();
    top = here();
    const uint32_t condition_value = register_for(loop.limit);
    flush();
    test = emit({Op::kBranch, 0, {condition_value}});
    emit_region(loop.body, outside);
    emit({Op::kBranch, top, {new_register()}});
  }
  routine_.instructions[test].target = here();
  // A buffer that is declared outside the loop may carry values between iterations, so if the loop
  // uses it, it is live throughout the loop.
  for (const BufferRef& buffer : outside) {
    const auto found = live_ranges_.find(buffer);
    if (found == live_ranges_.end()) continue;
    LiveRange& live = found->second;
    if (live.last >= top) live = {std::min(live.first, top), here() - 1};
  }
}

void Assembler::emit_call(const graph::Opaque& kernel) {
  flush();
  const std::vector<NodeRef> operands = operands_of(kernel.code);
  emit({Op::kCall, kernel_for_(kernel.code, operands), {}, {}, {}, label_of(kernel)}, operands);
}

uint32_t Assembler::new_register(int64_t preset) {
  routine_.presets.push_back(preset);
  return routine_.presets.size() - 1;
}

uint32_t Assembler::register_for(const Expr& value) {
  if (const auto known = as_int(value)) return new_register(*known);
  pending_values_.push_back(value);
  return pending_results_.emplace_back(new_register());
}

void Assembler::flush() {
  for (const BufferRef& buffer : unplaced_) {
    registers_[buffer] = new_register();
    if (!bytes_.contains(buffer)) bytes_[buffer] = register_for(bytes_of(buffer));
  }
  if (!pending_steps_.empty() || !pending_values_.empty()) {
    const auto [table, stores] = table_of(std::exchange(pending_values_, {}));
    pending_steps_.insert(pending_steps_.end(), stores.begin(), stores.end());
    const Stmt code = in_scopes(std::exchange(pending_steps_, {}), {});
    std::vector<NodeRef> operands = operands_of(code);
    std::erase(operands, table);
    emit({Op::kSize,
          kernel_for_(code, joined<NodeRef>({operands, {table}})),
          {},
          std::exchange(pending_results_, {})},
         operands);
  }
  if (unplaced_.empty()) return;
  const uint32_t block = new_register();
  blocks_.push_back({emit({Op::kPlace, 0, {}, {block}}), std::exchange(unplaced_, {})});
  if (!first_block_) first_block_ = block;
}

uint32_t Assembler::emit(Instruction instruction, const std::vector<NodeRef>& operands) {
  for (const NodeRef& operand : operands) {
    instruction.operands.push_back(registers_.at(operand));
    if (const BufferRef buffer = operand.as<Buffer>()) {
      LiveRange& live = live_ranges_.try_emplace(buffer, LiveRange{here()}).first->second;
      live.last = here();
    }
  }
  routine_.instructions.push_back(std::move(instruction));
  return here() - 1;
}

}  // namespace tenloom::driver

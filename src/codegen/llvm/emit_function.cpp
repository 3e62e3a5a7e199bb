// Emits functions: a kernel's entry point, and those that parts of its code are outlined into.
#include <algorithm>

#include "codegen/llvm/emitter.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "ir/work.h"
#include "runtime/kernel_support.h"
#include "runtime/memory.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

/// LLVM's register allocator takes quadratic time in the values that are live at once. So a
/// function with more parameters than this loads the kernel's from their slots, where it uses them.
constexpr size_t kMaxParameters = 256;

}  // namespace

Type type_of(const Unit& unit, const NodeRef& item) {
  return item.as<Var>() ? unit.type(item.as<Var>()->dtype) : unit.pointer();
}

Value Emitter::emit_entry(const Unit& unit, const PrimFunc& func, const std::string& name) {
  Slots slots{
      make<Buffer>("slots", kInt64, Exprs{index_constant(std::ssize(func.params))}, "global"), {}};
  for (const NodeRef& param : func.params) slots.positions.emplace(param, slots.positions.size());
  const Value entry = unit.define(name, unit.type(kInt32), {unit.pointer()});
  Emitter emitter(unit, slots, entry);
  emitter.values_[slots.array] = LLVMGetParam(entry, 0);
  LLVMBuildRet(emitter.b(), emitter.call_outlined(name + ".body", func.body));
  return LLVMConstPointerCast(entry, unit.pointer());
}

Emitter::Emitter(const Unit& unit, const Slots& slots, Value function)
    : unit_(unit), slots_(slots), function_(function), builder_(unit.builder()) {
  // The entry block holds only allocas.
  move_to(new_block());
  LLVMBasicBlockRef start = new_block();
  LLVMBuildBr(b(), start);
  move_to(start);
}

Value Emitter::value_of(const NodeRef& item) const {
  if (const auto found = values_.find(item); found != values_.end()) return found->second;
  const size_t position = slots_.positions.at(item);
  const Value place = address(slots_.array, unit_.integer(kIndex, static_cast<int64_t>(position)));
  if (position + 1 == slots_.positions.size())
    return LLVMBuildPointerCast(b(), place, unit_.pointer(), "");
  const auto* scalar = item.as<Var>();
  const Type wanted = type_of(unit_, item);
  Type stored = wanted;
  if (scalar) stored = unit_.type(scalar->dtype.is_float() ? kFloat64 : kInt64);
  const Value value = LLVMBuildLoad2(
      b(), stored, LLVMBuildPointerCast(b(), place, LLVMPointerType(stored, 0), ""), "");
  if (stored == wanted) return value;
  return scalar->dtype.is_float() ? LLVMBuildFPTrunc(b(), value, wanted, "")
                                  : LLVMBuildTrunc(b(), value, wanted, "");
}

std::vector<NodeRef> Emitter::parameters_for(const Stmt& code) const {
  std::vector<NodeRef> items = free_items(code);
  if (items.size() <= kMaxParameters) return items;
  std::erase_if(items, [this](const NodeRef& item) { return slots_.positions.contains(item); });
  items.emplace_back(slots_.array);
  return items;
}

Value Emitter::emit_function(const std::string& name, const std::vector<NodeRef>& items,
                             FunctionRef<void(Emitter&)> body) const {
  const Types types =
      transformed(items, [this](const NodeRef& item) { return type_of(unit_, item); });
  const Value function = unit_.define(name, unit_.type(kInt32), types);
  // Inlining would gain nothing, and cost the time of optimising the body twice.
  unit_.mark(function, "noinline");
  Emitter emitter(unit_, slots_, function);
  for (unsigned i = 0; i < items.size(); ++i) {
    if (items[i].as<Buffer>()) unit_.mark(function, "noalias", i + 1);
    emitter.values_[items[i]] = LLVMGetParam(function, i);
  }
  body(emitter);
  LLVMBuildRet(emitter.b(), unit_.integer(kInt32, 0));
  return function;
}

Value Emitter::call_outlined(const std::string& name, const Stmt& code) {
  const std::vector<NodeRef> items = parameters_for(code);
  const Value function = emit_function(name, items, [&](Emitter& inner) { inner.stmt(code); });
  return call(function, transformed(items, [this](const NodeRef& item) { return value_of(item); }));
}

// A long sequence of loops is split into several functions, which bounds their stack frames and
// LLVM's work on each. So is any sequence whose buffers are in slots, since only a parameter can be
// marked `noalias`.
void Emitter::emit_sequence(const Seq& s) {
  constexpr ptrdiff_t kMaxLoopsPerFunction = 64;
  const auto is_loop = [](const Stmt& step) { return step.as<For>() != nullptr; };
  const bool is_short = std::ranges::count_if(s.seq, is_loop) <= kMaxLoopsPerFunction;
  if ((is_short && !values_.contains(slots_.array)) || contains<Return>(&s)) {
    for (const Stmt& step : s.seq) stmt(step);
    return;
  }
  emit_in_parts(s.seq, kMaxLoopsPerFunction);
}

void Emitter::emit_in_parts(std::span<const Stmt> steps, size_t max_steps) {
  for (size_t first = 0; first < steps.size(); first += max_steps) {
    const auto some = steps.subspan(first, std::min(max_steps, steps.size() - first));
    const Stmt part = sequence({some.begin(), some.end()});
    if (!has(parameters_for(part), NodeRef(slots_.array))) {
      fail_unless_zero(call_outlined("part", part));
    } else if (some.size() == 1) {
      stmt(part);
    } else {
      emit_in_parts(some, (some.size() + 1) / 2);
    }
  }
}

// Outlines the loop into a function of the values that it captures. The runtime calls a second
// function, the task, which unpacks those values from a closure.
void Emitter::parallel_loop(const For& loop) {
  const std::vector<NodeRef> captured =
      parameters_for(with(loop, [](For& f) { f.extent = index_constant(0); }));
  const VarRef begin = make_var("begin");
  const VarRef end = make_var("end");
  std::vector<NodeRef> parameters = captured;
  parameters.insert(parameters.end(), {begin, end});
  const Value body = emit_function("loop.body", parameters, [&](Emitter& inner) {
    inner.serial_loop(loop, inner.values_[begin], inner.values_[end]);
  });

  const Types fields =
      transformed(captured, [this](const NodeRef& item) { return type_of(unit_, item); });
  const Type layout = unit_.structure(fields);
  const Type index = unit_.type(kIndex);
  const Value task = unit_.define("loop.task", unit_.type(kInt32), {unit_.pointer(), index, index});
  const Emitter unpacker(unit_, slots_, task);
  const Value packed =
      LLVMBuildPointerCast(unpacker.b(), LLVMGetParam(task, 0), LLVMPointerType(layout, 0), "");
  const Value closure = stack_memory(layout);
  Values arguments;
  for (unsigned i = 0; i < captured.size(); ++i) {
    LLVMBuildStore(b(), value_of(captured[i]), LLVMBuildStructGEP2(b(), layout, closure, i, ""));
    const Value field = LLVMBuildStructGEP2(unpacker.b(), layout, packed, i, "");
    arguments.push_back(LLVMBuildLoad2(unpacker.b(), fields[i], field, ""));
  }
  arguments.insert(arguments.end(), {LLVMGetParam(task, 1), LLVMGetParam(task, 2)});
  LLVMBuildRet(unpacker.b(), unpacker.call(body, arguments));

  fail_unless_zero(call_support(offsetof(KernelSupport, parallel_for), unit_.type(kInt32),
                                {LLVMConstPointerCast(task, unit_.pointer()),
                                 LLVMBuildPointerCast(b(), closure, unit_.pointer(), ""),
                                 expr(loop.extent), expr(iteration_cycles(loop))},
                                "parallel_for"));
}

}  // namespace tenloom::codegen

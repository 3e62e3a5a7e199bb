#include "runtime/model_plan.h"

#include <unordered_map>

namespace tenloom {
namespace {

/// Before version 3, a routine consisted only of calls. Their operands were numbered: first the
/// addresses and sizes that the caller gave, and then the temporaries.
struct OldCall {
  std::string label;
  uint32_t kernel = 0;
  std::vector<uint32_t> operands;
};

/// Calls `use` on each field, in the order of the format. The record's type is recognized by a
/// field that only it has, so that one function serves const and mutable records.
template <class Record, class Use>
void for_each_field(Record& record, const Use& use) {
  const auto all = [&](auto&... fields) { (use(fields), ...); };
  if constexpr (requires { record.kernel; }) {
    all(record.label, record.kernel, record.operands);
  } else if constexpr (requires { record.op; }) {
    all(record.op, record.target, record.operands, record.results, record.temporaries,
        record.label);
  } else if constexpr (requires { record.presets; }) {
    all(record.instructions, record.presets);
  } else if constexpr (requires { record.shape; }) {
    all(record.name, record.dtype, record.shape);
  } else if constexpr (requires { record.contents; }) {
    all(record.name, record.contents);
  } else {
    all(record.kernel_count, record.outputs, record.weights, record.constants, record.prepare,
        record.run, record.size_count, record.fixed, record.unused, record.stamp, record.states,
        record.written_inputs, record.held_outputs);
  }
}

template <class Field>
void write(ByteWriter& out, const Field& field) {
  if constexpr (std::is_trivially_copyable_v<Field>) {
    out.write(field);
  } else if constexpr (requires { field.size(); }) {
    out.write<uint64_t>(field.size());
    for (const auto& item : field) write(out, item);
  } else {
    for_each_field(field, [&](const auto& part) { write(out, part); });
  }
}

template <class Field>
void read(ByteReader& in, Field& field) {
  if constexpr (std::is_trivially_copyable_v<Field>) {
    field = in.read<Field>();
  } else if constexpr (requires { field.size(); }) {
    field.resize(in.read_count(1));
    for (auto& item : field) read(in, item);
  } else {
    for_each_field(field, [&](auto& part) { read(in, part); });
  }
}

std::vector<Instruction> instructions_of(const std::vector<OldCall>& calls) {
  std::vector<Instruction> instructions;
  instructions.reserve(calls.size());
  for (const auto& [label, kernel, operands] : calls)
    instructions.push_back({Instruction::Op::kCall, kernel, operands, {}, {}, label});
  return instructions;
}

/// Converts an old routine, by prepending a kPlace instruction and giving each temporary a register
/// for its address. Operands from `given` on are temporaries, and the registers from `first_bytes`
/// to the last hold their byte sizes.
void add_placement(Routine& routine, size_t given, size_t first_bytes) {
  const size_t first_address = routine.presets.size();
  const size_t count = first_address - first_bytes;
  routine.presets.resize(first_address + count + 1);
  Instruction placement{
      Instruction::Op::kPlace, 0, {}, {static_cast<uint32_t>(first_address + count)}};
  std::unordered_map<size_t, size_t> places;
  uint32_t position = 0;
  for (Instruction& call : routine.instructions) {
    for (uint32_t& operand : call.operands) {
      if (operand < given) continue;
      const size_t number = operand - given;
      operand = number < count ? first_address + number : UINT32_MAX;
      const auto [place, is_new] = places.try_emplace(number, placement.temporaries.size());
      if (is_new)
        placement.temporaries.push_back(
            {operand, static_cast<uint32_t>(first_bytes + number), position});
      placement.temporaries[place->second].last = position;
    }
    ++position;
  }
  routine.instructions.insert(routine.instructions.begin(), std::move(placement));
}

ModelPlan read_old_plan(ByteReader& in, uint32_t version) {
  ModelPlan plan;
  std::vector<OldCall> prepare;
  std::vector<OldCall> run;
  std::vector<int64_t> bytes;
  const auto all = [&](auto&... fields) { (read(in, fields), ...); };
  all(plan.kernel_count, plan.outputs, plan.weights, plan.constants, prepare, bytes, run,
      plan.size_count);
  if (version == 2) all(plan.fixed, plan.unused, plan.stamp);
  const size_t given = plan.weights.size() + plan.constants.size();
  bytes.insert(bytes.begin(), given, 0);
  plan.prepare = {instructions_of(prepare), bytes};
  add_placement(plan.prepare, given, given);
  plan.run.instructions = instructions_of(run);
  return plan;
}

}  // namespace

std::string ModelPlan::encode() const {
  ByteWriter out;
  out.write(kModelPlanVersion);
  write(out, *this);
  return out.take();
}

ModelPlan ModelPlan::decode(std::string_view bytes) {
  ByteReader in(bytes, "the model's plan");
  const auto version = in.read<uint32_t>();
  if (version < 1 || version > kModelPlanVersion) {
    in.refuse("it has version ", version, ", and this runtime reads up to version ",
              kModelPlanVersion, ": use the release of Tenloom that exported it, or a later one");
  }
  if (version < 3) return read_old_plan(in, version);
  ModelPlan plan;
  read(in, plan);
  return plan;
}

void ModelPlan::finish_reading(size_t input_count, size_t table_size) {
  // A current plan always has at least one register.
  if (!run.presets.empty()) return;
  const size_t table = input_count + outputs.size() + constants.size();
  size_t first_bytes = table + size_count;
  for (const Entry& output : outputs) first_bytes += output.shape.size();
  run.presets.resize(table + table_size);
  add_placement(run, table + size_count, first_bytes);
}

}  // namespace tenloom

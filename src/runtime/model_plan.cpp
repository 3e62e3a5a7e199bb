#include "runtime/model_plan.h"

#include <algorithm>

#include "runtime/memory.h"

namespace tenloom {
namespace {

/// Gives each field to `use`, in the order of the format.
template <class Record, class Use>
void for_each_field(Record& record, const Use& use) {
  const auto all = [&](auto&... fields) { (use(fields), ...); };
  if constexpr (requires { record.operands; }) {
    all(record.label, record.kernel, record.operands);
  } else if constexpr (requires { record.shape; }) {
    all(record.name, record.dtype, record.shape);
  } else if constexpr (requires { record.contents; }) {
    all(record.name, record.contents);
  } else {
    all(record.kernel_count, record.outputs, record.weights, record.constants, record.prepare.steps,
        record.prepare_bytes, record.run.steps, record.size_count);
  }
}

template <class Plan, class Use>
void for_each_field_since_2(Plan& plan, const Use& use) {
  use(plan.fixed);
  use(plan.unused);
  use(plan.stamp);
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

}  // namespace

std::vector<int64_t> Routine::place(size_t given, std::span<const int64_t> bytes) const {
  constexpr int64_t kUnplaced = -1;
  constexpr int64_t kVast = int64_t{1} << 60;
  std::vector<const Step*> last_use(bytes.size());
  for (const Step& step : steps) {
    for (const uint32_t operand : step.operands) {
      if (operand >= given) last_use.at(operand - given) = &step;
    }
  }
  std::vector<int64_t> offsets(bytes.size(), kUnplaced);
  std::vector<size_t> live;  // By offset.
  int64_t top = 0;
  for (const Step& step : steps) {
    for (const uint32_t operand : step.operands) {
      const size_t fresh = operand - given;
      if (operand < given || offsets[fresh] != kUnplaced) continue;
      int64_t start = 0;
      auto next = live.begin();
      for (; next != live.end() && offsets[*next] - start < bytes[fresh]; ++next)
        start = round_up(offsets[*next] + bytes[*next]);
      if (start > kVast) fail(ErrorKind::kMemory, "the model's temporaries are too large");
      offsets[fresh] = start;
      top = std::max(top, start + bytes[fresh]);
      live.insert(next, fresh);
    }
    std::erase_if(live, [&](size_t temporary) { return last_use[temporary] == &step; });
  }
  offsets.push_back(top);
  return offsets;
}

std::string ModelPlan::encode() const {
  ByteWriter out;
  out.write(kModelPlanVersion);
  write(out, *this);
  for_each_field_since_2(*this, [&](const auto& field) { write(out, field); });
  return out.take();
}

ModelPlan ModelPlan::decode(std::string_view bytes) {
  ByteReader in(bytes, "the model's plan");
  const auto version = in.read<uint32_t>();
  if (version < 1 || version > kModelPlanVersion) {
    in.refuse("it has version ", version, ", and this runtime reads up to version ",
              kModelPlanVersion, ": use the release of Tenloom that exported it, or a later one");
  }
  ModelPlan plan;
  read(in, plan);
  if (version >= 2) for_each_field_since_2(plan, [&](auto& field) { read(in, field); });
  return plan;
}

}  // namespace tenloom

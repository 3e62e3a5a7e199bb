#include "driver/model/planning.h"

#include <algorithm>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"

namespace tenloom::driver {

using namespace ir;

namespace {

ModelPlan::Entry entry_of(const BufferRef& buffer) {
  return {buffer->name, buffer->dtype,
          transformed(buffer->shape, [](const Expr& n) { return as_int(n).value_or(-1); })};
}

Expr bytes_of(const BufferRef& buffer) { return product(buffer->shape) * buffer->dtype.bytes(); }

class Planner {
 public:
  Planner(const Network& network, const std::vector<Part>& parts)
      : network_(network), parts_(parts) {}

  PlannedModel run(const Requirements& requirements) {
    ModelPlan& plan = result_.plan;
    const Buffers constants = constants_read();
    plan.outputs = transformed(network_.outputs, entry_of);
    plan.weights = transformed(network_.weights, entry_of);
    plan.constants = transformed(constants, entry_of);
    name_constants(constants);
    plan.size_count = network_.sizes.size();

    for (const BufferRef& temporary : route(plan.prepare, true, {network_.weights, constants}, {}))
      plan.prepare_bytes.push_back(as_int(bytes_of(temporary)).value_or(0));
    Exprs table(network_.sizes.begin(), network_.sizes.end());
    for (const BufferRef& output : network_.outputs)
      table.insert(table.end(), output->shape.begin(), output->shape.end());
    for (const BufferRef& temporary :
         route(plan.run, false, {network_.inputs, network_.outputs, constants}, network_.sizes))
      table.push_back(bytes_of(temporary));
    plan.kernel_count = result_.kernels.size();
    result_.sizing = filling(table, requirements);
    return std::move(result_);
  }

 private:
  Buffers constants_read() const {
    Buffers constants;
    std::unordered_set<BufferRef> seen;
    for (const Part& part : parts_) {
      for (const BufferRef& buffer : part.is_constant ? Buffers{} : buffers_read(part.func->body)) {
        if (network_.constants.contains(buffer) && seen.insert(buffer).second)
          constants.push_back(buffer);
      }
    }
    return constants;
  }

  /// Only a weight has a weight's name.
  void name_constants(const Buffers& constants) {
    const std::unordered_set<BufferRef> weights(network_.weights.begin(), network_.weights.end());
    std::unordered_set<std::string> taken;
    for (const BufferRef& weight : weights) taken.insert(weight->name);
    for (size_t i = 0; i < constants.size(); ++i) {
      std::string& name = result_.plan.constants[i].name;
      while (!weights.contains(constants[i]) && !taken.insert(name).second) name += concat('_', i);
    }
  }

  /// Fills in the steps, and gives the temporaries.
  Buffers route(Routine& routine, bool is_constant, const std::vector<Buffers>& given,
                const Vars& sizes) {
    std::unordered_map<NodeRef, uint32_t> numbers;
    uint32_t count = 0;
    for (const Buffers& buffers : given) {
      for (const BufferRef& buffer : buffers) numbers.emplace(buffer, count++);
    }
    for (const VarRef& size : sizes) numbers.emplace(size, count++);
    Buffers temporaries;
    for (const Part& part : parts_) {
      if (part.is_constant != is_constant) continue;
      Routine::Step& step = routine.steps.emplace_back(part.label, kernel_for(part.func));
      for (const NodeRef& param : part.func->params) {
        if (numbers.emplace(param, count + temporaries.size()).second)
          temporaries.emplace_back(param.as<Buffer>());
        step.operands.push_back(numbers[param]);
      }
    }
    return temporaries;
  }

  uint32_t kernel_for(const PrimFuncRef& func) {
    std::vector<uint32_t>& alike = by_hash_[structural_hash(func)];
    for (const uint32_t number : alike) {
      if (structural_equal(result_.kernels[number], func)) return number;
    }
    result_.kernels.push_back(func);
    return alike.emplace_back(result_.kernels.size() - 1);
  }

  PrimFuncRef filling(const Exprs& values, const Requirements& requirements) const {
    const BufferRef table =
        make<Buffer>("sizes", kInt64, Exprs{index_constant(std::ssize(values))}, "global");
    Stmts stores;
    for (const Expr& value : values)
      stores.push_back(store(table, {index_constant(std::ssize(stores))}, cast(kInt64, value)));
    std::vector<NodeRef> params(network_.inputs.begin(), network_.inputs.end());
    params.emplace_back(table);
    return make<PrimFunc>("model", params, requirements, sequence(stores));
  }

  const Network& network_;
  const std::vector<Part>& parts_;
  PlannedModel result_;
  std::unordered_map<uint64_t, std::vector<uint32_t>> by_hash_;
};

}  // namespace

PlannedModel plan_model(const Network& network, const std::vector<Part>& parts,
                        const Requirements& requirements) {
  return Planner(network, parts).run(requirements);
}

}  // namespace tenloom::driver

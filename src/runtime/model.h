// A whole network: kernels, the plan that joins them, and constants.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/library.h"
#include "runtime/model_plan.h"
#include "runtime/param_file.h"

namespace tenloom {

/// Any number of threads may use one at once.
class Model {
 public:
  using Shapes = std::vector<std::vector<int64_t>>;

  Model(ModelPlan plan, Ref<Kernel> sizing, std::vector<Ref<Kernel>> kernels);

  const ModelPlan& plan() const { return plan_; }
  std::span<const Parameter> inputs() const;
  /// Of the inputs and then the outputs, whose extents it does not give.
  const Signature& signature() const { return signature_; }

  /// Takes what `params` gave, or all the weights as the network first had them.
  void load(const ParamFile& given);
  Params params() const;

  Shapes output_shapes(Args inputs) const;
  /// Takes the inputs and then the outputs. `seconds`, unless null, gets each step's time.
  void run(Args args, std::vector<double>* seconds = nullptr) const;

 private:
  using Tensors = std::vector<Ref<Tensor>>;

  std::vector<int64_t> sizes_for(Args given) const;
  Shapes shapes_in(std::span<const int64_t> sizes) const;
  std::shared_ptr<const Tensors> constants() const;
  Tensors prepared(const Tensors& weights) const;
  void follow(const Routine& routine, std::vector<int64_t> operands,
              std::span<const int64_t> offsets, const void* arena,
              std::vector<double>* seconds) const;

  ModelPlan plan_;
  Ref<Kernel> sizing_;
  std::vector<Ref<Kernel>> kernels_;
  Signature signature_;
  mutable std::atomic<bool> has_run_{false};
  mutable std::mutex lock_;
  std::shared_ptr<const Tensors> constants_;
};

/// A module with the functions that the manual lists for a model.
Ref<Module> module_of(const std::shared_ptr<Model>& model);

/// Gives the address of a library's symbol, or null.
using SymbolFinder = std::function<void*(const std::string&)>;

/// The model of a plan and of the library with its kernels. `owner` keeps their code in memory.
Ref<Module> load_model(ModelPlan plan, const SymbolFinder& find,
                       const std::shared_ptr<const void>& owner);

}  // namespace tenloom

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
  using Tensors = std::vector<Ref<Tensor>>;

  struct Loaded {
    Tensors constants;
    Tensors first_states;  // Null for zeros.
  };

 public:
  using Shapes = std::vector<std::vector<int64_t>>;

  /// The values of a model's states for one session. Calls that share it take turns.
  class State {
    friend Model;
    std::mutex lock_;
    std::shared_ptr<const Loaded> origin_;
    Tensors tensors_;
  };

  Model(ModelPlan plan, const Kernel& sizing, std::vector<Ref<Kernel>> kernels,
        int32_t device_index = 0);

  /// One with the same code, and no parameters yet.
  std::shared_ptr<Model> another(int32_t device_index = 0) const;

  /// Of its tensors, its constants and its states.
  Device device() const { return device_; }
  const ModelPlan& plan() const { return plan_; }
  std::span<const Parameter> inputs() const;
  /// Of the inputs and then the outputs, whose extents it does not give.
  const Signature& signature() const { return signature_; }
  DType output_dtype(size_t position) const;

  /// Takes what `params` gave, or all the weights as the network first had them. Every session then
  /// starts afresh.
  void load(const ParamFile& given);
  bool is_loaded() const;
  Params params() const;

  /// These two throw if an output's shape comes from data.
  Shapes output_shapes(Args inputs) const;
  /// Takes the inputs and then the outputs.
  void run(Args args, State& state) const;
  /// Gives new outputs. A `timeline` gains each run of a kernel.
  Tensors invoke(Args inputs, State& state, Timeline* timeline = nullptr) const;

  /// The host's copies of the states, by name.
  Params values_of(State& state) const;
  /// Starts the session afresh, and then sets the states that are named.
  void reset(State& state, const Params& values) const;

 private:
  /// Checks the inputs, and gives the registers of `plan_.run` with them and the table filled in.
  std::vector<int64_t> registers_for(Args given) const;
  Shapes shapes_in(std::span<const int64_t> registers) const;
  size_t first_of_table() const;
  void require_known_shapes() const;
  void follow(Args args, std::span<int64_t> registers, State& state, Timeline* timeline) const;
  std::shared_ptr<const Loaded> loaded() const;
  /// For a tensor of the host's, which is not copied if it is there already.
  Ref<Tensor> on_device(const Ref<Tensor>& tensor) const;
  /// If the call is being captured in a graph of a GPU's.
  void keep_for_graph(const Tensors& tensors) const;
  Tensors new_constants() const;
  Tensors prepared(const Tensors& weights) const;
  void start(State& state, const std::shared_ptr<const Loaded>& origin) const;

  ModelPlan plan_;
  Device device_;
  Ref<Kernel> sizing_;
  std::vector<Ref<Kernel>> kernels_;
  Signature signature_;
  mutable std::atomic<bool> has_run_{false};
  mutable std::mutex lock_;
  std::shared_ptr<const Loaded> loaded_;
};

/// A module with the functions that the manual lists for a model.
Ref<Module> module_of(const std::shared_ptr<Model>& model);

/// Gives the address of a library's symbol, or null.
using SymbolFinder = std::function<void*(const std::string&)>;

/// The model of a plan and of the library with its kernels. `owner` keeps their code in memory.
std::shared_ptr<Model> load_model(ModelPlan plan, const SymbolFinder& find,
                                  const std::shared_ptr<const void>& owner);

}  // namespace tenloom

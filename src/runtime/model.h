// A compiled model: its kernels, the plan that calls them, and its constants.
#pragma once

#include <atomic>
#include <mutex>

#include "runtime/library.h"
#include "runtime/model_plan.h"
#include "runtime/param_file.h"

namespace tenloom {

/// A Model is thread-safe. What changes from call to call is kept in a State.
class Model {
  using Tensors = std::vector<Ref<Tensor>>;

  struct Loaded {
    Tensors constants;
    Tensors initial_states;  // A null entry means zeros.
  };

 public:
  using Shapes = std::vector<std::vector<int64_t>>;

  /// The values of a model's states for one session. Calls that share it run one at a time.
  class State {
    friend Model;
    std::mutex lock_;
    std::shared_ptr<const Loaded> origin_;  // The parameters that it was initialized from.
    Tensors tensors_;
  };

  /// `sizing` is the kernel that checks the inputs and fills the table of sizes (`model_plan.h`).
  Model(ModelPlan plan, const Kernel& sizing, std::vector<Ref<Kernel>> kernels,
        int32_t device_index = 0);

  /// A new model that shares this one's code, and has no parameters loaded.
  std::shared_ptr<Model> another(int32_t device_index = 0) const;

  /// The device that holds the model's arguments, constants and states.
  Device device() const { return device_; }
  const ModelPlan& plan() const { return plan_; }
  std::span<const Parameter> inputs() const;
  /// The signature of `run`: the inputs and then the outputs. It omits the outputs' extents.
  const Signature& signature() const { return signature_; }
  DType output_dtype(size_t position) const;

  /// Loads either the prepared constants that `params` returns, or all of the network's original
  /// weights. The state of every session is then reset.
  void load(const ParamFile& given);
  bool is_loaded() const;
  Params params() const;

  /// `output_shapes` and `run` throw if an output's shape comes from data.
  Shapes output_shapes(Args inputs) const;
  /// Takes the inputs and then the outputs.
  void run(Args args, State& state) const;
  /// Allocates and returns the outputs. Each run of a kernel is appended to `timeline`, if given.
  Tensors invoke(Args inputs, State& state, Timeline* timeline = nullptr) const;

  /// Copies of the session's states in host memory, by name.
  Params values_of(State& state) const;
  /// Resets the session's states to their initial values, and then sets those that `values` names.
  void reset(State& state, const Params& values) const;

 private:
  /// Checks the inputs, and returns the registers of `plan_.run` with the inputs and the table of
  /// sizes filled in.
  std::vector<int64_t> registers_for(Args given) const;
  Shapes shapes_in(std::span<const int64_t> registers) const;
  size_t size_table_start() const;
  void require_known_shapes() const;
  void execute(Args args, std::span<int64_t> registers, State& state, Timeline* timeline) const;
  std::shared_ptr<const Loaded> loaded() const;
  /// Copies a host tensor to the model's device. If that is the host, returns the tensor itself.
  Ref<Tensor> on_device(const Ref<Tensor>& tensor) const;
  /// If the call is being captured in a GPU graph, keeps the tensors alive as long as that graph.
  void keep_for_graph(const Tensors& tensors) const;
  Tensors allocate_constants() const;
  Tensors prepare_constants(const Tensors& weights) const;
  void initialize(State& state, const std::shared_ptr<const Loaded>& origin) const;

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

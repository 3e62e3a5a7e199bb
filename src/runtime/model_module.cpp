// Exposes a model as a module of named functions, including those of TVM's GraphModule.

#include <algorithm>
#include <map>

#include "runtime/layout.h"
#include "runtime/model.h"

namespace tenloom {
namespace {

template <class Range, class Change>
Any list_of(const Range& items, const Change& change) {
  std::vector<Any> list;
  list.reserve(items.size());
  for (const auto& item : items) list.emplace_back(change(item));
  return make_ref<List>(std::move(list));
}

Any list_of(std::initializer_list<Any> items) { return list_of(items, std::identity()); }

/// One session of a model: its state, and the tensors that `set_input`, `run` and `get_output`
/// share.
class Session {
 public:
  explicit Session(std::shared_ptr<Model> model)
      : model(std::move(model)), inputs_(this->model->inputs().size()) {}

  void set_input(const Any& key, const Any& value) {
    const size_t position = position_in(model->inputs(), key, "input");
    if (!value.dl_tensor())
      fail(ErrorKind::kType, "set_input: expected a tensor, got ", value.type_name());
    Any copy = Tensor(*value.dl_tensor(), nullptr).clone(model->device());
    const std::scoped_lock locked(lock_);
    inputs_[position] = std::move(copy);
  }

  Any input(const Any& key) {
    const size_t position = position_in(model->inputs(), key, "input");
    const std::scoped_lock locked(lock_);
    require_set("get_input", position);
    return inputs_[position];
  }

  void run() {
    const std::scoped_lock locked(lock_);
    for (size_t i = 0; i < inputs_.size(); ++i) require_set("run", i);
    const auto outputs = model->invoke(inputs_, state);
    outputs_.assign(outputs.begin(), outputs.end());
  }

  Any output(const Any& key) {
    const size_t position = position_in(model->plan().outputs, key, "output");
    const std::scoped_lock locked(lock_);
    if (outputs_.empty()) fail(ErrorKind::kRuntime, "get_output: the model has not been run");
    return outputs_[position];
  }

  const std::shared_ptr<Model> model;
  Model::State state;

 private:
  void require_set(std::string_view user, size_t i) const {
    if (inputs_[i].is_none())
      fail(ErrorKind::kValue, user, ": the input '", model->inputs()[i].name, "' has not been set");
  }

  template <class Named>
  static size_t position_in(const Named& items, const Any& key, std::string_view role) {
    const bool is_number = key.tag() == kTenloomInt;
    for (size_t i = 0; i < items.size(); ++i) {
      if (is_number ? std::cmp_equal(key.as_int(), i) : key.as_text() == items[i].name) return i;
    }
    fail(ErrorKind::kValue, "the model has no ", role, ' ',
         is_number ? concat(key.as_int()) : concat('\'', key.as_text(), '\''),
         "; it has: ", join(items, [](const auto& item) { return item.name; }));
  }

  std::mutex lock_;
  std::vector<Any> inputs_;
  std::vector<Any> outputs_;
};

/// A function with a signature, which lets the Python bindings pass it borrowed tensors.
class TensorFunction final : public Function {
 public:
  TensorFunction(Signature signature, std::function<Any(Args)> body)
      : signature_(std::move(signature)), body_(std::move(body)) {}
  const Signature* signature() const override { return &signature_; }
  Any call(Args args) const override { return body_(args); }

 private:
  Signature signature_;
  std::function<Any(Args)> body_;
};

/// Rejects a written input that overlaps another input. The model was traced on distinct tensors,
/// so it would not see the write through the alias. Two non-compact views may interleave without
/// sharing an element, so they are rejected only if they start at the same address.
void require_no_aliasing(const Model& model, Args args) {
  const size_t count = std::min(args.size(), model.inputs().size());
  for (const uint32_t written : model.plan().written_inputs) {
    for (size_t other = 0; written < count && other < count; ++other) {
      const DLTensor* a = args[written].dl_tensor();
      const DLTensor* b = args[other].dl_tensor();
      if (other == written || !a || !b || !may_overlap(*a, *b)) continue;
      if (is_compact(*a) || is_compact(*b) || first_element(*a) == first_element(*b)) {
        fail(ErrorKind::kValue, "the model changes '", model.inputs()[written].name,
             "', which shares memory with '", model.inputs()[other].name, "': pass a copy");
      }
    }
  }
}

ParamFile params_from(const Any& source) {
  if (const auto* bytes = source.get_if<Bytes>())
    return read_param_file({bytes->value, "the parameters"});
  const auto* entries = source.get_if<Dict>();
  if (!entries) return read_param_file(read_file(std::string(source.as_text())));
  ParamFile given;
  for (const auto& [name, tensor] : entries->value)
    given.params.emplace_back(name.as_text(), tensor.as<Tensor>());
  return given;
}

Any pairs_of(const Params& params) {
  return list_of(params, [](const auto& entry) { return list_of({entry.first, entry.second}); });
}

/// [name, dtype, shape], in which an extent is an integer, or the text of a symbolic one.
Any describe_input(const Parameter& input) {
  const Any shape = list_of(input.shape, [](const Dimension& d) {
    return d.slot == Dimension::kConstant ? Any(d.offset) : Any(d.text);
  });
  return list_of({input.name, input.dtype, shape});
}

Timeline timeline_of(Session& session, Args inputs) {
  Timeline timeline;
  session.model->invoke(inputs, session.state, &timeline);
  return timeline;
}

/// The model itself, or a copy of it if the first argument names another GPU of the same kind.
std::shared_ptr<Model> for_device(const std::shared_ptr<Model>& model, Args args) {
  if (args.empty() || args[0].tag() != kTenloomDevice) return model;
  const Device device = args[0].raw().as.device;
  if (device.type != model->device().type)
    fail(ErrorKind::kValue, "the model is compiled for ", model->device().type_name(),
         ", and cannot run on ", device);
  if (device.is_host() || device == model->device()) return model;
  std::shared_ptr<Model> other = model->another(device.index);
  if (model->is_loaded()) other->load({model->params()});
  return other;
}

class ModelModule final : public Module {
 public:
  explicit ModelModule(const std::shared_ptr<Model>& model)
      : session_(std::make_shared<Session>(model)) {
    add_calls(session_);
    add("set_input", 2, [](Session& s, Args args) { s.set_input(args[0], args[1]); });
    add("run", 0, [](Session& s, Args) { s.run(); });
    add("get_input", 1, [](Session& s, Args args) { return s.input(args[0]); });
    add("get_output", 1, [](Session& s, Args args) { return s.output(args[0]); });
    add("load_params", 1, [](Session& s, Args args) { s.model->load(params_from(args[0])); });
    add("get_params", 0, [](Session& s, Args) { return pairs_of(s.model->params()); });
    add("get_state", 0, [](Session& s, Args) { return pairs_of(s.model->values_of(s.state)); });
    add("set_state", 1,
        [](Session& s, Args args) { s.model->reset(s.state, params_from(args[0]).params); });
    add("reset_state", 0, [](Session& s, Args) { s.model->reset(s.state, {}); });
    add("get_num_inputs", 0, [](Session& s, Args) { return s.model->inputs().size(); });
    add("get_num_outputs", 0, [](Session& s, Args) { return s.model->plan().outputs.size(); });
    add("get_inputs", 0,
        [](Session& s, Args) { return list_of(s.model->inputs(), describe_input); });
    add("get_outputs", 0, [](Session& s, Args) {
      const auto& outputs = s.model->plan().outputs;
      return list_of(outputs, [&](const ModelPlan::Entry& output) {
        return list_of({output.name, s.model->output_dtype(&output - outputs.data())});
      });
    });
    // As in TVM, "default" takes devices, and returns a module with its own inputs, outputs and
    // state.
    functions_["default"] =
        Function::create([model](Args args) { return module_of(for_device(model, args)); });
    add("get_written_inputs", 0,
        [](Session& s, Args) { return list_of(s.model->plan().written_inputs, std::identity()); });
    add("get_device", 0, [](Session& s, Args) { return s.model->device(); });
  }

  std::vector<std::string> function_names() const override {
    std::vector<std::string> names;
    names.reserve(functions_.size());
    for (const auto& [name, function] : functions_) names.push_back(name);
    return names;
  }

  Ref<Function> find(std::string_view name) const override {
    const auto found = functions_.find(name);
    return found == functions_.end() ? nullptr : found->second;
  }

 private:
  template <class Body>
  void add(const std::string& name, size_t count, Body body) {
    functions_[name] = Function::create([name, count, body, session = session_](Args args) {
      if (args.size() != count)
        fail(ErrorKind::kType, name, ": expected ", count, " arguments, got ", args.size());
      if constexpr (std::is_void_v<decltype(body(*session, args))>) {
        body(*session, args);
        return Any();
      } else {
        return Any(body(*session, args));
      }
    });
  }

  void add_calls(const std::shared_ptr<Session>& session) {
    const std::shared_ptr<Model> model = session->model;
    Signature signature = model->signature();
    functions_["main"] = make_ref<TensorFunction>(signature, [session](Args args) {
      require_no_aliasing(*session->model, args);
      session->model->run(args, session->state);
      return Any();
    });
    signature.parameters.resize(model->inputs().size());
    functions_["invoke"] = make_ref<TensorFunction>(signature, [session](Args args) {
      require_no_aliasing(*session->model, args);
      return list_of(session->model->invoke(args, session->state), std::identity());
    });
    functions_["profile"] = make_ref<TensorFunction>(signature, [session](Args args) {
      const std::vector<Instruction>& instructions = session->model->plan().run.instructions;
      std::vector<double> seconds(instructions.size());
      for (const KernelRun& run : timeline_of(*session, args))
        seconds[run.instruction] += run.duration;
      std::vector<Any> kernels;
      for (size_t i = 0; i < seconds.size(); ++i) {
        if (instructions[i].op == Instruction::Op::kCall)
          kernels.push_back(list_of({instructions[i].label, seconds[i]}));
      }
      return list_of(kernels, std::identity());
    });
    functions_["timeline"] = make_ref<TensorFunction>(signature, [session](Args args) {
      const std::vector<Instruction>& instructions = session->model->plan().run.instructions;
      return list_of(timeline_of(*session, args), [&](const KernelRun& run) {
        return list_of({instructions[run.instruction].label, run.start, run.duration});
      });
    });
    for (Parameter& input : signature.parameters) input.is_written = false;
    functions_["get_output_shapes"] = make_ref<TensorFunction>(signature, [model](Args args) {
      return list_of(model->output_shapes(args),
                     [](const auto& shape) { return list_of(shape, std::identity()); });
    });
  }

  std::shared_ptr<Session> session_;
  std::map<std::string, Ref<Function>, std::less<>> functions_;
};

}  // namespace

Ref<Module> module_of(const std::shared_ptr<Model>& model) { return make_ref<ModelModule>(model); }

std::shared_ptr<Model> load_model(ModelPlan plan, const SymbolFinder& find,
                                  const std::shared_ptr<const void>& owner) {
  const auto kernel_at = [&](const std::string& symbol) {
    const auto getter = reinterpret_cast<TableGetter>(find(symbol));
    if (!getter) fail(ErrorKind::kValue, "the model lacks its part ", symbol);
    return Library(*getter(), owner).kernels().at(0);
  };
  const Ref<Kernel> sizing = kernel_at(kLibrarySymbol);
  std::vector<Ref<Kernel>> kernels;
  while (kernels.size() < plan.kernel_count)
    kernels.push_back(kernel_at(concat(kPartSymbol, kernels.size())));
  return std::make_shared<Model>(std::move(plan), *sizing, std::move(kernels));
}

}  // namespace tenloom

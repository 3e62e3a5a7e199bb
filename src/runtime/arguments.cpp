#include "runtime/arguments.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "runtime/layout.h"
#include "runtime/text.h"

namespace tenloom {
namespace {

constexpr int64_t kUnbound = -1;

class Binder {
 public:
  Binder(const Signature& signature, Args args, std::span<int64_t> slots)
      : signature_(signature), args_(args), slots_(slots) {}

  void bind(int32_t (*derive)(int64_t*)) {
    const std::vector<Parameter>& parameters = signature_.parameters;
    if (args_.size() != parameters.size()) {
      fail(ErrorKind::kType, signature_.name, '(', join(parameters, [](auto& p) { return p.name; }),
           "): expected ", parameters.size(), " arguments, got ", args_.size());
    }
    std::ranges::fill(slots_, kUnbound);
    for (size_t i = 0; i < parameters.size(); ++i) {
      slots_[i] = parameters[i].is_tensor ? bind_tensor(i) : bind_scalar(i);
    }
    // The other extents are checked first: a derived extent is meaningless while the sizes that it
    // is computed from disagree.
    check_extents(/*derived=*/false);
    if (signature_.derived_count == 0) return;
    derive(slots_.data());
    check_extents(/*derived=*/true);
    for (const Precondition& precondition : signature_.preconditions) {
      if (slots_[precondition.slot] == 0) {
        fail(precondition.kind, signature_.name, ": ", precondition.message, known_values());
      }
    }
  }

 private:
  template <class... Parts>
  [[noreturn]] void refuse(ErrorKind kind, size_t i, const Parts&... parts) const {
    fail(kind, about_argument(signature_, i), parts...);
  }

  int64_t bind_scalar(size_t i) const {
    const DType dtype = signature_.parameters[i].dtype;
    const Any& arg = args_[i];
    const bool is_integer = arg.tag() == kTenloomInt || arg.tag() == kTenloomBool;
    if (!is_integer && !(dtype.is_float() && arg.tag() == kTenloomFloat)) {
      refuse(ErrorKind::kType, i, "expected a scalar of ", dtype, ", got ", arg.type_name());
    }
    if (dtype.is_float()) return std::bit_cast<int64_t>(arg.as_float());

    const int64_t bits = arg.raw().as.integer;
    if (dtype.is_bool()) return bits != 0 ? 1 : 0;
    const __int128 value = (arg.raw().flags & kTenloomUnsigned) != 0
                               ? __int128{static_cast<uint64_t>(bits)}
                               : __int128{bits};
    const __int128 value_count = __int128{1} << dtype.bits;
    const __int128 lowest = dtype.is_signed() ? -value_count / 2 : 0;
    if (value < lowest || value >= lowest + value_count) {
      refuse(ErrorKind::kValue, i, "expected a value that fits ", dtype, ", got ",
             value < 0 ? concat(bits) : concat(static_cast<uint64_t>(bits)));
    }
    return bits;
  }

  /// Checks the tensor, binds the sizes that first appear in its shape, and returns its address.
  int64_t bind_tensor(size_t i) {
    const Parameter& parameter = signature_.parameters[i];
    const DLTensor* tensor = args_[i].dl_tensor();
    if (!tensor) refuse(ErrorKind::kType, i, "expected a tensor, got ", args_[i].type_name());
    if (DType(tensor->dtype) != parameter.dtype) {
      refuse(ErrorKind::kType, i, "expected dtype ", parameter.dtype, ", got ",
             DType(tensor->dtype));
    }
    if (signature_.device != kDLCPU || !Device(tensor->device).is_host())
      check_device(i, tensor->device);
    try {
      validate(*tensor);
    } catch (const Error& error) {
      refuse(error.kind(), i, error.what());
    }
    if (std::cmp_not_equal(tensor->ndim, parameter.shape.size())) {
      refuse(ErrorKind::kValue, i, "expected rank ", parameter.shape.size(), " and shape ",
             expected_shape(i), ", got rank ", tensor->ndim, " and shape ",
             tuple_text(shape_of(*tensor)));
    }
    if (parameter.is_written && args_[i].is_read_only()) {
      refuse(ErrorKind::kValue, i, "expected a writable output, got a read-only tensor");
    }
    if (parameter.is_written && repeats_elements(*tensor)) {
      refuse(ErrorKind::kValue, i, "expected an output whose elements are distinct, got strides ",
             tuple_text(std::span(tensor->strides, parameter.shape.size())), " for shape ",
             tuple_text(shape_of(*tensor)));
    }
    for (size_t d = 0; d < parameter.shape.size(); ++d) {
      const Dimension& dimension = parameter.shape[d];
      if (!is_size(dimension.slot) || slots_[dimension.slot] != kUnbound) continue;
      const int64_t scaled = tensor->shape[d] - dimension.offset;
      if (scaled < 0 || scaled % dimension.scale != 0) refuse_shape(i);
      slots_[dimension.slot] = scaled / dimension.scale;
    }
    return reinterpret_cast<int64_t>(first_element(*tensor));
  }

  void check_device(size_t i, Device device) const {
    const Device first = device_of(args_).value_or(device);
    if (device.type != signature_.device)
      refuse(ErrorKind::kValue, i, "expected device ", Device(signature_.device, 0).type_name(),
             ", got ", device);
    if (device != first)
      refuse(ErrorKind::kValue, i, "expected device ", first, ", as the first tensor's, got ",
             device);
  }

  bool is_size(int32_t slot) const {
    return std::cmp_greater_equal(slot, signature_.parameters.size()) && !is_derived(slot);
  }

  bool is_derived(int32_t slot) const {
    return std::cmp_greater_equal(slot, signature_.first_derived());
  }

  /// Checks either the extents that refer to derived slots, or all the others.
  void check_extents(bool derived) const {
    for (size_t i = 0; i < args_.size(); ++i) {
      const std::vector<Dimension>& shape = signature_.parameters[i].shape;
      const DLTensor* tensor = args_[i].dl_tensor();
      for (size_t d = 0; d < shape.size(); ++d) {
        if (is_derived(shape[d].slot) != derived) continue;
        const __int128 variable = shape[d].slot == Dimension::kConstant ? 0 : slots_[shape[d].slot];
        if (tensor->shape[d] != variable * shape[d].scale + shape[d].offset) refuse_shape(i);
      }
    }
  }

  [[noreturn]] void refuse_shape(size_t i) const {
    const bool is_constant = std::ranges::all_of(
        signature_.parameters[i].shape, [](auto& d) { return d.slot == Dimension::kConstant; });
    refuse(ErrorKind::kValue, i, "expected shape ", expected_shape(i), ", got ",
           tuple_text(shape_of(*args_[i].dl_tensor())), is_constant ? "" : known_values());
  }

  std::string expected_shape(size_t i) const {
    std::vector<std::string> extents;
    for (const Dimension& d : signature_.parameters[i].shape) extents.push_back(d.text);
    return tuple_text(extents);
  }

  /// The integer scalars and bound sizes for an error message, such as ", where n = 3".
  std::string known_values() const {
    std::vector<std::string> values;
    for (size_t i = 0; i < args_.size(); ++i) {
      const Parameter& parameter = signature_.parameters[i];
      if (!parameter.is_tensor && parameter.dtype.is_signed() && args_[i].tag() == kTenloomInt) {
        values.push_back(concat(parameter.name, " = ", args_[i].raw().as.integer));
      }
    }
    for (size_t s = 0; s < signature_.sizes.size(); ++s) {
      const int64_t value = slots_[args_.size() + s];
      if (value != kUnbound) values.push_back(concat(signature_.sizes[s], " = ", value));
    }
    return values.empty() ? "" : concat(", where ", join(values));
  }

  const Signature& signature_;
  Args args_;
  std::span<int64_t> slots_;
};

}  // namespace

RefusedCall::~RefusedCall() = default;

std::optional<Device> device_of(Args args) {
  const auto first = std::ranges::find_if(args, &Any::dl_tensor);
  return first == args.end() ? std::nullopt : std::optional<Device>(first->dl_tensor()->device);
}

std::string about_argument(const Signature& signature, size_t position) {
  return concat(signature.name, ": argument ", position + 1, " ('",
                signature.parameters[position].name, "'): ");
}

void bind_arguments(const Signature& signature, Args args, int32_t (*derive)(int64_t*),
                    std::span<int64_t> slots) {
  try {
    Binder(signature, args, slots).bind(derive);
  } catch (const Error& error) {
    throw RefusedCall(error.kind(), error.what());
  }
}

}  // namespace tenloom

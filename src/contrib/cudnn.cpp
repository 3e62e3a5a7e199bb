// Convolution and softmax on cuDNN, which is loaded when the first of them runs.
#include <algorithm>
#include <numeric>

#include "contrib/cuda_library.h"
#include "contrib/cudnn_api.h"
#include "runtime/gpu/device_memory.h"

namespace tenloom::contrib {
namespace {

using Descriptor = std::unique_ptr<void, int (*)(void*)>;
using Numbers = std::vector<int>;

const cudnn::Api& dnn() { return gpu::api<cudnn::Api>(); }

void check(int status) {
  if (status != 0)
    fail(ErrorKind::kRuntime, "cuDNN failed with ", dnn().cudnnGetErrorString(status));
}

void with_handle(Device device, const std::function<void(void*)>& body) {
  static auto* const handles = new Handles();
  handles->use(device, [&](void*& handle) {
    if (!handle) check(dnn().cudnnCreate(&handle));
    check(dnn().cudnnSetStream(handle, gpu::current_stream(device)));
    body(handle);
  });
}

Descriptor make_descriptor(int (*create)(void**), int (*destroy)(void*)) {
  void* descriptor = nullptr;
  check(create(&descriptor));
  return {descriptor, destroy};
}

int code_of(DType dtype) {
  if (!dtype.is_float() || dtype.is_vector())
    fail(ErrorKind::kType, "expected floats, got ", dtype);
  if (dtype.bits == 16) return dtype == kFloat16 ? cudnn::kReal16 : cudnn::kRealBFloat16;
  return dtype == kFloat64 ? cudnn::kReal64 : cudnn::kReal32;
}

/// Extents or strides with the channels second, as cuDNN takes them whatever the layout in memory.
Numbers in_nchw_order(std::span<const int64_t> values, int format) {
  Numbers numbers(values.size());
  std::ranges::transform(values, numbers.begin(), checked_int);
  if (format == cudnn::kChannelsLast)
    std::rotate(numbers.begin() + 1, numbers.end() - 1, numbers.end());
  return numbers;
}

Descriptor tensor_descriptor(const Tensor& tensor, int format) {
  Descriptor descriptor =
      make_descriptor(dnn().cudnnCreateTensorDescriptor, dnn().cudnnDestroyTensorDescriptor);
  check(dnn().cudnnSetTensorNdDescriptor(descriptor.get(), code_of(tensor.dtype()),
                                         tensor.dl_tensor().ndim,
                                         in_nchw_order(tensor.shape(), format).data(),
                                         in_nchw_order(tensor.strides(), format).data()));
  return descriptor;
}

struct Geometry {
  int format = 0;
  Numbers pads, strides, dilations;
  int groups = 1;

  /// From `first` on, the arguments have a pad, a stride and a dilation for each axis.
  Geometry(Args args, int format, size_t first, size_t axes) : format(format) {
    for (Numbers* list : {&pads, &strides, &dilations}) {
      while (list->size() < axes) list->push_back(checked_int(args[first++].as_int()));
    }
    if (format > cudnn::kChannelsLast || std::ranges::min(strides) == 0 ||
        std::ranges::min(dilations) == 0) {
      fail(ErrorKind::kValue, "expected the format 0 or 1, and positive strides and dilations");
    }
  }

  std::vector<int64_t> output_shape(std::span<const int64_t> input,
                                    std::span<const int64_t> filters) const {
    const bool has_rank = input.size() == pads.size() + 2 && filters.size() == input.size();
    const Numbers x = has_rank ? in_nchw_order(input, format) : Numbers{};
    const Numbers w = has_rank ? in_nchw_order(filters, format) : Numbers{};
    if (!has_rank || x[1] != int64_t{w[1]} * groups)
      fail(ErrorKind::kValue, "filters of shape ", tuple_text(filters), " do not fit an input of ",
           tuple_text(input));
    std::vector<int64_t> shape{x[0], w[0]};
    for (size_t d = 0; d < pads.size(); ++d) {
      const int64_t room =
          x[d + 2] + int64_t{2} * pads[d] - int64_t{dilations[d]} * (w[d + 2] - 1) - 1;
      if (room < 0)
        fail(ErrorKind::kValue, "a window of ", tuple_text(filters), " does not fit in ",
             tuple_text(input));
      shape.push_back(room / strides[d] + 1);
    }
    if (format == cudnn::kChannelsLast)
      std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
    return shape;
  }
};

/// (mode, format, algorithm, pads..., strides..., dilations..., x, w, y[, sum's dtype[, groups]])
void convolve(Args args, size_t axes) {
  const size_t first = 3 + 3 * axes;
  Geometry geometry(args, checked_int(args[1].as_int()), 3, axes);
  if (args.size() > first + 4) geometry.groups = checked_int(args[first + 4].as_int());
  const Ref<Tensor> x = compact_tensor(args, first, Use::kRead, kDLCUDA);
  const Ref<Tensor> w = compact_tensor(args, first + 1, Use::kRead, kDLCUDA);
  const Ref<Tensor> y = compact_tensor(args, first + 2, Use::kWrite, kDLCUDA);
  require_one_device(*x, *y);
  require_one_device(*w, *y);
  if (const auto shape = geometry.output_shape(x->shape(), w->shape());
      !std::ranges::equal(shape, y->shape())) {
    fail(ErrorKind::kValue, "expected an output of shape ", tuple_text(shape), ", got ",
         tuple_text(y->shape()));
  }
  if (y->byte_size() == 0) return;
  const DType dtype = y->dtype();
  const Descriptor input = tensor_descriptor(*x, geometry.format);
  const Descriptor output = tensor_descriptor(*y, geometry.format);
  const Descriptor filters =
      make_descriptor(dnn().cudnnCreateFilterDescriptor, dnn().cudnnDestroyFilterDescriptor);
  check(dnn().cudnnSetFilterNdDescriptor(filters.get(), code_of(w->dtype()), geometry.format,
                                         w->dl_tensor().ndim,
                                         in_nchw_order(w->shape(), geometry.format).data()));
  const Descriptor operation = make_descriptor(dnn().cudnnCreateConvolutionDescriptor,
                                               dnn().cudnnDestroyConvolutionDescriptor);
  check(dnn().cudnnSetConvolutionNdDescriptor(
      operation.get(), static_cast<int>(axes), geometry.pads.data(), geometry.strides.data(),
      geometry.dilations.data(), checked_int(args[0].as_int()),
      code_of(dtype.is_half() ? kFloat32 : dtype)));
  check(dnn().cudnnSetConvolutionGroupCount(operation.get(), geometry.groups));
  // By default cuDNN would use TF32, which rounds a float32's fraction to ten bits.
  check(dnn().cudnnSetConvolutionMathType(
      operation.get(), dtype.is_half() ? cudnn::kTensorCores : cudnn::kPlainMath));
  with_handle(y->device(), [&](void* handle) {
    std::vector<cudnn::Choice> choices(cudnn::kAlgorithmCount);
    int count = 0;
    if (args[2].as_int() < 0)
      check(dnn().cudnnGetConvolutionForwardAlgorithm_v7(
          handle, input.get(), filters.get(), operation.get(), output.get(), cudnn::kAlgorithmCount,
          &count, choices.data()));
    choices.resize(count);
    const auto best = std::ranges::find(choices, 0, &cudnn::Choice::status);
    // A negative algorithm asks for the best that cuDNN's heuristics find to be supported.
    const int algorithm = best != choices.end()
                              ? best->algorithm
                              : checked_int(std::max<int64_t>(args[2].as_int(), 0));
    size_t bytes = 0;
    check(dnn().cudnnGetConvolutionForwardWorkspaceSize(
        handle, input.get(), filters.get(), operation.get(), output.get(), algorithm, &bytes));
    const auto workspace = gpu::allocate_scratch(y->device(), static_cast<int64_t>(bytes));
    const Factors factors = Factors::for_output(dtype);
    check(dnn().cudnnConvolutionForward(handle, factors.one, input.get(), x->data(), filters.get(),
                                        w->data(), operation.get(), algorithm, workspace.get(),
                                        bytes, factors.zero, output.get(), y->data()));
  });
}

/// (format, two pads, strides and dilations, the input's four extents, the filters' four)
Any output_shape(Args args) {
  std::vector<int64_t> extents;
  for (const Any& extent : args.subspan(7, 8)) extents.push_back(extent.as_int());
  const auto shape = Geometry(args, checked_int(args[0].as_int()), 1, 2)
                         .output_shape(std::span(extents).first(4), std::span(extents).last(4));
  return make_ref<List>(std::vector<Any>(shape.begin(), shape.end()));
}

/// (x, y, axis)
void softmax(Args args, int algorithm) {
  const Ref<Tensor> x = compact_tensor(args, 0, Use::kRead, kDLCUDA);
  const Ref<Tensor> y = compact_tensor(args, 1, Use::kWrite, kDLCUDA);
  require_one_device(*x, *y);
  const auto shape = x->shape();
  const int64_t axis = args[2].as_int() + (args[2].as_int() < 0 ? std::ssize(shape) : 0);
  if (axis < 0 || axis >= std::ssize(shape) || !std::ranges::equal(shape, y->shape()) ||
      x->dtype() != y->dtype()) {
    fail(ErrorKind::kValue, "expected an axis of ", tuple_text(shape),
         ", and an output like the input");
  }
  if (y->byte_size() == 0) return;
  const auto count = [](std::span<const int64_t> part) {
    return std::reduce(part.begin(), part.end(), int64_t{1}, std::multiplies());
  };
  // The tensor is viewed as NCHW, with the softmax's axis as the channels.
  constexpr int kChannelsFirst = 0;
  const int64_t outer = count(shape.first(axis));
  const int64_t inner = count(shape.subspan(axis + 1));
  const Descriptor layout =
      tensor_descriptor(*x->view({outer, shape[axis], inner, 1}, x->dtype()), kChannelsFirst);
  const Factors factors = Factors::for_output(x->dtype());
  with_handle(y->device(), [&](void* handle) {
    check(dnn().cudnnSoftmaxForward(handle, algorithm, cudnn::kAlongChannels, factors.one,
                                    layout.get(), x->data(), factors.zero, layout.get(),
                                    y->data()));
  });
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Library kCudnn{
    {"tenloom.cudnn.file", 0, [](Args) { return Any(dnn().library.file()); }},
    {"tvm.contrib.cudnn.conv2d.forward", 12, without_result([](Args args) { convolve(args, 2); })},
    {"tvm.contrib.cudnn.conv3d.forward", 15, without_result([](Args args) { convolve(args, 3); })},
    {"tvm.contrib.cudnn.conv2d.output_shape", 15, output_shape},
    {"tvm.contrib.cudnn.softmax.forward", 3,
     without_result([](Args args) { softmax(args, cudnn::kAccurate); })},
    {"tvm.contrib.cudnn.log_softmax.forward", 3,
     without_result([](Args args) { softmax(args, cudnn::kLogarithm); })},
};

}  // namespace
}  // namespace tenloom::contrib

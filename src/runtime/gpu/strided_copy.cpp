#include "runtime/gpu/strided_copy.h"

#include <algorithm>
#include <bit>
#include <map>

#include "runtime/gpu/device_kernel.h"
#include "runtime/gpu/hiprtc.h"
#include "runtime/text.h"

namespace tenloom::gpu {
namespace {

constexpr size_t kRank = 5;  // The axes that a kernel takes. The host loops over any more.
constexpr int64_t kThreads = 256;
constexpr int64_t kWidestUnit = 8;

/// An axis of the copy, with its strides in the source and in the target, in bytes.
struct Axis {
  int64_t extent = 1;
  int64_t from = 0;
  int64_t to = 0;
};

// Each thread moves one *unit* of 1, 2, 4 or 8 bytes, and there is a kernel for each size. It takes
// the source and its offset, the target and its offset, the count of units, and the fields of each
// Axis, the fastest first.

std::string c_kernel(const std::string& name, int64_t unit, bool is_hip) {
  std::string parameters;
  std::string steps;
  for (size_t d = 0; d < kRank; ++d) {
    parameters += concat(", long n", d, ", long f", d, ", long t", d);
    steps +=
        concat("  f += i % n", d, " * f", d, "; t += i % n", d, " * t", d, "; i /= n", d, ";\n");
  }
  const std::string_view type =
      std::array{"char", "short", "int", "long"}[std::countr_zero<uint64_t>(unit)];
  const std::string_view kernel = is_hip ? "extern \"C\" __global__" : "__kernel";
  const std::string_view global = is_hip ? "" : "__global ";
  const std::string thread =
      is_hip ? concat("blockIdx.x * ", kThreads, "L + threadIdx.x") : "get_global_id(0)";
  return concat(kernel, " void\n", name, '(', global, "char* from, long f, ", global,
                "char* to, long t, long count", parameters, ") {\n  long i = ", thread,
                ";\n  if (i >= count) return;\n", steps, "  *(", global, type, "*)(to + t) = *(",
                global, type, "*)(from + f);\n}\n");
}

std::string ptx_kernel(const std::string& name, int64_t unit) {
  constexpr size_t kFirstAxis = 5;
  std::string parameters;
  std::string loads;
  for (size_t p = 0; p < kFirstAxis + 3 * kRank; ++p) {
    parameters += concat(p > 0 ? ", " : "", ".param .u64 a", p);
    loads += concat("  ld.param.u64 %p", p, ", [a", p, "];\n");
  }
  std::string steps;
  for (size_t p = kFirstAxis; p < kFirstAxis + 3 * kRank; p += 3) {
    steps +=
        concat("  div.u64 %rest, %i, %p", p, ";\n  mul.lo.u64 %x, %rest, %p", p,
               ";\n  sub.u64 %x, %i, %x;\n  mad.lo.s64 %p0, %x, %p", p + 1,
               ", %p0;\n  mad.lo.s64 %p2, %x, %p", p + 2,
               ", %p2;\n  mov.u64 %i, %rest;\n  setp.eq.u64 %ends, %i, 0;\n  @%ends bra move;\n");
  }
  return concat(".visible .entry ", name, '(', parameters, ") {\n  .reg .u64 %p<",
                kFirstAxis + 3 * kRank, ">, %i, %rest, %x;\n",
                "  .reg .u32 %block, %thread;\n  .reg .pred %ends;\n", loads,
                "  mov.u32 %block, %ctaid.x;\n  mov.u32 %thread, %tid.x;\n  cvt.u64.u32 %i, "
                "%thread;\n  mad.wide.u32 %i, %block, ",
                kThreads,
                ", %i;\n  setp.ge.u64 %ends, %i, %p4;\n  @%ends ret;\n  add.s64 %p0, %p0, %p1;\n  "
                "add.s64 %p2, %p2, %p3;\n",
                steps, "move:\n  ld.u", 8 * unit, " %x, [%p0];\n  st.u", 8 * unit,
                " [%p2], %x;\n  ret;\n}\n");
}

DeviceCode code_for(Device device) {
  const DLDeviceType type = device.type;
  DeviceCode code{
      type, {type == kDLCUDA ? ".version 6.0\n.target sm_50\n.address_size 64\n" : ""}, {}};
  for (int64_t unit = 1; unit <= kWidestUnit; unit *= 2) {
    const std::string name = concat("copy_strided_", unit);
    code.images[0] +=
        type == kDLCUDA ? ptx_kernel(name, unit) : c_kernel(name, unit, type == kDLROCM);
    code.kernels.push_back({name, {kThreads, 1, 1}, 0, {}});
  }
  if (type == kDLROCM)
    code.images = {compile_hip(code.images[0], driver_of(device).properties().version).code_object};
  return code;
}

LoadedCode& code_on(Device device) {
  static std::mutex lock;
  static auto* const programs = new std::map<const Driver*, DeviceProgram>();
  const std::scoped_lock locked(lock);
  const Driver* driver = &driver_of(device);
  if (!programs->contains(driver)) programs->try_emplace(driver, code_for(device));
  return programs->at(driver).on(device);
}

/// The axes of the copy, sorted by the target's strides, and merged where both tensors are
/// contiguous across them. The first axis counts single bytes.
std::vector<Axis> axes_of(const DLTensor& source, const DLTensor& target) {
  const int64_t bytes = DType(source.dtype).bytes();
  std::vector<Axis> axes;
  for (int64_t d = source.ndim, compact = 1; d-- > 0; compact *= source.shape[d]) {
    const auto stride = [&](const DLTensor& t) {
      return (t.strides ? t.strides[d] : compact) * bytes;
    };
    if (source.shape[d] > 1) axes.push_back({source.shape[d], stride(source), stride(target)});
  }
  std::ranges::stable_sort(axes, {}, [](const Axis& axis) { return std::abs(axis.to); });
  std::vector<Axis> merged{{bytes, 1, 1}};
  for (const Axis& axis : axes) {
    Axis& inner = merged.back();
    if (axis.from == inner.from * inner.extent && axis.to == inner.to * inner.extent) {
      inner.extent *= axis.extent;
    } else {
      merged.push_back(axis);
    }
  }
  return merged;
}

void launch(Device device, Place from, Place to, std::span<const Axis> axes, int64_t unit) {
  if (axes.size() > kRank) {
    for (int64_t i = 0; i < axes.back().extent; ++i) {
      launch(device, {from.block, from.offset + i * axes.back().from},
             {to.block, to.offset + i * axes.back().to}, axes.first(axes.size() - 1), unit);
    }
    return;
  }
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  std::vector<TenloomValue> arguments;
  const auto add = [&](std::initializer_list<int64_t> numbers) {
    for (const int64_t number : numbers) arguments.push_back({kTenloomInt, 0, {.integer = number}});
  };
  for (const Place& place : {from, to})
    add({reinterpret_cast<int64_t>(place.block), static_cast<int64_t>(place.offset)});
  add({count});
  for (size_t d = 0; d < kRank; ++d) {
    const Axis axis = d < axes.size() ? axes[d] : Axis();
    add({axis.extent, axis.from, axis.to});
  }
  code_on(device).launch(std::countr_zero<uint64_t>(unit),
                         {(count + kThreads - 1) / kThreads, 1, 1}, arguments);
}

}  // namespace

void copy_strided(const DLTensor& source, const DLTensor& target) {
  const Device device = source.device;
  std::vector<Axis> axes = axes_of(source, target);
  // The unit is the largest power of two that divides every address, every stride and the innermost
  // extent.
  uint64_t bits = kWidestUnit | axes[0].extent | source.byte_offset | target.byte_offset;
  if (device.type != kDLOpenCL)
    bits |= reinterpret_cast<uintptr_t>(source.data) | reinterpret_cast<uintptr_t>(target.data);
  for (const Axis& axis : std::span(axes).subspan(1)) bits |= axis.from | axis.to;
  const int64_t unit = int64_t{1} << std::countr_zero(bits);
  axes[0] = {axes[0].extent / unit, unit, unit};
  launch(device, {source.data, source.byte_offset}, {target.data, target.byte_offset},
         std::span(axes).subspan(axes[0].extent == 1 ? 1 : 0), unit);
}

}  // namespace tenloom::gpu

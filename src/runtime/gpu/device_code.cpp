#include "runtime/gpu/device_code.h"

namespace tenloom::gpu {

void DeviceCode::write(ByteWriter& out) const {
  out.write<int32_t>(type);
  out.write<uint64_t>(images.size());
  for (const std::string& image : images) out.write_text(image);
  out.write<uint64_t>(kernels.size());
  for (const Entry& kernel : kernels) {
    out.write_text(kernel.name);
    out.write(kernel.threads);
    out.write(kernel.shared_bytes);
    out.write<uint64_t>(kernel.faults.size());
    for (const Fault& fault : kernel.faults) {
      out.write_text(name_of(fault.kind));
      out.write_text(fault.message);
    }
  }
}

DeviceCode DeviceCode::read(ByteReader& in, uint32_t abi_version) {
  constexpr size_t kSmallestItem = 8;
  DeviceCode code;
  const auto type = in.read<int32_t>();
  if (type != kDLCPU && type != kDLCUDA && type != kDLROCM && type != kDLOpenCL)
    in.refuse("it is for an unknown kind of device");
  code.type = static_cast<DLDeviceType>(type);
  code.images.resize(in.read_count(kSmallestItem));
  for (std::string& image : code.images) image = in.read_text();
  code.kernels.resize(in.read_count(kSmallestItem));
  for (Entry& kernel : code.kernels) {
    kernel.name = in.read_text();
    kernel.threads = in.read<Dimensions>();
    if (abi_version >= 5) kernel.shared_bytes = in.read<int64_t>();
    kernel.faults.resize(in.read_count(kSmallestItem));
    for (Fault& fault : kernel.faults) fault = {error_kind(in.read_text()), in.read_text()};
  }
  if (!code.kernels.empty() && code.images.empty()) in.refuse("its kernels have no code");
  return code;
}

}  // namespace tenloom::gpu

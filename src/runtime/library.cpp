#include "runtime/library.h"

#include <algorithm>
#include <iterator>

#include "runtime/gpu/device_kernel.h"
#include "runtime/text.h"

namespace tenloom {

std::string Manifest::encode() const {
  ByteWriter out;
  out.write_text(architecture);
  out.write<uint64_t>(features.size());
  for (const std::string& feature : features) out.write_text(feature);
  out.write<uint64_t>(signatures.size());
  for (const Signature& signature : signatures) signature.write(out);
  device_code.write(out);
  return out.take();
}

Manifest Manifest::decode(std::string_view bytes, uint32_t abi_version) {
  ByteReader in(bytes, "the library's manifest");
  Manifest manifest;
  manifest.architecture = in.read_text();
  for (size_t n = in.read_count(8); n > 0; --n) manifest.features.insert(in.read_text());
  for (size_t n = in.read_count(8); n > 0; --n)
    manifest.signatures.push_back(Signature::read(in, abi_version));
  if (abi_version >= 3) manifest.device_code = gpu::DeviceCode::read(in, abi_version);
  for (Signature& signature : manifest.signatures) signature.device = manifest.device_code.type;
  return manifest;
}

void require_runnable(const std::string& architecture, const CpuFeatures& features) {
  if (architecture != host_architecture()) {
    fail(ErrorKind::kRuntime, "this code was compiled for ", architecture, ", and cannot run on ",
         host_architecture());
  }
  std::vector<std::string> missing;
  std::ranges::set_difference(features, host_features(), std::back_inserter(missing));
  if (!missing.empty()) {
    fail(ErrorKind::kRuntime, "this code was compiled for a CPU with ", join(missing),
         ", which this one lacks: compile it again here, or for an older -mcpu");
  }
}

Library::Library(const LibraryTable& table, const std::shared_ptr<const void>& owner) {
  if (table.abi_version < 1 || table.abi_version > kLibraryAbiVersion) {
    fail(ErrorKind::kRuntime, "the library has ABI version ", table.abi_version,
         ", and this runtime reads up to version ", kLibraryAbiVersion,
         ": use the release of Tenloom that exported it, or a later one");
  }
  Manifest manifest = Manifest::decode({table.manifest, table.manifest_size}, table.abi_version);
  if (manifest.signatures.size() != table.kernel_count) {
    fail(ErrorKind::kValue, "the library has ", table.kernel_count, " kernels, but describes ",
         manifest.signatures.size());
  }
  require_runnable(manifest.architecture, manifest.features);
  const auto program = manifest.device_code.type == kDLCPU
                           ? nullptr
                           : std::make_shared<gpu::DeviceProgram>(std::move(manifest.device_code));
  const KernelSupport* unset = nullptr;
  table.state->support.compare_exchange_strong(unset,
                                               program ? &gpu::device_support() : &kKernelSupport);
  for (size_t i = 0; i < table.kernel_count; ++i) {
    kernels_.push_back(
        make_ref<Kernel>(std::move(manifest.signatures[i]), table.kernels[i], owner));
    if (program) kernels_.back() = make_ref<gpu::DeviceKernel>(*kernels_.back(), program);
  }
}

std::vector<std::string> Library::function_names() const {
  std::vector<std::string> names;
  names.reserve(kernels_.size());
  for (const Ref<Kernel>& kernel : kernels_) names.push_back(kernel->signature()->name);
  return names;
}

Ref<Function> Library::find(std::string_view name) const { return find_kernel(kernels_, name); }

Ref<Kernel> find_kernel(const std::vector<Ref<Kernel>>& kernels, std::string_view name) {
  const auto found =
      std::ranges::find(kernels, name, [](const Ref<Kernel>& k) { return k->signature()->name; });
  return found == kernels.end() ? nullptr : *found;
}

}  // namespace tenloom

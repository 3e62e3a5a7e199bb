// A compiled object's table of contents, and the module that serves it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/cpu.h"
#include "runtime/gpu/device_code.h"
#include "runtime/kernel.h"
#include "runtime/kernel_support.h"
#include "tenloom/module.h"

namespace tenloom {

/// The version of LibraryTable, the encoding of Manifest, KernelSupport and KernelCode. Even
/// appending a function to KernelSupport needs a new version.
inline constexpr uint32_t kLibraryAbiVersion = 5;
inline constexpr const char* kLibrarySymbol = "tenloom_library";

class Library;

/// The only writable data in a generated library.
struct LibraryState {
  std::atomic<const KernelSupport*> support;
  std::atomic<const Library*> linked;  // For calls through the library's C header.
};

struct LibraryTable {
  uint32_t abi_version;
  uint32_t kernel_count;
  const KernelCode* kernels;
  const char* manifest;
  uint64_t manifest_size;
  LibraryState* state;
};

/// The one symbol that generated code exports. It runs on any CPU of its architecture.
using TableGetter = const LibraryTable* (*)();

struct Manifest {
  std::string architecture;
  CpuFeatures features;
  std::vector<Signature> signatures;
  gpu::DeviceCode device_code = {};

  std::string encode() const;
  static Manifest decode(std::string_view bytes, uint32_t abi_version);
};

/// Throws unless this CPU can run code that was generated for this architecture and these features.
void require_runnable(const std::string& architecture, const CpuFeatures& features);

/// The kernel with this name, or null.
Ref<Kernel> find_kernel(const std::vector<Ref<Kernel>>& kernels, std::string_view name);

class Library final : public Module {
 public:
  /// `owner` keeps the table and its code in memory. Throws if they cannot run here.
  Library(const LibraryTable& table, const std::shared_ptr<const void>& owner);

  const std::vector<Ref<Kernel>>& kernels() const { return kernels_; }
  std::vector<std::string> function_names() const override;
  Ref<Function> find(std::string_view name) const override;

 private:
  std::vector<Ref<Kernel>> kernels_;
};

}  // namespace tenloom

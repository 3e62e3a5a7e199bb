// Links objects into one memory mapping. The C API cannot say where sections go, so this file uses
// LLVM's C++ classes, in ways that are the same from version 14 to 22.
#include "codegen/llvm/linked_code.h"

#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Object/ObjectFile.h>
#include <llvm/Support/Alignment.h>
#include <sys/mman.h>
#include <unistd.h>

#include <vector>

#include "codegen/llvm/handles.h"

namespace tenloom::codegen {
namespace {

using llvm::sys::MemoryBlock;
using ObjectFiles = std::vector<std::unique_ptr<llvm::object::ObjectFile>>;

constexpr size_t kMaxMappingBytes = size_t{1} << 31;

size_t whole_pages(size_t bytes) { return llvm::alignTo(bytes, getpagesize()); }

/// One mapping, whose pages are handed out in order.
class Region final : public llvm::SectionMemoryManager::MemoryMapper {
 public:
  explicit Region(size_t bytes) : size_(bytes) {
    if (bytes > kMaxMappingBytes)
      fail(ErrorKind::kValue, "code and its data may take at most 2 GiB");
    void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) fail(ErrorKind::kMemory, "there is no room for the compiled code");
    start_ = static_cast<char*>(start);
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() override { munmap(start_, size_); }

  void release_unused() {
    if (munmap(start_ + used_, size_ - used_) == 0) size_ = used_;
  }

  MemoryBlock allocateMappedMemory(llvm::SectionMemoryManager::AllocationPurpose /*purpose*/,
                                   size_t bytes, const MemoryBlock* /*near*/, unsigned /*flags*/,
                                   std::error_code& /*error*/) override {
    const MemoryBlock block(start_ + used_, whole_pages(bytes));
    if (block.allocatedSize() > size_ - used_) bug("the sections outgrow their mapping");
    used_ += block.allocatedSize();
    return block;
  }
  std::error_code protectMappedMemory(const MemoryBlock& block, unsigned flags) override {
    return llvm::sys::Memory::protectMappedMemory(block, flags);
  }
  std::error_code releaseMappedMemory(MemoryBlock& /*block*/) override { return {}; }

 private:
  char* start_ = nullptr;
  size_t size_;
  size_t used_ = 0;
};

class Imports final : public llvm::LegacyJITSymbolResolver {
 public:
  explicit Imports(LinkedCode::Resolver resolve) : resolve_(std::move(resolve)) {}

  llvm::JITSymbol findSymbol(const std::string& name) override {
    void* address = resolve_(name);
    if (!address) return nullptr;
    return {reinterpret_cast<uintptr_t>(address), llvm::JITSymbolFlags::Exported};
  }
  llvm::JITSymbol findSymbolInLogicalDylib(const std::string& /*name*/) override { return nullptr; }

 private:
  LinkedCode::Resolver resolve_;
};

ObjectFiles parsed(std::span<const std::string_view> objects) {
  ObjectFiles files;
  for (const std::string_view object : objects) {
    auto file = llvm::object::ObjectFile::createObjectFile(
        llvm::MemoryBufferRef(llvm::StringRef(object.data(), object.size()), "tenloom"));
    check(llvm::wrap(file.takeError()), "to read the object");
    files.push_back(std::move(*file));
  }
  return files;
}

/// An upper bound on the memory that the linker will ask for, even if each section starts a page.
size_t mapping_size_for(const ObjectFiles& files) {
  // A relocation takes 24 bytes of the file, and at most a stub of 20 and a table's entry of 8.
  constexpr size_t kGrowthByRelocations = 2;
  size_t bytes = 0;
  const auto add = [&](size_t size, size_t alignment) {
    bytes += whole_pages(size + 2 * alignment) + getpagesize();
  };
  for (const auto& file : files) {
    add(kGrowthByRelocations * file->getData().size(), 0);
    for (const llvm::object::SectionRef& section : file->sections())
      add(section.getSize(), llvm::MaybeAlign(section.getAlignment()).valueOrOne().value());
    for (const llvm::object::SymbolRef& symbol : file->symbols()) {
      if ((llvm::cantFail(symbol.getFlags()) & llvm::object::SymbolRef::SF_Common) != 0)
        add(symbol.getCommonSize(), symbol.getAlignment());
    }
  }
  return bytes;
}

}  // namespace

class LinkedCode::Linker {
 public:
  Linker(const ObjectFiles& files, Resolver resolve)
      : region_(mapping_size_for(files)), imports_(std::move(resolve)) {
    for (const auto& file : files) {
      dyld_.loadObject(*file);
      require_success();
    }
    dyld_.resolveRelocations();
    require_success();
    std::string failure;
    if (sections_.finalizeMemory(&failure))
      fail(ErrorKind::kRuntime, "the compiled code cannot be made executable: ", failure);
    region_.release_unused();
  }

  void* address_of(const std::string& symbol) const { return dyld_.getSymbolLocalAddress(symbol); }

 private:
  void require_success() {
    if (dyld_.hasError())
      fail(ErrorKind::kRuntime, "LLVM failed to link: ", dyld_.getErrorString().str());
  }

  Region region_;
  Imports imports_;
  llvm::SectionMemoryManager sections_{&region_};
  llvm::RuntimeDyld dyld_{sections_, imports_};
};

LinkedCode::LinkedCode(std::span<const std::string_view> objects, Resolver resolve) {
  const LlvmInUse in_use;
  linker_ = std::make_unique<Linker>(parsed(objects), std::move(resolve));
}

LinkedCode::~LinkedCode() = default;

void* LinkedCode::address_of(const std::string& symbol) const {
  void* address = linker_->address_of(symbol);
  if (!address) fail(ErrorKind::kRuntime, "the compiled code has no symbol ", symbol);
  return address;
}

}  // namespace tenloom::codegen

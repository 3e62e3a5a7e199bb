// The in-process linker for generated objects.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tenloom::codegen {

/// Objects that are linked into this process, for as long as this lives.
///
/// Code reaches its data by 32-bit offsets, and the system may put any two mappings further apart
/// than that. So all sections lie in one mapping. Whatever is imported is reached through a table
/// in it, and may be anywhere.
class LinkedCode {
 public:
  /// Gives the address of an imported symbol, or null.
  using Resolver = std::function<void*(const std::string& symbol)>;

  LinkedCode(std::span<const std::string_view> objects, Resolver resolve);
  LinkedCode(const LinkedCode&) = delete;
  LinkedCode& operator=(const LinkedCode&) = delete;
  ~LinkedCode();

  void* address_of(const std::string& symbol) const;

 private:
  class Linker;
  std::unique_ptr<Linker> linker_;
};

}  // namespace tenloom::codegen

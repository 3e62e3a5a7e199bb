// Loads vendors' libraries at run time, so that building Tenloom needs none of them.
#pragma once

#include <initializer_list>
#include <string>
#include <type_traits>

namespace tenloom::gpu {

/// A library that has been opened with `dlopen`. It is never closed.
class SharedLibrary {
 public:
  /// Opens the file that the environment variable `variable` names, or else one of `names`. It
  /// looks among the libraries that are already loaded, then in NVIDIA's wheels, then on the
  /// system's search path, and then in the CUDA toolkit and ROCm.
  SharedLibrary(const char* variable, std::initializer_list<const char*> names);

  const std::string& file() const { return file_; }

  template <class Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(symbol(name));
  }

 private:
  void* symbol(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

/// The one instance of an interface, or an error that says what is missing.
template <class Api>
const Api& api() {
  static const Api* const found = new Api();
  return *found;
}

}  // namespace tenloom::gpu

// An interface lists its functions and its constants once, in X macros. These two macros turn the
// lists into declarations, and a test checks the same lists against the vendor's header.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TENLOOM_FUNCTION(name, ...) \
  std::add_pointer_t<__VA_ARGS__> name = library.function<__VA_ARGS__>(#name);
#define TENLOOM_CONSTANT(name, vendors_name, value) inline constexpr int name = value;
// NOLINTEND(bugprone-macro-parentheses)

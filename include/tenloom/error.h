// The exception that Tenloom throws, and its kinds.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace tenloom {

/// Exported libraries store these by number, so a new kind must be added at the end.
enum class ErrorKind : uint8_t {
  kRuntime,
  kType,
  kValue,
  kIndex,
  kAttribute,
  kBuffer,
  kMemory,
  kOS,
  kFileNotFound,
  kSchedule,
  kInternal,  // A fault in Tenloom, never in its input.
  kAssertion,
};

/// The name of the matching Python exception, such as "ValueError".
const char* name_of(ErrorKind kind);

/// The kind with that name, or else kRuntime.
ErrorKind error_kind(std::string_view name);

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message);
  ~Error() override;

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace tenloom

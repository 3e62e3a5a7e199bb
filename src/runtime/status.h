// Carries exceptions across C and generated code, as a status and a thread-local error.
#pragma once

#include <exception>

namespace tenloom {

/// Makes `error` this thread's last failure. Returns -1.
int record_failure(std::exception_ptr error) noexcept;

/// Returns this thread's last failure, as the same exception object that was recorded, and clears
/// it.
std::exception_ptr take_failure() noexcept;

template <class Body>
int to_status(const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return record_failure(std::current_exception());
  }
}

inline void check_status(int status) {
  if (status != 0) std::rethrow_exception(take_failure());
}

}  // namespace tenloom

// The kinds of error, and each thread's last failure, which the C ABI reports.
#include "tenloom/error.h"

#include <array>
#include <new>
#include <string_view>
#include <utility>

#include "runtime/status.h"
#include "tenloom/c_api.h"

namespace tenloom {
namespace {

constexpr std::array kKindNames{
    "RuntimeError",      "TypeError",     "ValueError",    "IndexError",
    "AttributeError",    "BufferError",   "MemoryError",   "OSError",
    "FileNotFoundError", "ScheduleError", "InternalError", "AssertionError",
};

struct Failure {
  std::exception_ptr error;
  ErrorKind kind = ErrorKind::kRuntime;
  std::string message;
};

thread_local Failure last_failure;

}  // namespace

const char* name_of(ErrorKind kind) { return kKindNames[static_cast<size_t>(kind)]; }

ErrorKind error_kind(std::string_view name) {
  for (size_t i = 0; i < kKindNames.size(); ++i) {
    if (name == kKindNames[i]) return static_cast<ErrorKind>(i);
  }
  return ErrorKind::kRuntime;
}

Error::Error(ErrorKind kind, const std::string& message)
    : std::runtime_error(message), kind_(kind) {}

Error::~Error() = default;

int record_failure(std::exception_ptr error) noexcept {
  Failure failure{std::move(error), ErrorKind::kRuntime, {}};
  try {
    std::rethrow_exception(failure.error);
  } catch (const Error& known) {
    failure.kind = known.kind();
    failure.message = known.what();
  } catch (const std::bad_alloc&) {
    failure.kind = ErrorKind::kMemory;
    failure.message = "out of memory";
  } catch (const std::exception& other) {
    failure.message = other.what();
  } catch (...) {
    failure.message = "unknown error";
  }
  last_failure = std::move(failure);
  return -1;
}

std::exception_ptr take_failure() noexcept {
  if (last_failure.error) return std::exchange(last_failure.error, nullptr);
  return std::make_exception_ptr(
      Error(ErrorKind::kRuntime, "a function returned a failure without calling TenloomFail"));
}

}  // namespace tenloom

const char* TenloomErrorKind() { return tenloom::name_of(tenloom::last_failure.kind); }

const char* TenloomErrorMessage() { return tenloom::last_failure.message.c_str(); }

int TenloomFail(const char* kind, const char* message) {
  return tenloom::to_status(
      [&] { throw tenloom::Error(tenloom::error_kind(kind ? kind : ""), message ? message : ""); });
}

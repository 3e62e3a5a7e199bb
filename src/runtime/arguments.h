// Checks a call's arguments against a kernel's signature, and binds its symbolic sizes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "runtime/signature.h"
#include "tenloom/device.h"
#include "tenloom/function.h"

namespace tenloom {

/// The error of a call that was rejected before the kernel started, so no output was written.
class RefusedCall : public Error {
 public:
  using Error::Error;
  ~RefusedCall() override;
};

/// The start of an error about one argument: "main: argument 2 ('B'): ".
std::string about_argument(const Signature& signature, size_t position);

/// The device of the first tensor argument, if there is one.
std::optional<Device> device_of(Args args);

/// Checks a call against `signature`, and fills all its slots. `derive` computes the derived slots.
/// Throws a RefusedCall that names the parameter, what was expected and what was given.
void bind_arguments(const Signature& signature, Args args, int32_t (*derive)(int64_t*),
                    std::span<int64_t> slots);

}  // namespace tenloom

// What tests need that does not need the compiler.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "runtime/text.h"
#include "tenloom/error.h"
#include "tenloom/tensor.h"

namespace tenloom::testing {

/// What `body` throws, as "Kind: message".
template <class Body>
std::string error_of(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    return concat(name_of(error.kind()), ": ", error.what());
  }
  return "no error";
}

#define EXPECT_ERROR(statement, part) \
  EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, tenloom::testing::error_of([&] { statement; }))

/// A tensor over a vector, which must outlive it.
template <class T>
Ref<Tensor> over(std::vector<T>& values, DType dtype, std::vector<int64_t> shape) {
  const DLTensor view{
      values.data(), Device(), static_cast<int32_t>(shape.size()), dtype, shape.data(), nullptr, 0};
  return make_ref<Tensor>(view, nullptr);
}

}  // namespace tenloom::testing

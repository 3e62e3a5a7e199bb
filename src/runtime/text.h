// Helpers that build messages and throw errors.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

#include "tenloom/error.h"

namespace tenloom {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_convertible_v<Part, std::string_view> || std::is_same_v<Part, char>) {
      text += part;
    } else if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else if constexpr (requires { part.name(); }) {
      text += part.name();
    } else {
      text += to_string(part);
    }
  };
  (append(parts), ...);
  return text;
}

template <class Range, class Format>
std::string join(const Range& items, const Format& format, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += concat(before, format(item));
    before = separator;
  }
  return text;
}

template <class Range>
std::string join(const Range& items) {
  return join(items, [](const auto& item) { return concat(item); });
}

/// Formats the items as a Python tuple: (), (3,) or (3, 4).
template <class Range>
std::string tuple_text(const Range& items) {
  return concat('(', join(items), items.size() == 1 ? ",)" : ")");
}

template <class... Parts>
[[noreturn, gnu::cold]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(parts...));
}

/// Throws an InternalError, for a condition that no input should be able to cause.
template <class... Parts>
[[noreturn, gnu::cold]] void bug(const Parts&... parts) {
  fail(ErrorKind::kInternal, "this is a bug in Tenloom: ", parts...);
}

}  // namespace tenloom

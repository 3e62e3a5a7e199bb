// Asks Linux whether pages have been written, which costs far less than reading them.
//
// From Linux 6.7, a range can be write-protected such that a write, whoever makes it, only lifts
// the protection of its page. The page tables then say which pages those were.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace tenloom::driver {

class WriteWatch {
 public:
  /// Whole pages.
  struct Pages {
    uintptr_t begin = 0;
    uintptr_t end = 0;
  };
  /// The whole pages that lie inside `bytes`.
  static Pages within(std::span<const char> bytes);

  WriteWatch();
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  /// Starts or restarts watching each range, which forgets earlier writes to it. Returns for each
  /// whether it is watched. It is not if the system forbids it, the memory is shared, or a device
  /// might write to it.
  std::vector<bool> watch(std::span<const Pages> ranges) const;

  /// Whether the pages are watched, and are known not to have changed since the watch started.
  bool are_untouched(Pages pages) const;

 private:
  bool protect(Pages pages) const;

  int faults_;
  int page_map_;
};

}  // namespace tenloom::driver

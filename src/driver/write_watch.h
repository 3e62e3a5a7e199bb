// Asks the kernel whether pages have been written, which costs far less than reading them.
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
  static Pages within(std::span<const char> bytes);

  WriteWatch();
  ~WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;

  /// Starts afresh for each of the ranges, and so forgets earlier writes to them. Says for each
  /// whether it can be watched: not if the system forbids it, the memory is shared, or a device
  /// might write to it.
  std::vector<bool> watch(std::span<const Pages> ranges) const;

  /// False unless the pages are watched, and are known to hold what they did then.
  bool are_untouched(Pages pages) const;

 private:
  bool protect(Pages pages) const;

  int faults_;
  int page_map_;
};

}  // namespace tenloom::driver

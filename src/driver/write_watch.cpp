#include "driver/write_watch.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <fstream>
#include <sstream>
#include <string>
#include <utility>

namespace tenloom::driver {
namespace {

// Linux's interface for userfaultfd and PAGEMAP_SCAN, which older system headers lack.
constexpr uint64_t kProtectUnpopulated = 1 << 13;
constexpr uint64_t kProtectAsynchronously = 1 << 15;
constexpr int kUserModeOnly = 1;
constexpr int kPopulateForWriting = 23;
constexpr uint64_t kFailUnlessRegistered = 1 << 1;
constexpr uint64_t kPageIsWritten = 1 << 1;
constexpr uint64_t kPageIsFile = 1 << 2;
constexpr uint64_t kPageIsPresent = 1 << 3;

struct PageScan {
  uint64_t size = sizeof(PageScan);
  uint64_t flags = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t walk_end = 0;
  uint64_t results = 0;
  uint64_t result_count = 0;
  uint64_t most_pages = 0;
  uint64_t inverted = 0;
  uint64_t all_of = 0;
  uint64_t any_of = 0;
  uint64_t returned = 0;
};
constexpr auto kScanPages = _IOWR('f', 16, PageScan);

struct Mapping {
  WriteWatch::Pages pages;
  bool is_file = false;
};

/// Whether a mapping of this path belongs to something that may pin pages and write to them without
/// going through the page tables: a GPU, a network card, or io_uring. Pinning a page that is
/// already watched counts as a write.
bool is_device(std::string_view path) {
  return path.starts_with("anon_inode:") ||
         (path.starts_with("/dev/") && !path.starts_with("/dev/zero") &&
          !path.starts_with("/dev/shm/"));
}

/// The private writable mappings, in address order. Empty if the process uses such a device.
std::vector<Mapping> private_mappings() {
  std::vector<Mapping> mappings;
  std::ifstream list("/proc/self/maps");
  for (std::string line; std::getline(list, line);) {
    Mapping mapping;
    char dash = 0;
    std::string rights, offset, device, inode, path;
    std::istringstream(line) >> std::hex >> mapping.pages.begin >> dash >> mapping.pages.end >>
        rights >> offset >> device >> inode >> path;
    if (is_device(path)) return {};
    mapping.is_file = inode != "0";
    if (rights.starts_with("rw") && rights.ends_with('p')) mappings.push_back(mapping);
  }
  return mappings;
}

/// Forces a private copy of any file-backed pages. Returns whether only a write through this
/// process's mappings can then change the pages.
bool make_private(WriteWatch::Pages pages, const std::vector<Mapping>& mappings) {
  for (const Mapping& mapping : mappings) {
    if (mapping.pages.end <= pages.begin) continue;
    if (mapping.pages.begin > pages.begin) return false;
    const uintptr_t end = std::min(pages.end, mapping.pages.end);
    // Until it has been copied on write, a file-backed page reflects changes to the file.
    if (mapping.is_file &&
        madvise(std::bit_cast<void*>(pages.begin), end - pages.begin, kPopulateForWriting) != 0)
      return false;
    if (end == pages.end) return true;
    pages.begin = end;
  }
  return false;
}

}  // namespace

WriteWatch::Pages WriteWatch::within(std::span<const char> bytes) {
  static const auto page = static_cast<uintptr_t>(sysconf(_SC_PAGESIZE));
  const auto first = std::bit_cast<uintptr_t>(bytes.data());
  const uintptr_t begin = (first + page - 1) / page * page;
  return {begin, std::max(begin, (first + bytes.size()) / page * page)};
}

WriteWatch::WriteWatch()
    : faults_(static_cast<int>(syscall(SYS_userfaultfd, O_CLOEXEC | kUserModeOnly))),
      page_map_(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) {
  uffdio_api request{UFFD_API, kProtectAsynchronously | kProtectUnpopulated, 0};
  if (faults_ >= 0 && (page_map_ < 0 || ioctl(faults_, UFFDIO_API, &request) != 0))
    close(std::exchange(faults_, -1));
}

WriteWatch::~WriteWatch() {
  for (const int descriptor : {faults_, page_map_}) {
    if (descriptor >= 0) close(descriptor);
  }
}

bool WriteWatch::protect(Pages pages) const {
  const uffdio_range range{pages.begin, pages.end - pages.begin};
  uffdio_register registration{range, UFFDIO_REGISTER_MODE_WP, 0};
  uffdio_writeprotect protection{range, UFFDIO_WRITEPROTECT_MODE_WP};
  return ioctl(faults_, UFFDIO_REGISTER, &registration) == 0 &&
         ioctl(faults_, UFFDIO_WRITEPROTECT, &protection) == 0;
}

std::vector<bool> WriteWatch::watch(std::span<const Pages> ranges) const {
  std::vector<bool> is_watched(ranges.size());
  if (faults_ < 0 || ranges.empty()) return is_watched;
  const std::vector<Mapping> mappings = private_mappings();
  for (size_t i = 0; i < ranges.size(); ++i)
    is_watched[i] = make_private(ranges[i], mappings) && protect(ranges[i]);
  return is_watched;
}

bool WriteWatch::are_untouched(Pages pages) const {
  // The scan looks for a page that is written, file-backed or not present. A page that has been
  // returned to the system, or to its file, has changed without any write.
  std::array<uint64_t, 3> found{};
  PageScan scan{.flags = kFailUnlessRegistered,
                .start = pages.begin,
                .end = pages.end,
                .results = std::bit_cast<uintptr_t>(found.data()),
                .result_count = 1,
                .most_pages = 1,
                .inverted = kPageIsPresent,
                .any_of = kPageIsWritten | kPageIsFile | kPageIsPresent,
                .returned = kPageIsWritten};
  return ioctl(page_map_, kScanPages, &scan) == 0 && scan.walk_end == pages.end;
}

}  // namespace tenloom::driver

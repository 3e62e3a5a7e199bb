// An array that avoids heap allocation on the path of a call.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace tenloom {

/// A fixed number of value-initialised items, stored inline unless there are more than InlineCount.
template <class T, size_t InlineCount>
class SmallArray : public std::span<T> {
 public:
  explicit SmallArray(size_t count)
      : std::span<T>(count <= InlineCount ? reinterpret_cast<T*>(storage_)
                                          : std::allocator<T>().allocate(count),
                     count) {
    std::uninitialized_value_construct(this->begin(), this->end());
  }
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() {
    std::destroy(this->begin(), this->end());
    if (this->size() > InlineCount) std::allocator<T>().deallocate(this->data(), this->size());
  }

 private:
  alignas(T) std::byte storage_[InlineCount * sizeof(T)];  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace tenloom

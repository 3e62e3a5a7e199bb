// What a kernel's code and the stand-in know of each other.
#pragma once

#include <cstring>
#include <initializer_list>
#include <utility>

struct Index {
  unsigned x, y, z;
};

/// Of a statement of assembly. The stand-in knows which ones an instruction writes.
struct Operand {
  template <class T>
  Operand(const T& value)
      : place(const_cast<T*>(&value)), bytes(sizeof(T)) {}  // NOLINT(bugprone-sizeof-expression)

  template <class T>
  T& as() const {
    return *static_cast<T*>(place);
  }

  void* place;
  size_t bytes;
};

struct Thread {
  Index block, thread;
  unsigned char* pool;
  void (*execute)(const char* instruction, std::initializer_list<Operand> operands);
};

using Entry = void (*)(const Thread*, void**);

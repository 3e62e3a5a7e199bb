// The parts of XLA's foreign function interface that a handler reads. They are the same from
// version 0.1 to 0.3. They are declared here so that building needs no JAX, and a test compares
// them with the header in jaxlib.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenloom::python::xla {

inline constexpr int kMajorVersion = 0;
inline constexpr int kOldestMinorVersion = 1;
inline constexpr int kMinorVersion = 3;
inline constexpr int kMetadataExtension = 1;
inline constexpr int kInvalidArgument = 3;
inline constexpr int kExecute = 3;

struct Version {
  size_t size;
  void* extensions;
  int major;
  int minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct Extension {
  size_t size;
  int type;
  Extension* next;
  Metadata* metadata;  // Present only if `type` is kMetadataExtension.
};

struct Failure {
  size_t size;
  void* extensions;
  const char* message;
  int code;
};

struct Api {
  size_t size;
  void* extensions;
  Version version;
  const void* internal;
  void* (*create_error)(Failure*);
};

struct Buffer {
  size_t size;
  void* extensions;
  int dtype;
  void* data;
  int64_t rank;
  int64_t* shape;
};

struct Buffers {
  size_t size;
  void* extensions;
  int64_t count;
  int* types;
  Buffer** items;
};

struct Array {
  int dtype;
  size_t count;
  const int64_t* items;
};

struct Attributes {
  size_t size;
  void* extensions;
  int64_t count;
  int* types;
  void** names;
  Array** items;
};

struct Frame {
  size_t size;
  Extension* extensions;
  const Api* api;
  void* context;
  int stage;
  Buffers inputs;
  Buffers outputs;
  Attributes attributes;
};

}  // namespace tenloom::python::xla

// Parameter files with the stamp that ties those of an exported model to its library.
#pragma once

#include <optional>

#include "runtime/file.h"
#include "tenloom/params.h"

namespace tenloom {

struct ParamFile {
  Params params;
  /// The stamp is zero unless a model's export wrote the file. It is stored in a word that TVM's
  /// format reserves.
  uint64_t stamp = 0;
};

/// The tensor itself if it is compact and in host memory, or else such a copy.
inline Ref<Tensor> compact_on_host(const Ref<Tensor>& tensor) {
  return tensor->is_compact() && tensor->device().is_host() ? tensor : tensor->clone(Device());
}

ParamFile read_param_file(ByteReader in);
void write_param_file(const ParamFile& contents, AtomicFile& file);

/// The file's stamp, or nothing if it is not a parameter file.
std::optional<uint64_t> stamp_of_file(const std::string& path);

}  // namespace tenloom

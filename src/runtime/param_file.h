// Parameter files with the stamp that ties those of an exported model to its library.
#pragma once

#include <optional>

#include "runtime/file.h"
#include "tenloom/params.h"

namespace tenloom {

struct ParamFile {
  Params params;
  /// Zero unless a model's export wrote the file. It takes the word that TVM's format reserves.
  uint64_t stamp = 0;
};

ParamFile read_param_file(ByteReader in);
void write_param_file(const ParamFile& contents, AtomicFile& file);

/// Nothing if it is no parameter file.
std::optional<uint64_t> stamp_of_file(const std::string& path);

}  // namespace tenloom

// The one place that calls xxHash.
#include "ir/hash.h"

// LLVM carries xxHash, so building needs no other package for it.
#include <llvm/Support/xxhash.h>

namespace tenloom::ir {

uint64_t hash_of(std::string_view bytes) {
  return llvm::xxHash64(llvm::StringRef(bytes.data(), bytes.size()));
}

}  // namespace tenloom::ir

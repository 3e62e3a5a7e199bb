#include "driver/export_model.h"

#include <elf.h>

#include <algorithm>
#include <filesystem>

#include "codegen/llvm/codegen.h"
#include "driver/link.h"
#include "ir/hash.h"
#include "runtime/param_file.h"

namespace tenloom::driver {
namespace {

namespace fs = std::filesystem;

/// The symbol of the empty kernel table in the object that holds the plan. Its presence shows that
/// a library has a stamp.
constexpr const char* kStampedSymbol = "tenloom_stamped";

bool has_symbol(const std::string& library, const std::string& symbol) {
  return fs::is_regular_file(library) && read_start(library, SELFMAG) == ELFMAG &&
         read_start(library).find(symbol + '\0') != std::string::npos;
}

/// Whether an export wrote the existing parameter file, so that it may be overwritten. A file with
/// no stamp may be the user's own weights, unless the library beside it predates stamps.
bool are_exported_params(const ModelFiles& files) {
  const auto stamp = stamp_of_file(files.params);
  return stamp && (*stamp != 0 ||
                   (is_model_library(files.library) && !has_symbol(files.library, kStampedSymbol)));
}

uint64_t hash_of_values(const Params& params) {
  std::vector<uint64_t> hashes;
  for (const auto& [name, given] : params) {
    const Ref<Tensor> tensor = compact_on_host(given);
    hashes.push_back(ir::hash_of(
        std::string_view(static_cast<const char*>(tensor->data()), tensor->byte_size())));
  }
  return ir::hash_of(hashes);
}

}  // namespace

bool is_model_library(const std::string& path) { return has_symbol(path, kPlanSymbol); }

void export_model(const CompiledModel& model, const Params& params, const ModelFiles& files,
                  const std::string& cc) {
  AtomicFile library(files.library);
  AtomicFile param_file(files.params);
  if (fs::exists(files.params) && !are_exported_params(files)) {
    fail(ErrorKind::kOS, "export_library: '", files.params, "' is in the way, and no export of ",
         "Tenloom's wrote it: move it, or give the library another name");
  }
  ModelPlan plan = model.plan;
  plan.stamp |= std::max<uint64_t>(hash_of_values(params) & ~kStampOfCode, 1);
  std::vector<std::string> objects = model.objects;
  objects.push_back(codegen::generate({}, {}, model.target, codegen::Format::kObject,
                                      {kStampedSymbol, plan.encode()}));
  link(objects, model.target, {cc}, files.library, library);
  write_param_file({params, plan.stamp}, param_file);
  // The parameters are replaced first, so that a crash in between leaves a pair that is refused: an
  // old library rejects the new stamp, but a new one would accept old weights with no stamp.
  AtomicFile::commit_in_order({&param_file, &library});
}

}  // namespace tenloom::driver

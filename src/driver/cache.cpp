// A cache entry is a file that holds its key, its object and the object's hash. It is created by an
// atomic rename, so readers and writers need no lock.
#include "driver/cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "autoschedule/machine.h"
#include "codegen/source/source.h"
#include "driver/build_id.h"
#include "ir/hash.h"
#include "ir/json.h"
#include "runtime/file.h"
#include "runtime/text.h"

namespace tenloom::driver {
namespace {

namespace fs = std::filesystem;

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

std::string key_of(const Program& program) {
  const auto machine = autoschedule::Machine::of(program.target);
  const ir::Gpu gpu = program.target.gpu.value_or(ir::Gpu{kDLCPU, ""});
  return concat(
      compiler_build(), '\n', int{gpu.type}, gpu.architecture, ' ', gpu.max_threads, ' ',
      gpu.shared_bytes, ' ', gpu.processors, ' ', codegen::device_compiler(gpu), '\n',
      program.target.architecture, ": ", join(program.target.features), '\n', machine.threads, ' ',
      machine.l2_bytes, ' ', int{program.schedule}, '\n',
      join(program.layouts, tuple_text<schedule::AxisOrder>), '\n',
      join(program.aliases, [](auto& pair) { return concat(pair.first, '>', pair.second); }), '\n',
      join(program.functions, [](const ir::PrimFuncRef& func) { return ir::save_json(func); }));
}

std::optional<std::string> read_entry(const fs::path& path, const std::string& key) {
  try {
    ByteReader in = read_file(path);
    if (in.read_text() != key) return std::nullopt;
    std::string object = in.read_text();
    if (in.read<uint64_t>() != ir::hash_of(object)) return std::nullopt;
    std::error_code ignored;
    fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
    return object;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Removes the least recently used files, abandoned temporary ones among them, until the rest fit.
void evict(const fs::path& folder, uint64_t limit) {
  std::vector<std::tuple<fs::file_time_type, uint64_t, fs::path>> files;
  uint64_t total = 0;
  std::error_code gone;
  for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
    const uint64_t size = file.file_size(gone);
    if (gone) continue;
    files.emplace_back(file.last_write_time(gone), size, file.path());
    total += size;
  }
  std::ranges::sort(files);
  for (const auto& [time, size, path] : files) {
    if (total <= limit) break;
    fs::remove(path, gone);
    total -= size;
  }
}

void write_entry(const fs::path& path, const std::string& key, const std::string& object) {
  constexpr uint64_t kDefaultLimit = uint64_t{256} << 20;
  const uint64_t chosen =
      std::strtoull(std::string(setting("TENLOOM_CACHE_BYTES")).c_str(), nullptr, 10);
  const uint64_t limit = chosen > 0 ? chosen : kDefaultLimit;
  ByteWriter out;
  out.write_text(key);
  out.write_text(object);
  out.write(ir::hash_of(object));
  const std::string entry = out.take();
  AtomicFile file(path, S_IRUSR | S_IWUSR);
  file.write(entry);
  file.commit(/*durable=*/false);

  // Scanning the folder is slow. So each scan frees some headroom below the limit, and this process
  // scans again only when it has filled that, or when the folder or the limit changes.
  static std::atomic<uint64_t> last_scanned{0};
  static std::atomic<uint64_t> written{0};
  const uint64_t headroom = limit / 16;
  const uint64_t folder_id = ir::hash_of(concat(limit, ' ', path.parent_path().native()));
  written += entry.size();
  if (last_scanned.exchange(folder_id) == folder_id && written <= headroom) return;
  written = 0;
  evict(path.parent_path(), limit - headroom);
}

void try_to_write(const fs::path& path, const std::string& key, const std::string& contents) {
  try {
    write_entry(path, key, contents);
  } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch): a full or read-only disk.
  }
}

}  // namespace

std::optional<fs::path> cache_folder() {
  fs::path root = setting("TENLOOM_CACHE");
  if (root == "off") return std::nullopt;
  if (root.empty()) {
    const fs::path shared = setting("XDG_CACHE_HOME");
    root = (shared.is_absolute() ? shared : fs::path(setting("HOME")) / ".cache") / "tenloom";
    if (!root.is_absolute()) return std::nullopt;
  }
  const fs::path folder = root / "kernels";
  std::error_code ignored;
  fs::create_directories(root, ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  const bool is_private = lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                          status.st_uid == geteuid() && (status.st_mode & (S_IRWXG | S_IRWXO)) == 0;
  return is_private ? std::optional(folder) : std::nullopt;
}

void remember_tuning(const Program& program, const ir::PrimFuncRef& tuned) {
  const auto folder = cache_folder();
  const std::string key = "tuned " + key_of(program);
  if (folder) try_to_write(*folder / concat(ir::hash_of(key)), key, ir::save_json(tuned));
}

Program with_remembered_tuning(Program program) {
  const auto folder = program.schedule ? cache_folder() : std::nullopt;
  if (!folder) return program;
  for (ir::PrimFuncRef& func : program.functions) {
    const std::string key = "tuned " + key_of({{func}, program.target});
    if (const auto text = read_entry(*folder / concat(ir::hash_of(key)), key))
      func = ir::load_json(*text).as<ir::PrimFunc>();
  }
  return program;
}

std::string cached(const std::string& kind, const Program& program,
                   ir::FunctionRef<std::string()> make) {
  const auto folder = cache_folder();
  if (!folder) return make();
  const std::string key = kind + key_of(program);
  const fs::path path = *folder / concat(ir::hash_of(key));
  if (auto contents = read_entry(path, key)) return std::move(*contents);
  std::string contents = make();
  try_to_write(path, key, contents);
  return contents;
}

std::string cached_object(const Program& program) {
  return cached("", program, [&] { return generate(program, codegen::Format::kObject); });
}

}  // namespace tenloom::driver

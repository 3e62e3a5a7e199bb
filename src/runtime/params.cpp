// Reads and writes named tensors in TVM's parameter format.
//
// The format, little-endian and unpadded: a magic number, a stamp or zero, the count of names, each
// name's length and bytes, the count again, and a record for each tensor. A record has a magic
// number, a checksum or zero, and the tensor's device, rank, dtype, shape, size in bytes and data.
//
// TVM reserves the words of the stamp and the checksums, and ignores them. Only a model's export
// fills them in, so that any other file has exactly TVM's bytes.
#include "tenloom/params.h"

#include <functional>
#include <set>

#include "runtime/checksum.h"
#include "runtime/layout.h"
#include "runtime/param_file.h"

namespace tenloom {
namespace {

constexpr uint64_t kFileMagic = 0xF7E58D4F05049CB7;
constexpr uint64_t kTensorMagic = 0xDD5E40F096B4A13F;
constexpr DType kOldBool{kDLUInt, 1};

bool is_storable(DType dtype) {
  return dtype.lanes == 1 && dtype.bits > 0 && dtype.bits % 8 == 0 &&
         dtype.code != kDLOpaqueHandle && !dtype.is_index();
}

std::string_view data_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_size())};
}

/// The fields of a record between its checksum and its data.
std::string description_of(const Tensor& tensor) {
  ByteWriter fields;
  fields.write<DLDevice>(Device());
  fields.write(tensor.dl_tensor().ndim);
  fields.write(tensor.dtype());
  for (const int64_t extent : tensor.shape()) fields.write(extent);
  fields.write(tensor.byte_size());
  return fields.take();
}

uint64_t checksum_of(const std::string& name, const Tensor& tensor) {
  return fletcher64({name, description_of(tensor), data_of(tensor)});
}

void write_params(const ParamFile& contents, const std::function<void(std::string_view)>& put) {
  const Params& params = contents.params;
  ByteWriter out;
  out.write(kFileMagic);
  out.write(contents.stamp);
  out.write<uint64_t>(params.size());
  std::set<std::string_view> names;
  for (const auto& [name, tensor] : params) {
    if (!names.insert(name).second)
      fail(ErrorKind::kValue, "two parameters are named '", name, "'");
    if (!tensor || !is_storable(tensor->dtype()))
      fail(ErrorKind::kType, "parameter '", name, "' is not a tensor of numbers");
    out.write_text(name);
  }
  out.write<uint64_t>(params.size());
  put(out.take());
  for (const auto& [name, given] : params) {
    const Ref<Tensor> tensor = compact_on_host(given);
    ByteWriter record;
    record.write(kTensorMagic);
    record.write<uint64_t>(contents.stamp != 0 ? checksum_of(name, *tensor) : 0);
    put(record.take() + description_of(*tensor));
    put(data_of(*tensor));
  }
}

Ref<Tensor> read_tensor(ByteReader& in, const std::string& name) {
  const auto refuse = [&](const auto&... parts) { in.refuse("tensor '", name, "' ", parts...); };
  if (in.read<uint64_t>() != kTensorMagic) refuse("has a wrong magic number");
  const auto checksum = in.read<uint64_t>();
  const Device device = in.read<DLDevice>();
  if (device.type != kDLCPU) refuse("is on ", device, ", and not on the CPU");
  const auto rank = in.read<int32_t>();
  if (rank < 0 || rank > kMaxRank) refuse("has rank ", rank);
  auto dtype = in.read<DType>();
  if (dtype == kOldBool) dtype = kBool;
  if (!is_storable(dtype)) refuse("has the unsupported dtype ", dtype);
  std::vector<int64_t> shape(rank);
  for (int64_t& extent : shape) extent = in.read<int64_t>();
  int64_t needed = 0;
  try {
    needed = byte_size(shape, dtype);
  } catch (const Error& error) {
    refuse("is invalid: ", error.what());
  }
  if (const auto size = in.read<int64_t>(); size != needed) {
    refuse("has ", size, " bytes of data, but ", dtype, " of shape ", tuple_text(shape), " takes ",
           needed);
  }
  in.require(needed);
  Ref<Tensor> tensor = Tensor::empty(std::move(shape), dtype);
  in.read_into(tensor->data(), needed);
  if (checksum != 0 && (device != Device() || checksum != checksum_of(name, *tensor)))
    refuse("is damaged: it does not match its checksum");
  return tensor;
}

}  // namespace

ParamFile read_param_file(ByteReader in) {
  constexpr size_t kSmallestEntry = 48;
  if (in.read<uint64_t>() != kFileMagic)
    in.refuse("it does not start with the magic number of a parameter file");
  const auto stamp = in.read<uint64_t>();
  Params params;
  std::set<std::string> names;
  for (size_t n = in.read_count(kSmallestEntry); n > 0; --n) {
    params.emplace_back(in.read_text(), nullptr);
    if (!names.insert(params.back().first).second)
      in.refuse("two tensors are named '", params.back().first, "'");
  }
  if (const auto count = in.read<uint64_t>(); count != params.size()) {
    in.refuse("it has ", params.size(), " names and ", count, " tensors");
  }
  for (auto& [name, tensor] : params) tensor = read_tensor(in, name);
  if (in.remaining() > 0) in.refuse(in.remaining(), " bytes follow the last tensor");
  return {std::move(params), stamp};
}

void write_param_file(const ParamFile& contents, AtomicFile& file) {
  write_params(contents, [&](std::string_view more) { file.write(more); });
}

std::optional<uint64_t> stamp_of_file(const std::string& path) {
  ByteReader in = read_file(path);
  if (in.remaining() < 2 * sizeof(uint64_t) || in.read<uint64_t>() != kFileMagic)
    return std::nullopt;
  return in.read<uint64_t>();
}

std::string save_params(const Params& params) {
  std::string bytes;
  write_params({params}, [&](std::string_view more) { bytes += more; });
  return bytes;
}

Params load_params(std::string_view bytes) {
  return read_param_file({bytes, "the parameters"}).params;
}

void save_params_to_file(const Params& params, const std::string& path) {
  AtomicFile file(path);
  write_param_file({params}, file);
  file.commit();
}

Params load_params_from_file(const std::string& path) {
  return read_param_file(read_file(path)).params;
}

}  // namespace tenloom

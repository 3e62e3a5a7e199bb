#include "runtime/signature.h"

#include <utility>

namespace tenloom {

void Signature::write(ByteWriter& out) const {
  out.write_text(name);
  out.write<uint64_t>(parameters.size());
  for (const Parameter& parameter : parameters) {
    out.write_text(parameter.name);
    out.write(parameter.dtype);
    out.write<uint8_t>(parameter.is_tensor);
    out.write<uint8_t>(parameter.is_read);
    out.write<uint8_t>(parameter.is_written);
    out.write<uint64_t>(parameter.shape.size());
    for (const Dimension& dimension : parameter.shape) {
      out.write(dimension.slot);
      out.write(dimension.scale);
      out.write(dimension.offset);
      out.write_text(dimension.text);
    }
  }
  out.write<uint64_t>(sizes.size());
  for (const std::string& size : sizes) out.write_text(size);
  out.write(derived_count);
  out.write<uint64_t>(preconditions.size());
  for (const Precondition& precondition : preconditions) {
    out.write(precondition.slot);
    out.write(precondition.kind);
    out.write_text(precondition.message);
  }
  out.write(result);
}

Signature Signature::read(ByteReader& in, uint32_t abi_version) {
  constexpr size_t kSmallestItem = 8;
  Signature signature;
  signature.name = in.read_text();
  signature.parameters.resize(in.read_count(kSmallestItem));
  for (Parameter& parameter : signature.parameters) {
    parameter.name = in.read_text();
    parameter.dtype = in.read<DType>();
    parameter.is_tensor = in.read<uint8_t>() != 0;
    parameter.is_read = in.read<uint8_t>() != 0;
    parameter.is_written = in.read<uint8_t>() != 0;
    parameter.shape.resize(in.read_count(kSmallestItem));
    for (Dimension& dimension : parameter.shape) {
      dimension = {in.read<int32_t>(), in.read<int64_t>(), in.read<int64_t>(), in.read_text()};
    }
  }
  signature.sizes.resize(in.read_count(kSmallestItem));
  for (std::string& size : signature.sizes) size = in.read_text();
  signature.derived_count = in.read<int32_t>();
  signature.preconditions.resize(in.read_count(kSmallestItem));
  for (Precondition& precondition : signature.preconditions) {
    precondition = {in.read<int32_t>(), in.read<ErrorKind>(), in.read_text()};
  }
  if (abi_version >= 2) signature.result = in.read<DType>();

  const auto require = [&](bool consistent) {
    if (!consistent) in.refuse("the signature of '", signature.name, "' is inconsistent");
  };
  const auto is_slot = [&](int32_t slot) {
    return slot >= 0 && std::cmp_less(slot, signature.slot_count());
  };
  // Each derived slot serves an extent or a precondition, which bounds their count.
  size_t slot_uses = signature.preconditions.size();
  for (const Parameter& parameter : signature.parameters) {
    slot_uses += parameter.shape.size();
    require(parameter.dtype.bytes() > 0);
    for (const Dimension& dimension : parameter.shape) {
      require(dimension.scale > 0);
      require(dimension.slot == Dimension::kConstant || is_slot(dimension.slot));
    }
  }
  require(signature.derived_count >= 0 && std::cmp_less_equal(signature.derived_count, slot_uses));
  for (const Precondition& precondition : signature.preconditions) {
    require(is_slot(precondition.slot) && precondition.kind <= ErrorKind::kAssertion);
  }
  return signature;
}

}  // namespace tenloom

#include "codegen/source/ptx.h"

#include "ir/build.h"
#include "ir/dots.h"
#include "runtime/text.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

/// Collects the operands of one `asm` statement. Outputs must be added before inputs, since
/// operands are numbered in that order.
class Assembly {
 public:
  std::string input(std::string_view constraint, const std::string& value) {
    return add(inputs_, constraint, value);
  }

  /// Adds the `count` registers at a pointer, and returns them as a list in braces.
  std::string registers(std::string_view constraint, const std::string& pointer, int64_t count) {
    const bool is_output = constraint.starts_with('=') || constraint.starts_with('+');
    std::vector<std::string> placeholders;
    placeholders.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      placeholders.push_back(
          add(is_output ? outputs_ : inputs_, constraint, concat(pointer, '[', i, ']')));
    }
    return concat('{', join(placeholders), '}');
  }

  std::string shared(const std::string& pointer) {
    return concat('[', input("r", concat("tl_shared(", pointer, ')')), ']');
  }

  template <class... Parts>
  std::string statement(const Parts&... text) const {
    return concat("asm volatile(\"", text..., ";\" : ", join(outputs_), " : ", join(inputs_),
                  " : \"memory\")");
  }

 private:
  std::string add(std::vector<std::string>& operands, std::string_view constraint,
                  const std::string& value) {
    operands.push_back(concat('"', constraint, "\"(", value, ')'));
    return concat('%', outputs_.size() + inputs_.size() - 1);
  }

  std::vector<std::string> outputs_, inputs_;
};

/// The `wgmma` descriptor of a matrix in shared memory whose lines of 128 bytes are swizzled in
/// groups of eight.
std::string descriptor(const std::string& pointer, int64_t panel_bytes) {
  constexpr uint64_t kSwizzles128Bytes = uint64_t{1} << 62;
  constexpr uint64_t kGroupBytes = 1024;
  const uint64_t fields =
      kSwizzles128Bytes | (kGroupBytes >> 4) << 32 | static_cast<uint64_t>(panel_bytes >> 4) << 16;
  return concat(fields, "ull | (tl_shared(", pointer, ") & 0x3ffff) >> 4");
}

}  // namespace

std::string inline_ptx(DeviceOp op, const Call& call, const std::vector<std::string>& args) {
  using enum DeviceOp;
  const auto text = [&](size_t i) { return args.at(i); };
  const auto number = [&](size_t i) {
    const auto value = as_int(call.args.at(i + 1));
    if (!value)
      fail(ErrorKind::kValue, "argument ", i, " of ", call.args[0].as<StringImm>()->value,
           " must be a constant");
    return *value;
  };
  // `ir::DeviceOp` lists the arguments of each operation.
  Assembly code;
  switch (op) {
    case kCopyAsync: {
      const std::string to = code.shared(text(0));
      const std::string from = code.input("l", text(1));
      const std::string read = code.input("r", concat(text(3), " ? ", number(2), " : 0"));
      // Only a copy of 16 bytes can bypass the first-level cache, which is what `cg` asks for.
      return code.statement("cp.async.", number(2) == 16 ? "cg" : "ca", ".shared.global ", to,
                            ", [", from, "], ", number(2), ", ", read);
    }
    case kCommitCopies: return code.statement("cp.async.commit_group");
    case kAwaitCopies: return code.statement("cp.async.wait_group ", number(0));
    case kLoadMatrices: {
      const std::string words = code.registers("=r", text(0), 4);
      const std::string line = code.shared(text(1));
      return code.statement("ldmatrix.sync.aligned.m8n8.x4", number(2) != 0 ? ".trans" : "",
                            ".shared.b16 ", words, ", ", line);
    }
    case kMultiplyMatrices: {
      const MatrixInstruction& row = matrix_instruction(number(0));
      const std::string sums = code.registers(row.sum.is_float() ? "+f" : "+r", text(1), 4);
      const std::string a = code.registers("r", text(2), 4);
      const std::string b = code.registers("r", text(3), 2);
      return code.statement("mma.sync.aligned.m16n8k", row.depth(), ".row.col.", row.types, ' ',
                            sums, ", ", a, ", ", b, ", ", sums);
    }
    case kPublishShared: return code.statement("fence.proxy.async.shared::cta");
    case kBeginProducts: return code.statement("wgmma.fence.sync.aligned");
    case kStartProduct: {
      const MatrixInstruction& row = matrix_instruction(number(0));
      const std::string sums = code.registers("+f", text(1), number(2) / 2);
      const std::string a = code.input("l", descriptor(text(3), number(4)));
      const std::string b = code.input("l", descriptor(text(5), number(6)));
      return code.statement("wgmma.mma_async.sync.aligned.m64n", number(2), 'k', row.depth(), '.',
                            row.types, ' ', sums, ", ", a, ", ", b, ", 1, 1, 1, ",
                            int{number(4) != 0}, ", ", int{number(6) != 0});
    }
    case kCommitProducts: return code.statement("wgmma.commit_group.sync.aligned");
    case kAwaitProducts: return code.statement("wgmma.wait_group.sync.aligned ", number(0));
    default:
      fail(ErrorKind::kValue, "there is no assembly for ", call.args[0].as<StringImm>()->value);
  }
}

}  // namespace tenloom::codegen

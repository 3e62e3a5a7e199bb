// The rows of the instruction table, and the checks and portable expansions of `pack` and `dot`.
#include "ir/dots.h"

#include <algorithm>
#include <array>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

// clang-format off
constexpr auto kInstructions = std::to_array<DotInstruction>({
  // name       feature       a          b          sum       lanes accumulates
  {"vpdpbusd",  "avx512vnni", kUInt8,    kInt8,     kInt32,   16, true,  "llvm.x86.avx512.vpdpbusd.512"},
  {"vpdpbusd",  "avxvnni",    kUInt8,    kInt8,     kInt32,   8,  true,  "llvm.x86.avx512.vpdpbusd.256"},
  {"vpdpwssd",  "avx512vnni", kInt16,    kInt16,    kInt32,   16, true,  "llvm.x86.avx512.vpdpwssd.512"},
  {"vpdpwssd",  "avxvnni",    kInt16,    kInt16,    kInt32,   8,  true,  "llvm.x86.avx512.vpdpwssd.256"},
  {"vpmaddubsw", "avx512bw",  kUInt8,    kInt8,     kInt32,   16, false, "llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"},
  {"vpmaddubsw", "avx2",      kUInt8,    kInt8,     kInt32,   8,  false, "llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"},
  {"vpmaddwd",  "avx512bw",   kInt16,    kInt16,    kInt32,   16, false, "llvm.x86.avx512.pmaddw.d.512"},
  {"vpmaddwd",  "avx2",       kInt16,    kInt16,    kInt32,   8,  false, "llvm.x86.avx2.pmadd.wd"},
  {"pmaddwd",   "sse2",       kInt16,    kInt16,    kInt32,   4,  false, "llvm.x86.sse2.pmadd.wd"},
  {"vdpbf16ps", "avx512bf16", kBFloat16, kBFloat16, kFloat32, 16, true,  "llvm.x86.avx512bf16.dpbf16ps.512"},
  {"sdot",      "dotprod",    kInt8,     kInt8,     kInt32,   4,  true,  "llvm.aarch64.neon.sdot"},
  {"udot",      "dotprod",    kUInt8,    kUInt8,    kInt32,   4,  true,  "llvm.aarch64.neon.udot"},
  {"usdot",     "i8mm",       kUInt8,    kInt8,     kInt32,   4,  true,  "llvm.aarch64.neon.usdot"},
  {"bfdot",     "bf16",       kBFloat16, kBFloat16, kFloat32, 4,  true,  "llvm.aarch64.neon.bfdot"},
});

// The rates are an H100's. Its mma.sync reaches five eighths of what wgmma does.
constexpr auto kMatrixInstructions = std::to_array<MatrixInstruction>({
  // name      threads a          b          sum       rate
  {"mma.sync", 32,     kFloat16,  kFloat16,  kFloat32, 1280, "f32.f16.f16.f32"},
  {"mma.sync", 32,     kBFloat16, kBFloat16, kFloat32, 1280, "f32.bf16.bf16.f32"},
  {"mma.sync", 32,     kInt8,     kInt8,     kInt32,   2560, "s32.s8.s8.s32"},
  {"mma.sync", 32,     kUInt8,    kInt8,     kInt32,   2560, "s32.u8.s8.s32"},
  {"mma.sync", 32,     kInt8,     kUInt8,    kInt32,   2560, "s32.s8.u8.s32"},
  {"mma.sync", 32,     kUInt8,    kUInt8,    kInt32,   2560, "s32.u8.u8.s32"},
  {"wgmma",    128,    kFloat16,  kFloat16,  kFloat32, 2048, "f32.f16.f16"},
  {"wgmma",    128,    kBFloat16, kBFloat16, kFloat32, 2048, "f32.bf16.bf16"},
});
// clang-format on

int widest_lanes(std::span<const Expr> values) {
  int lanes = 1;
  for (const Expr& value : values) lanes = std::max<int>(lanes, value->dtype.lanes);
  return lanes;
}

/// Element `position` of a word, in the dtype of the sum.
Expr element_of(const Expr& word, DType element, int position) {
  const int below = element.bits * position;
  const Expr at_top = word << (kWordBits - element.bits - below);
  if (element == kBFloat16)
    return reinterpret(kFloat32.with_lanes(word->dtype.lanes), at_top & -0x10000);
  if (element.is_signed()) return at_top >> (kWordBits - element.bits);
  return (word >> below) & ((1 << element.bits) - 1);
}

/// Splits `x + c` into (x, c), and `x - c` into (x, -c). The base of a constant is null.
std::pair<Expr, int64_t> base_and_offset(const Expr& index) {
  if (const auto value = as_int(index)) return {nullptr, *value};
  const auto* op = index.as<Binary>();
  const auto offset = op && op->op <= BinaryOp::kSub ? as_int(op->b) : std::nullopt;
  if (!offset) return {index, 0};
  return {op->a, op->op == BinaryOp::kAdd ? *offset : -*offset};
}

/// Whether `next` is `distance` more than `first`, as far as their constant terms show.
bool is_offset_by(const Expr& first, const Expr& next, int64_t distance) {
  const auto [base, from] = base_and_offset(first);
  const auto [other_base, to] = base_and_offset(next);
  return to - from == distance && same(base, other_base);
}

}  // namespace

std::vector<const DotInstruction*> dot_instructions(const Target& target) {
  std::vector<const DotInstruction*> found;
  for (const DotInstruction& row : kInstructions) {
    if (!target.gpu && target.has(row.feature)) found.push_back(&row);
  }
  return found;
}

const DotInstruction* instruction_for(const Call& dot, const Target& target) {
  const Expr& like_a = dot.args[3];
  const Expr& like_b = dot.args[4];
  for (const DotInstruction* row : dot_instructions(target)) {
    if (row->a == like_a->dtype && row->b == like_b->dtype &&
        row->is_exact_for(largest_element(like_a), largest_element(like_b)))
      return row;
  }
  return nullptr;
}

int64_t MatrixInstruction::number() const { return this - kMatrixInstructions.data(); }

std::vector<const MatrixInstruction*> matrix_instructions(const Gpu& gpu) {
  std::vector<const MatrixInstruction*> found;
  for (const MatrixInstruction& row : kMatrixInstructions) {
    if (row.reads_shared() ? gpu.architecture == "sm_90a" : gpu.capability() >= 80)
      found.push_back(&row);
  }
  return found;
}

const MatrixInstruction& matrix_instruction(int64_t number) {
  if (number < 0 || number >= std::ssize(kMatrixInstructions))
    fail(ErrorKind::kValue, "there is no matrix instruction ", number);
  return kMatrixInstructions[number];
}

Expr checked_pack(Exprs elements) {
  const auto fits = [&](const Expr& e) {
    return e->dtype.element() == elements[0]->dtype.element() &&
           (e->dtype.is_integer() || e->dtype.is_half()) &&
           e->dtype.bits * std::ssize(elements) == kWordBits;
  };
  if (elements.size() < 2 || !std::ranges::all_of(elements, fits))
    fail(ErrorKind::kType, "pack: expected four values of one 8-bit dtype, or two of a 16-bit one");
  const int lanes = widest_lanes(elements);
  for (Expr& element : elements) element = broadcast(element, lanes);
  return make<Call>(kInt32.with_lanes(lanes), Intrinsic::kPack, std::move(elements));
}

Expr checked_dot(Exprs arguments) {
  // The arguments are (sum, a, b, like_a, like_b).
  const DType a = arguments[3]->dtype;
  const DType b = arguments[4]->dtype;
  const auto is_short = [](DType t) { return t.is_integer() && t.bits <= 16 && !t.is_vector(); };
  if (!(is_short(a) && is_short(b) && a.bits == b.bits) && (a != kBFloat16 || b != kBFloat16)) {
    fail(ErrorKind::kType, "dot: expected elements that are both bytes, 16-bit integers or ",
         "bfloat16, got ", a, " and ", b);
  }
  const DType sum = a == kBFloat16 ? kFloat32 : kInt32;
  const int lanes = widest_lanes(arguments);
  for (size_t i = 0; i < 3; ++i) {
    const DType expected = i == 0 ? sum : kInt32;
    if (arguments[i]->dtype.element() != expected)
      fail(ErrorKind::kType, "dot: expected ", expected, ", got ", arguments[i]->dtype);
    arguments[i] = broadcast(arguments[i], lanes);
  }
  return make<Call>(sum.with_lanes(lanes), Intrinsic::kDot, std::move(arguments));
}

Expr dot(const Expr& sum, const Expr& a, const Expr& b, const Expr& like_a, const Expr& like_b) {
  return checked_dot({sum, a, b, like_a, like_b});
}

int64_t largest_element(const Expr& like) {
  const int64_t stated = std::abs(as_int(like).value_or(0));
  if (stated != 0) return stated;
  const int bits = like->dtype.bits;
  return like->dtype.is_signed() ? int64_t{1} << (bits - 1) : (int64_t{1} << bits) - 1;
}

Expr expanded_pack(const Call& pack) {
  Expr word;
  for (int i = 0; i < std::ssize(pack.args); ++i) {
    const DType from = pack.args[i]->dtype;
    const Expr bits = reinterpret({kDLUInt, from.bits, from.lanes}, pack.args[i]);
    const Expr placed = cast(pack.dtype, bits) << int64_t{i} * from.bits;
    word = word ? word | placed : placed;
  }
  return word;
}

Expr expanded_dot(const Call& dot) {
  const DType like_a = dot.args[3]->dtype;
  const DType like_b = dot.args[4]->dtype;
  return with_value(dot.args[1], [&](const Expr& a) {
    return with_value(dot.args[2], [&](const Expr& b) {
      Expr sum = dot.args[0];
      for (int i = 0; i < kWordBits / like_a.bits; ++i)
        sum = sum + element_of(a, like_a, i) * element_of(b, like_b, i);
      return sum;
    });
  });
}

const Load* as_word_load(const Expr& e) {
  const Call* pack = as_call(e, Intrinsic::kPack);
  const auto* first = pack ? pack->args[0].as<Load>() : nullptr;
  if (!first || first->indices.empty() || first->dtype.is_vector()) return nullptr;
  for (int i = 1; i < std::ssize(pack->args); ++i) {
    const auto* next = pack->args[i].as<Load>();
    if (!next || next->buffer != first->buffer) return nullptr;
    // Trailing axes of extent 1, as in a 1x1 convolution's weights, do not affect adjacency.
    size_t along = first->indices.size() - 1;
    while (along > 0 && is_int(first->buffer->shape[along], 1)) --along;
    for (size_t d = 0; d < first->indices.size(); ++d) {
      if (!is_offset_by(first->indices[d], next->indices[d], d == along ? i : 0)) return nullptr;
    }
  }
  return first;
}

}  // namespace tenloom::ir

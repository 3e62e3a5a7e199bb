// The names, precedences and arities of operators and intrinsics, in the order of their enums.
#include "ir/ops.h"

#include <array>

#include "runtime/text.h"

namespace tenloom::ir {
namespace {

constexpr auto kBinaryOps = std::to_array<BinaryInfo>({
    {"Add", "+", 9},
    {"Sub", "-", 9},
    {"Mul", "*", 10},
    {"Div", "/", 10},
    {"Mod", "truncmod", 0},
    {"FloorDiv", "//", 10},
    {"FloorMod", "%", 10},
    {"Min", "min", 0},
    {"Max", "max", 0},
    {"And", "&", 7},
    {"Or", "|", 5},
    {"Xor", "^", 6},
    {"ShiftLeft", "<<", 8},
    {"ShiftRight", ">>", 8},
    {"EQ", "==", 4},
    {"NE", "!=", 4},
    {"LT", "<", 4},
    {"LE", "<=", 4},
});
static_assert(kBinaryOps.size() == static_cast<size_t>(BinaryOp::kLe) + 1);

constexpr auto kIntrinsics = std::to_array<IntrinsicInfo>({
    {"if_then_else", 3}, {"Select", 3},       {"Not", 1},
    {"reinterpret", 1},  {"check_index", 4},  {"any_lane", 1},
    {"call_packed", -1}, {"call_extern", -1}, {"call_function", -1},
    {"tensor_view", -1}, {"stride", 2},       {"prefetch", 1},
    {"thread_count", 0}, {"muladd", 3},       {"pack", -1},
    {"dot", 5},          {"popcount", 1},     {"abs", 1},
    {"floor", 1},        {"ceil", 1},         {"trunc", 1},
    {"round", 1},        {"sqrt", 1},         {"copysign", 2},
    {"rsqrt", 1},        {"sigmoid", 1},      {"exp", 1},
    {"exp2", 1},         {"exp10", 1},        {"expm1", 1},
    {"log", 1},          {"log2", 1},         {"log10", 1},
    {"log1p", 1},        {"sin", 1},          {"cos", 1},
    {"tan", 1},          {"asin", 1},         {"acos", 1},
    {"atan", 1},         {"sinh", 1},         {"cosh", 1},
    {"tanh", 1},         {"asinh", 1},        {"acosh", 1},
    {"atanh", 1},        {"erf", 1},          {"pow", 2},
    {"fmod", 2},         {"atan2", 2},        {"hypot", 2},
    {"nextafter", 2},
});
static_assert(kIntrinsics.size() == static_cast<size_t>(Intrinsic::kNextAfter) + 1);

constexpr auto kAxisKinds = std::to_array<Named>({{"spatial"}, {"reduce"}, {"scan"}, {"opaque"}});
constexpr auto kLoopKinds = std::to_array<Named>(
    {{"serial"}, {"parallel"}, {"vectorized"}, {"unroll"}, {"thread_binding"}});

}  // namespace

bool has_vector_form(Intrinsic op, DType dtype) {
  using enum Intrinsic;
  const auto is_among = [op](auto... ops) { return ((op == ops) || ...); };
  return is_among(kExp, kExp2, kExpm1, kLog, kLog2, kLog10, kLog1p, kSigmoid, kErf) ||
         is_among(kSin, kCos, kTan, kAsin, kAcos, kAtan, kAtan2) ||
         is_among(kSinh, kCosh, kTanh, kAsinh, kAcosh, kAtanh) ||
         (dtype.bits < 64 && is_among(kHypot, kPow));
}

std::span<const BinaryInfo> table_of(BinaryOp /*unused*/) { return kBinaryOps; }
std::span<const IntrinsicInfo> table_of(Intrinsic /*unused*/) { return kIntrinsics; }
std::span<const Named> table_of(AxisKind /*unused*/) { return kAxisKinds; }
std::span<const Named> table_of(LoopKind /*unused*/) { return kLoopKinds; }

void throw_unknown_name(std::string_view name) {
  fail(ErrorKind::kValue, "'", name, "' is not the name of an operator, loop kind or axis kind");
}

}  // namespace tenloom::ir

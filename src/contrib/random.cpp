// Fills tensors with random numbers. The generator is counter-based: each number is a hash of its
// position in the stream, so the result does not depend on the threads.
#include <atomic>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "contrib/library.h"
#include "runtime/on_host.h"
#include "runtime/text.h"
#include "runtime/thread_pool.h"

namespace tenloom::contrib {
namespace {

/// The finishing step of SplitMix64.
uint64_t mixed(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

/// The global state. Each call of a generator advances it, and takes it as the key of its own
/// stream.
std::atomic<uint64_t>& next_key() {
  static std::atomic<uint64_t> key = [] {
    std::random_device entropy;
    return uint64_t{entropy()} << 32 | entropy();
  }();
  return key;
}

/// The random bits of one element.
struct Draw {
  uint64_t counter;

  uint64_t bits(uint64_t which = 0) const { return mixed(counter + which * kStep); }
  /// A uniform number in [0, 1).
  double fraction(uint64_t which = 0) const {
    return static_cast<double>(bits(which) >> 11) * 0x1p-53;
  }
};

template <class Element, class Formula>
void fill(const Tensor& out, const Formula& formula) {
  constexpr int64_t kCyclesEach = 20;
  struct Job {
    const Formula& formula;
    char* data;
    uint64_t key;
  } job{formula, static_cast<char*>(out.data()), mixed(next_key().fetch_add(kStep))};
  const ParallelTask task = [](void* closure, int64_t begin, int64_t end) {
    const Job& own = *static_cast<const Job*>(closure);
    for (auto i = static_cast<uint64_t>(begin); std::cmp_less(i, end); ++i) {
      const auto value = static_cast<Element>(own.formula(Draw{own.key + 2 * i * kStep}));
      std::memcpy(own.data + i * sizeof value, &value, sizeof value);
    }
    return 0;
  };
  parallel_for(task, &job, out.byte_size() / int64_t{sizeof(Element)}, kCyclesEach);
}

/// `formula` takes a draw, and a zero of the element's type.
template <class Formula>
void fill_floats(const Tensor& out, const Formula& formula) {
  if (out.dtype() == kFloat32) return fill<float>(out, [&](Draw d) { return formula(d, 0.0F); });
  if (out.dtype() == kFloat64) return fill<double>(out, [&](Draw d) { return formula(d, 0.0); });
  fail(ErrorKind::kType, "expected float32 or float64, got ", out.dtype());
}

/// Fills each element with the low bits of what `formula` gives.
template <class Formula>
void fill_bits(const Tensor& out, const Formula& formula) {
  switch (out.dtype().bytes()) {
    case 1: return fill<uint8_t>(out, formula);
    case 2: return fill<uint16_t>(out, formula);
    case 4: return fill<uint32_t>(out, formula);
    default: return fill<uint64_t>(out, formula);
  }
}

void fill_uniformly(const Tensor& out, double low, double high) {
  if (!(low < high) || !std::isfinite(high - low))
    fail(ErrorKind::kValue, "expected finite bounds, with low below high");
  fill_floats(out, [=]<class Real>(Draw d, Real /*zero*/) {
    const auto value = static_cast<Real>(low + (high - low) * d.fraction());
    // Rounding must not reach the bound.
    return value < static_cast<Real>(high)
               ? value
               : std::nextafter(static_cast<Real>(high), static_cast<Real>(low));
  });
}

void uniform(Args args) {
  fill_uniformly(*compact_tensor(args, 2, Use::kWrite), args[0].as_float(), args[1].as_float());
}

void normal(Args args) {
  const double mean = args[0].as_float();
  const double deviation = args[1].as_float();
  if (!(deviation >= 0)) fail(ErrorKind::kValue, "the scale must not be negative");
  fill_floats(*compact_tensor(args, 2, Use::kWrite), [=](Draw d, auto /*zero*/) {
    const double radius = std::sqrt(-2 * std::log(1 - d.fraction(0)));
    return mean + deviation * radius * std::cos(2 * std::numbers::pi * d.fraction(1));
  });
}

void fill_integers(const Tensor& out, int64_t low, int64_t high) {
  __extension__ using Wide = __int128;
  __extension__ using UnsignedWide = unsigned __int128;
  const DType dtype = out.dtype();
  if (!dtype.is_integer() || dtype.is_vector())
    fail(ErrorKind::kType, "expected integers, got ", dtype);
  const Wide least = dtype.is_signed() ? -(Wide{1} << (dtype.bits - 1)) : 0;
  if (low >= high || low < least || high > least + (Wide{1} << dtype.bits)) {
    fail(ErrorKind::kValue, "expected a range of ", dtype, " that is not empty, got ", low,
         " up to ", high);
  }
  const auto count = static_cast<UnsignedWide>(Wide{high} - low);
  fill_bits(out, [=](Draw d) {
    // With 128 random bits, no value is measurably more likely than another.
    const UnsignedWide scaled = count * d.bits(0) + (count * d.bits(1) >> 64);
    return static_cast<uint64_t>(low) + static_cast<uint64_t>(scaled >> 64);
  });
}

void randint(Args args) {
  fill_integers(*compact_tensor(args, 2, Use::kWrite), args[0].as_int(), args[1].as_int());
}

/// Values that are fit for timing a kernel: none is zero, and all are small.
void random_fill(Args args) {
  const Ref<Tensor> out = compact_tensor(args, 0, Use::kWrite);
  const DType dtype = out->dtype();
  if (dtype == kBool) return fill_bits(*out, [](Draw d) { return d.bits() & 1; });
  if (dtype == kFloat16) return fill_bits(*out, [](Draw d) { return 0x3c00 + d.bits() % 0xc00; });
  if (dtype == kBFloat16) return fill_bits(*out, [](Draw d) { return 0x3f80 + d.bits() % 0x180; });
  if (dtype.is_float()) return fill_uniformly(*out, 1, 10);
  fill_integers(*out, 1, 10);
}

void seed(Args args) {
  const bool exceeds_int64 = (args[0].raw().flags & kTenloomUnsigned) != 0;
  next_key() =
      mixed(static_cast<uint64_t>(exceeds_int64 ? args[0].raw().as.integer : args[0].as_int()));
}

// NOLINTNEXTLINE(bugprone-throwing-static-initialization)
const Library kRandom{
    {"tvm.contrib.random.uniform", 3, on_host(without_result(uniform))},
    {"tvm.contrib.random.normal", 3, on_host(without_result(normal))},
    {"tvm.contrib.random.randint", 3, on_host(without_result(randint))},
    {"tvm.contrib.random.random_fill", 1, on_host(without_result(random_fill))},
    {"tvm.contrib.random.seed", 1, without_result(seed)},
};

}  // namespace
}  // namespace tenloom::contrib

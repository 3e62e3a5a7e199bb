// The instructions that Tenloom writes as assembly, lane by lane, as the PTX manual lays them out.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>

#include "machine.h"

namespace {

using Text = std::string_view;

bool has(Text text, Text part) { return text.find(part) != Text::npos; }
int number_after(Text text, Text marker) {
  return std::stoi(std::string(text.substr(text.find(marker) + marker.size(), 8)));
}

float from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const float special = fraction == 0 ? INFINITY : NAN;
  const float size =
      exponent == 31 ? special
                     : std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 1024),
                                  std::max(exponent, 1) - 25);
  return bits >> 15 ? -size : size;
}

uint16_t to_float16(float x) {
  const int sign = std::signbit(x) ? 0x8000 : 0;
  if (std::isnan(x)) return 0x7fff;
  if (std::abs(x) >= 65520) return sign | 0x7c00;
  const int exponent = std::max(std::ilogb(x), -14);
  return sign | (((exponent + 14) << 10) +
                 static_cast<int>(std::nearbyint(std::ldexp(std::abs(x), 10 - exponent))));
}

uint16_t to_bfloat16(float x) {
  const auto bits = std::bit_cast<uint32_t>(x);
  return std::isnan(x) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Element `n` of the bytes, as a type such as "s8".
double element(const void* bytes, unsigned n, Text type) {
  if (type == "s8") return static_cast<const int8_t*>(bytes)[n];
  if (type == "u8") return static_cast<const uint8_t*>(bytes)[n];
  uint16_t bits = 0;
  std::memcpy(&bits, static_cast<const char*>(bytes) + size_t{2} * n, 2);
  return type == "f16" ? from_float16(bits) : std::bit_cast<float>(uint32_t{bits} << 16);
}

/// The part of the opcode that is `back` from its end.
Text suffix(Text text, int back) {
  Text opcode = text.substr(0, text.find(' '));
  for (; back > 0; --back) opcode = opcode.substr(0, opcode.rfind('.'));
  return opcode.substr(opcode.rfind('.') + 1);
}

void commit(Pending& work) { work.groups.push_back(std::exchange(work.open, {})); }

void await(Pending& work, size_t left) {
  for (; work.groups.size() > left; work.groups.pop_front()) {
    for (const auto& finish : work.groups.front()) finish();
  }
}

/// The old bytes go at once and the new ones come at the last moment, as they may.
void copy_async(Text text, Operands operands) {
  const size_t bytes = number_after(text, "[%1], ");
  const char* from = operands[1].as<const char*>();
  const unsigned count = operands[2].as<unsigned>();
  require(bytes == 16 || (has(text, ".ca.") && (bytes == 4 || bytes == 8)),
          "cp.async has no such size");
  require(
      count == 0 || (is_allocated(from, count) && reinterpret_cast<uintptr_t>(from) % bytes == 0),
      "cp.async reads a misaligned or foreign address");
  unsigned char* to = shared_memory(operands[0].as<unsigned>(), bytes);
  std::memset(to, 0xff, bytes);
  own_lane().copies.open.emplace_back([=] {
    std::memset(to, 0, bytes);
    std::copy_n(from, count, to);
  });
}

void load_matrices(Text text, Operands operands, unsigned lane) {
  for (unsigned matrix = 0; matrix < 4; ++matrix) {
    for (unsigned half = 0; half < 2; ++half) {
      unsigned line = lane / 4;
      unsigned column = lane % 4 * 2 + half;
      if (has(text, ".trans")) std::swap(line, column);
      const unsigned char* from =
          shared_memory(lane_of_warp(matrix * 8 + line).operands[4].as<unsigned>(), 16);
      std::memcpy(static_cast<char*>(operands[matrix].place) + size_t{2} * half,
                  from + size_t{2} * column, 2);
    }
  }
}

void multiply_matrices(Text text, Operands operands, unsigned lane) {
  const unsigned depth = number_after(text, "m16n8k");
  const unsigned in_word = depth / 8;
  const Text a_type = suffix(text, 2);
  const Text b_type = suffix(text, 1);
  for (unsigned own = 0; own < 4; ++own) {
    const unsigned row = lane / 4 + own / 2 * 8;
    const unsigned column = lane % 4 * 2 + own % 2;
    double sum = 0;
    for (unsigned k = 0; k < depth; ++k) {
      const unsigned holder = k / in_word % 4;
      const unsigned upper = k / (depth / 2);
      sum +=
          element(lane_of_warp(row % 8 * 4 + holder).operands[4 + row / 8 + 2 * upper].place,
                  k % in_word, a_type) *
          element(lane_of_warp(column * 4 + holder).operands[8 + upper].place, k % in_word, b_type);
    }
    if (suffix(text, 0) == "s32") {
      operands[own].as<uint32_t>() += static_cast<int32_t>(sum);
    } else {
      operands[own].as<float>() += static_cast<float>(sum);
    }
  }
}

/// Of a matrix that wgmma reads from shared memory, with the swizzle of 128 bytes.
double described(uint64_t descriptor, bool is_transposed, unsigned position, unsigned k,
                 Text type) {
  const auto field = [&](int shift) {
    return static_cast<unsigned>(descriptor >> shift & 0x3fff) << 4;
  };
  require(descriptor >> 62 == 1, "a descriptor has another swizzle");
  const unsigned address =
      field(0) + (is_transposed ? position / 64 * field(16) + k / 8 * field(32) + k % 8 * 128 +
                                      position % 64 * 2
                                : position / 8 * field(32) + position % 8 * 128 + k * 2);
  return element(shared_memory(address ^ (address >> 7 & 7) << 4, 2), 0, type);
}

void start_product(Text text, Operands operands) {
  const unsigned count = number_after(text, "m64n") / 2;
  const unsigned thread = own_lane().number % (4 * kWarp);
  const auto products = [=, a = operands[count].as<uint64_t>(),
                         b = operands[count + 1].as<uint64_t>()] {
    const Text type = suffix(text, 0);
    std::vector<float> sums(count);
    for (unsigned own = 0; own < count; ++own) {
      const unsigned row = thread / kWarp * 16 + thread % kWarp / 4 + own % 4 / 2 * 8;
      const unsigned column = own / 4 * 8 + thread % 4 * 2 + own % 2;
      for (unsigned k = 0; k < 16; ++k)
        sums[own] +=
            static_cast<float>(described(a, text[text.size() - 5] == '1', row, k, type) *
                               described(b, text[text.size() - 2] == '1', column, k, type));
    }
    return sums;
  };
  own_lane().products.open.emplace_back(
      [=, early = products(), sums = std::vector(operands.begin(), operands.begin() + count)] {
        require(std::memcmp(early.data(), products().data(), count * sizeof(float)) == 0,
                "an operand changed while wgmma read it");
        for (unsigned own = 0; own < count; ++own) sums[own].as<float>() += early[own];
      });
}

void with_the_warp(Text text, Operands operands) {
  own_lane().operands = operands;
  meet_warp();
  const unsigned lane = own_lane().number % warp_size();
  if (text.starts_with("ldmatrix.sync.aligned.m8n8.x4")) {
    load_matrices(text, operands, lane);
  } else if (text.starts_with("mma.sync.aligned.m16n8k")) {
    multiply_matrices(text, operands, lane);
  } else {
    require(text == "shfl.sync.down", "the stand-in lacks an instruction");
    const unsigned other = lane + operands[2].as<unsigned>();
    std::memcpy(operands[0].place,
                lane_of_warp(other < warp_size() ? other : lane).operands[1].place,
                operands[0].bytes);
  }
  meet_warp();
}

}  // namespace

void execute(const char* instruction, std::initializer_list<Operand> list) {
  const Text text = instruction;
  const Operands operands(list);
  Lane& lane = own_lane();
  if (text == "bar.sync") return meet_block();
  if (text.starts_with("cvt.f32.f16 ")) {
    operands[0].as<float>() = from_float16(operands[1].as<uint16_t>());
  } else if (text.starts_with("cvt.rn.")) {
    operands[0].as<uint16_t>() =
        (suffix(text, 1) == "f16" ? to_float16 : to_bfloat16)(operands[1].as<float>());
  } else if (text.starts_with("cp.async.commit_group")) {
    commit(lane.copies);
  } else if (text.starts_with("cp.async.wait_group")) {
    await(lane.copies, number_after(text, " "));
  } else if (text.starts_with("cp.async.")) {
    copy_async(text, operands);
  } else if (text.starts_with("wgmma.commit_group")) {
    commit(lane.products);
  } else if (text.starts_with("wgmma.wait_group")) {
    await(lane.products, number_after(text, " "));
  } else if (text.starts_with("wgmma.mma_async")) {
    start_product(text, operands);
  } else if (!has(text, "fence")) {
    with_the_warp(text, operands);
  }
}

#include <ucontext.h>

#include <algorithm>

#include "machine.h"

namespace {

enum class State : unsigned char { kReady, kAtBlock, kAtWarp, kDone };

struct Fiber : Lane {
  ucontext_t context{};
  std::vector<char> stack = std::vector<char>(1 << 16);
  State state = State::kReady;
};

struct Launch {
  Entry entry = nullptr;
  void** arguments = nullptr;
  Index size{};
  unsigned warp_size = kWarp;
  Thread thread{};
  std::vector<Fiber> fibers;
  std::vector<unsigned char> pool;
  Fiber* running = nullptr;
  ucontext_t home{};
  std::string broken;
} launch;

void wait_as(State state) {
  launch.running->state = state;
  swapcontext(&launch.running->context, &launch.home);
}

bool release(std::span<Fiber> fibers, State from) {
  bool any = false;
  for (Fiber& fiber : fibers) {
    if (fiber.state != from) continue;
    fiber.state = State::kReady;
    any = true;
  }
  return any;
}

/// Until all its threads are at the block's barrier, or done.
void run_warp(std::span<Fiber> warp) {
  for (bool goes_on = true; goes_on && launch.broken.empty();) {
    for (auto fiber = warp.rbegin(); fiber != warp.rend() && launch.broken.empty(); ++fiber) {
      const unsigned n = fiber->number;
      launch.thread.thread = {n % launch.size.x, n / launch.size.x % launch.size.y,
                              n / launch.size.x / launch.size.y};
      launch.running = &*fiber;
      if (fiber->state == State::kReady) swapcontext(&launch.home, &fiber->context);
    }
    const auto met = std::ranges::count(warp, State::kAtWarp, &Fiber::state);
    if (met % launch.warp_size != 0 && launch.broken.empty())
      launch.broken = "only some threads of a warp came to an instruction for all";
    goes_on = release(warp, State::kAtWarp);
  }
}

void run_block() {
  std::ranges::fill(launch.pool, 0xff);
  for (unsigned n = 0; Fiber& fiber : launch.fibers) {
    static_cast<Lane&>(fiber) = {n++, {}, {}, {}};
    fiber.state = State::kReady;
    getcontext(&fiber.context);
    fiber.context.uc_stack = {fiber.stack.data(), 0, fiber.stack.size()};
    makecontext(
        &fiber.context,
        [] {
          launch.entry(&launch.thread, launch.arguments);
          wait_as(State::kDone);
        },
        0);
  }
  // The last warp goes first and as far as it can, so that a missing barrier shows.
  const std::span<Fiber> all = launch.fibers;
  const size_t size = launch.warp_size;
  do {
    for (size_t warp = (all.size() + size - 1) / size; warp-- > 0;)
      run_warp(all.subspan(warp * size, std::min(size, all.size() - warp * size)));
  } while (launch.broken.empty() && release(all, State::kAtBlock));
}

}  // namespace

std::string run_grid(Entry entry, Index blocks, Index threads, size_t shared_bytes,
                     void** arguments, unsigned warp_size) {
  launch.warp_size = warp_size;
  launch.entry = entry;
  launch.arguments = arguments;
  launch.size = threads;
  launch.fibers.resize(size_t{threads.x} * threads.y * threads.z);
  launch.pool = std::vector<unsigned char>(shared_bytes);
  launch.broken.clear();
  for (unsigned n = 0; n < blocks.x * blocks.y * blocks.z && launch.broken.empty(); ++n) {
    launch.thread = {{n % blocks.x, n / blocks.x % blocks.y, n / blocks.x / blocks.y},
                     {},
                     launch.pool.data(),
                     execute};
    run_block();
  }
  return launch.broken;
}

unsigned warp_size() { return launch.warp_size; }
Lane& own_lane() { return *launch.running; }
const Lane& lane_of_warp(unsigned lane) {
  return launch.fibers[launch.running->number / warp_size() * warp_size() + lane];
}
void meet_block() { wait_as(State::kAtBlock); }
void meet_warp() { wait_as(State::kAtWarp); }

void require(bool holds, const char* rule) {
  if (holds) return;
  launch.broken = rule;
  wait_as(State::kDone);
}

unsigned char* shared_memory(unsigned address, size_t bytes) {
  require(address % bytes == 0 && address + bytes <= launch.pool.size(),
          "a shared address is misaligned or too high");
  return &launch.pool[address];
}

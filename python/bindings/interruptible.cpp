#include "interruptible.h"

#include <nanobind/nanobind.h>
#include <pthread.h>

#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <future>

#include "gil.h"
#include "ir/stop.h"
#include "runtime/text.h"

namespace tenloom::python {
namespace {

struct Job {
  std::packaged_task<void()> task;
  std::atomic<bool> should_stop{false};
};

std::atomic<int> running{0};

void* run_job(void* given) {
  // The caller may flush subnormals to zero. That mode must not affect constant folding, since the
  // code is cached for other callers.
  fesetenv(FE_DFL_ENV);
  {
    const std::unique_ptr<std::shared_ptr<Job>> job(static_cast<std::shared_ptr<Job>*>(given));
    ir::stop_when((*job)->should_stop);
    (*job)->task();
  }
  --running;
  return nullptr;
}

/// Starts the job's thread with a large stack of its own, since the compiler's passes recurse.
pthread_t start(const std::shared_ptr<Job>& job) {
  constexpr size_t kStackBytes = size_t{32} << 20;
  [[maybe_unused]] static const int in_child =
      pthread_atfork(nullptr, nullptr, [] { running = 0; });
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  pthread_t thread{};
  auto* own = new std::shared_ptr(job);
  ++running;
  const int error = pthread_create(&thread, &attributes, run_job, own);
  pthread_attr_destroy(&attributes);
  if (error == 0) return thread;
  --running;
  delete own;
  fail(ErrorKind::kMemory, "there is no room for the compiler's thread");
}

void abandon(Job& job, pthread_t thread) {
  job.should_stop = true;
  pthread_detach(thread);
  // If the thread still runs at exit, static destructors are skipped, since it uses LLVM's globals.
  // Python has closed its files by then.
  on_exit(
      [](int status, void*) {
        if (running == 0) return;
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

}  // namespace

void run_interruptibly(std::function<void()> work, const std::function<void()>& meanwhile) {
  constexpr std::chrono::milliseconds kPollInterval{50};
  const auto job = std::make_shared<Job>();
  job->task = std::packaged_task<void()>(std::move(work));
  std::future<void> outcome = job->task.get_future();
  const pthread_t thread = start(job);
  const auto has_ended = [&] {
    const WithoutGil released;
    if (outcome.wait_for(kPollInterval) != std::future_status::ready) return false;
    pthread_join(thread, nullptr);
    return true;
  };
  try {
    while (!has_ended()) {
      if (PyErr_CheckSignals() != 0) throw nanobind::python_error();
      meanwhile();
    }
  } catch (...) {
    abandon(*job, thread);
    throw;
  }
  outcome.get();
}

}  // namespace tenloom::python

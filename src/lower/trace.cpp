// Prints and verifies the result of each step, as TENLOOM_DEBUG asks.
#include "lower/trace.h"

#include <cstdio>
#include <cstdlib>

#include "ir/printer.h"
#include "ir/stop.h"
#include "ir/verify.h"
#include "runtime/text.h"

namespace tenloom::lower {
namespace {

bool is_wanted(std::string_view item) {
  static const std::string wanted = [] {
    const char* setting = std::getenv("TENLOOM_DEBUG");
    return concat(',', setting ? setting : "", ',');
  }();
  return wanted.find(concat(',', item, ',')) != std::string::npos;
}

}  // namespace

void Trace::step(std::string_view name, const ir::PrimFuncRef& result) {
  ir::stop_if_asked();
  const auto elapsed = std::chrono::steady_clock::now() - start_;
  std::string report;
  if (is_wanted("time") || is_wanted("ir")) {
    report = concat("# ", name, ": ", elapsed / std::chrono::microseconds(1), " us\n");
  }
  if (result && is_wanted("ir")) report += concat(result, "\n\n");
  std::fputs(report.c_str(), stderr);
  if (result && is_wanted("verify")) {
    try {
      ir::verify(result);
    } catch (const Error& error) {
      bug("after ", name, ": ", error.what());
    }
  }
  start_ = std::chrono::steady_clock::now();
}

}  // namespace tenloom::lower

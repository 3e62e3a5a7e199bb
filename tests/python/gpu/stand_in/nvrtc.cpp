// A stand-in for NVRTC, which compiles the kernels as C++ for this CPU.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "machine.h"

namespace {

constexpr std::array kCapabilities{70, 80, 86, 90};

struct Program {
  std::string source, library;
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)
extern "C" {

// The cubin is not one, so that the driver goes on to the PTX, which is the path of a library.
const char* nvrtcGetErrorString(int) { return "NVRTC_ERROR"; }
int nvrtcVersion(int* major, int* minor) {
  const char* chosen = std::getenv("STAND_IN_NVRTC_MINOR");
  *major = 12;
  return give(minor, chosen ? std::stoi(chosen) : 4);
}
int nvrtcGetNumSupportedArchs(int* count) { return give<int>(count, kCapabilities.size()); }
int nvrtcGetSupportedArchs(int* capabilities) {
  std::ranges::copy(kCapabilities, capabilities);
  return 0;
}
int nvrtcCreateProgram(Program** program, const char* source, const char*, int, void*, void*) {
  return give(program, new Program{source, ""});
}
int nvrtcDestroyProgram(Program** program) { return drop(*program); }
int nvrtcCompileProgram(Program* program, int, const char* const* options) {
  const auto is_asked_for = [&](int capability) {
    return std::strstr(options[0], std::to_string(capability).c_str()) != nullptr;
  };
  if (std::ranges::none_of(kCapabilities, is_asked_for)) return kInvalidValue;
  program->library = compile_for_the_host(program->source);
  return program->library.empty() ? kInvalidValue : 0;
}
int nvrtcGetProgramLogSize(Program*, size_t* size) { return give(size, size_t{1}); }
int nvrtcGetProgramLog(Program*, char* log) { return give(log, '\0'); }
int nvrtcGetCUBINSize(Program*, size_t* size) { return give(size, size_t{1}); }
int nvrtcGetCUBIN(Program*, char* cubin) { return give(cubin, '?'); }
int nvrtcGetPTXSize(Program* program, size_t* size) {
  return give(size, program->library.size() + 1);
}
int nvrtcGetPTX(Program* program, char* ptx) {
  return std::snprintf(ptx, program->library.size() + 1, "%s", program->library.c_str()) < 0;
}
}
// NOLINTEND(readability-identifier-naming, bugprone-easily-swappable-parameters,
// readability-named-parameter)

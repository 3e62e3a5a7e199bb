// A stand-in for NVRTC, which compiles the kernels as C++ for this CPU.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <sstream>

#include "machine.h"

namespace {

constexpr std::array kCapabilities{70, 80, 86, 90};

struct Program {
  std::string source, library;
};

/// A line of CUDA as one of C++, in which assembly is a call of the stand-in.
std::string for_the_host(const std::string& line) {
  if (line.find("extern __shared__") != std::string::npos) return "u8* const pool = running->pool;";
  const size_t start = line.find_first_not_of(' ');
  if (start == std::string::npos || line.compare(start, 3, "asm") != 0) return line;
  const size_t quote = line.find('"');
  const size_t end = line.find('"', quote + 1) + 1;
  std::string operands;
  int depth = 0;
  for (const char c : line.substr(end)) {
    depth += c == '(' ? 1 : 0;
    if (depth > 0) operands += c;
    if (c == ')' && --depth == 0) operands += ", ";
  }
  return "running->execute(" + line.substr(quote, end - quote) + ", {" + operands + "});";
}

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
  const std::string& source = program->source;
  const std::string stem = "./kernels" + std::to_string(std::hash<std::string>()(source));
  std::ofstream file(stem + ".cpp");
  file << "#include \"device.h\"\n";
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) file << for_the_host(line) << '\n';
  const std::regex entry("\n(kernel[0-9]+)\\(");
  for (std::sregex_iterator found(source.begin(), source.end(), entry);
       found != std::sregex_iterator(); ++found) {
    file << found->format(
        "extern \"C\" void run_$1(const Thread* t, void** a) { run($1, t, a); }\n");
  }
  file.close();
  program->library = stem + ".so";
  // NOLINTNEXTLINE(bugprone-command-processor)
  return std::system(("c++ -std=c++20 -w -shared -fPIC -fsanitize=alignment "
                      "-fsanitize-undefined-trap-on-error -fno-gnu-unique " +
                      stem + ".cpp -o " + program->library)
                         .c_str());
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

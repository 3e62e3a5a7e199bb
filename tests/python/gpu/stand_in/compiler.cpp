// Device code as C++ for this CPU.
#include <cstdlib>
#include <fstream>
#include <regex>
#include <sstream>

#include "machine.h"

namespace {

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

std::string compile_for_the_host(const std::string& source) {
  const std::string stem = "./kernels" + std::to_string(std::hash<std::string>()(source));
  std::ofstream file(stem + ".cpp");
  file << "#include \"device.h\"\n";
  std::istringstream lines(source);
  for (std::string line; std::getline(lines, line);) file << for_the_host(line) << '\n';
  const std::regex entry("\n([a-z_]+[0-9]+)\\(");
  for (std::sregex_iterator found(source.begin(), source.end(), entry);
       found != std::sregex_iterator(); ++found) {
    file << found->format(
        "extern \"C\" void run_$1(const Thread* t, void** a) { run($1, t, a); }\n");
  }
  file.close();
  const std::string compiler =
      "c++ -std=c++20 -w -fPIC -fsanitize=alignment -fsanitize-undefined-trap-on-error "
      "-fno-gnu-unique ";
  // Most of a small kernel's time would go to the header.
  const std::string command = "(test -e device.h.gch || " + compiler + "device.h) && " + compiler +
                              "-shared " + stem + ".cpp -o " + stem + ".so";
  // NOLINTNEXTLINE(bugprone-command-processor)
  return std::system(command.c_str()) == 0 ? stem + ".so" : "";
}

// Compiling and exporting from C++. These and te.h need libtenloom; the other headers need only
// libtenloom_runtime.
#pragma once

#include <string>
#include <vector>

#include "tenloom/module.h"
#include "tenloom/te.h"

namespace tenloom {

struct CompileOptions {
  std::string name = "main";
  /// These mean what they do in a target string. If all are empty, the code is for this CPU.
  std::string mtriple = {};
  std::string mcpu = {};
  std::string mattr = {};
  /// Whether to schedule automatically. If false, the loops are compiled as they are written.
  bool schedule = true;
};

/// A module with one function, whose parameters are these tensors and scalar variables.
Ref<Module> compile(const std::vector<te::Handle>& parameters, const CompileOptions& options = {});

struct ExportOptions {
  /// The C compiler that links: by default `cc`, or GCC's cross compiler for the target.
  std::string cc = {};
  /// More objects, libraries and flags for the link command.
  std::vector<std::string> link_arguments = {};
};

/// Writes a compiled module as a `.so` or a `.o` file, and a C header beside it.
void export_library(const Module& module, const std::string& path,
                    const ExportOptions& options = {});

}  // namespace tenloom

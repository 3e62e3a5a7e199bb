#include "driver/c_header.h"

#include <set>

#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::driver {
namespace {

bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/// Each byte but a letter, a digit or one of `allowed` becomes an underscore.
std::string sanitized(std::string_view name, std::string_view allowed = "") {
  std::string text(name);
  for (char& c : text) {
    if (!is_letter(c) && !(c >= '0' && c <= '9') && allowed.find(c) == std::string_view::npos)
      c = '_';
  }
  return text;
}

std::string unique_name(std::string name, std::set<std::string>& taken) {
  while (!taken.insert(name).second) name += '_';
  return name;
}

std::string c_type(const Parameter& parameter) {
  if (parameter.is_tensor) return "const DLTensor*";
  if (parameter.dtype.is_float()) return "double";
  return parameter.dtype.is_bool() ? "int" : concat(parameter.dtype, "_t");
}

std::string description(const Parameter& parameter) {
  if (!parameter.is_tensor) return parameter.dtype.name();
  // Slashes are removed, so that an extent's text cannot end the C comment.
  const auto extents = ir::transformed(
      parameter.shape, [](const Dimension& d) { return sanitized(d.text, " +-*%(),"); });
  return concat(parameter.dtype, ' ', tuple_text(extents), parameter.is_written ? ", written" : "");
}

/// The C statements that store the argument `name` in `values[position]`.
std::string packing(const Parameter& parameter, const std::string& name, size_t position) {
  const auto set = [&](std::string_view field, const std::string& value) {
    return concat("  values[", position, "].", field, " = ", value, ";\n");
  };
  if (parameter.is_tensor)
    return set("tag", "kTenloomDLTensor") + set("as.tensor", "(DLTensor*)" + name);
  if (parameter.dtype.is_float()) return set("tag", "kTenloomFloat") + set("as.real", name);
  std::string code = set("tag", "kTenloomInt");
  code += set("as.integer", concat("(int64_t)", name, parameter.dtype.is_bool() ? " != 0" : ""));
  if (parameter.dtype == kUInt64)
    code += set("flags", concat(name, " > INT64_MAX ? kTenloomUnsigned : 0"));
  return code;
}

std::string wrapper(const std::string& function, const std::string& getter, size_t kernel,
                    const Signature& signature) {
  std::set<std::string> taken;
  std::string comment = "/* Returns 0, or else see TenloomErrorMessage().\n";
  std::vector<std::string> declarations;
  std::string body;
  for (const Parameter& parameter : signature.parameters) {
    // The prefix keeps a name from being a keyword or a macro.
    const std::string name = unique_name("arg_" + sanitized(parameter.name), taken);
    comment += concat(" *   ", name, ": ", description(parameter), '\n');
    body += packing(parameter, name, declarations.size());
    declarations.push_back(concat(c_type(parameter), ' ', name));
  }
  const size_t count = declarations.size();
  const bool has_result = signature.result != DType();
  if (has_result) {
    comment += concat(" *   result: ", signature.result, ", as a value\n");
    declarations.emplace_back("TenloomValue* result");
  }
  return concat(comment, " */\nstatic inline int ", function, '(',
                declarations.empty() ? "void" : join(declarations), ") {\n",
                "  TenloomValue values[", std::max<size_t>(count, 1),
                "];\n  memset(values, 0, sizeof values);\n", body, "  return TenloomCallLinked(",
                getter, "(), ", kernel, ", values, ", count, has_result ? ", result" : ", NULL",
                ");\n}\n\n");
}

}  // namespace

std::string c_prefix(std::string_view stem) {
  if (stem.starts_with("lib") && stem.size() > 3) stem.remove_prefix(3);
  return concat(stem.empty() || !is_letter(stem[0]) ? "lib" : "", sanitized(stem));
}

std::string c_header(const std::string& prefix, const std::string& getter,
                     const std::vector<Signature>& signatures) {
  const std::string guard = concat("TENLOOM_LIBRARY_", prefix, "_H_");
  std::string text = concat(
      kHeaderMark, " Link with this library and with libtenloom_runtime. */\n#ifndef ", guard,
      "\n#define ", guard, "\n\n#include <string.h>\n\n#include <tenloom/c_api.h>\n\n",
      "#ifdef __cplusplus\nextern \"C\"\n#endif\nconst void* ", getter, "(void);\n\n");
  std::set<std::string> taken{getter};
  for (size_t i = 0; i < signatures.size(); ++i) {
    text += wrapper(unique_name(concat(prefix, '_', sanitized(signatures[i].name)), taken), getter,
                    i, signatures[i]);
  }
  return text + "#endif\n";
}

}  // namespace tenloom::driver

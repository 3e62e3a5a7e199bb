// Passes the source of a GPU's kernels to its vendor's compiler.
#include "codegen/source/dialect.h"
#include "codegen/source/nvrtc.h"
#include "codegen/source/source.h"
#include "runtime/gpu/hiprtc.h"
#include "runtime/text.h"

namespace tenloom::codegen {

gpu::DeviceCode compile_kernels(const std::vector<lower::DeviceFunction>& kernels,
                                const ir::Gpu& gpu) {
  gpu::DeviceCode code = emit_source(kernels, gpu.type);
  if (kernels.empty()) return code;
  const std::string source = code.images[0];
  if (gpu.type == kDLCUDA) {
    CudaBinary binary = compile_cuda(source, gpu);
    code.images = {std::move(binary.cubin), std::move(binary.ptx)};
    std::erase(code.images, "");
  } else if (gpu.type == kDLROCM) {
    code.images = {gpu::compile_hip(source, gpu.architecture).code_object};
  }
  return code;
}

std::string show_kernels(const std::vector<lower::DeviceFunction>& kernels, const ir::Gpu& gpu,
                         std::string_view format) {
  std::string source = emit_source(kernels, gpu.type).images[0];
  std::vector<std::string_view> formats{Dialect::of(gpu.type).extension};
  if (format == formats[0] || format == "source") return source;
  if (gpu.type == kDLCUDA) {
    if (format == "ptx") return compile_cuda(source, gpu).ptx;
    if (format == "ptxas") return compile_cuda(source, gpu).report;
    formats.insert(formats.end(), {"ptx", "ptxas"});
  } else if (gpu.type == kDLROCM) {
    if (format == "resources") return gpu::compile_hip(source, gpu.architecture).report;
    formats.emplace_back("resources");
  }
  fail(ErrorKind::kValue, "expected the format ",
       join(formats, [](std::string_view name) { return concat('\'', name, '\''); }),
       ", 'll', 'asm' or 'script', got '", format, "'");
}

std::string device_compiler(const ir::Gpu& gpu) {
  if (gpu.type == kDLCUDA) return nvrtc_name(gpu);
  return gpu.type == kDLROCM ? gpu::hiprtc_file() : "";
}

}  // namespace tenloom::codegen

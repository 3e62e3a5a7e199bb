#include "lower/gpu/split.h"

#include <algorithm>

#include "arith/scoped_rewriter.h"
#include "arith/simplify.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "lower/gpu/scalarize.h"
#include "lower/passes.h"
#include "lower/trace.h"
#include "runtime/gpu/device_code.h"
#include "runtime/text.h"

namespace tenloom::lower {

using namespace ir;

namespace {

/// Finds whether all indices fit 32 bits, which is the width of a GPU's registers.
class IndexWidthAnalysis final : public arith::ScopedRewriter {
 public:
  using ScopedRewriter::ScopedRewriter;

  Expr expr(const Expr& e) override {
    if (fit_32_bits && e->dtype == kIndex) fit_32_bits = facts().bounds(e).fits(kInt32);
    return fit_32_bits ? ScopedRewriter::expr(e) : e;
  }

  bool fit_32_bits = true;
};

bool is_global(const BufferRef& buffer) { return buffer->scope == "global"; }

/// Whether `s` is a bound loop, and binds a loop to blocks or threads and not only to virtual
/// threads.
bool is_kernel(const Stmt& s) {
  const auto* loop = s.as<For>();
  if (!loop || loop->mode != LoopKind::kThread) return false;
  bool binds_hardware = false;
  for_each<For>(s, [&](const For& l) {
    binds_hardware |= bound_axis(l.attributes, "blockIdx") || bound_axis(l.attributes, "threadIdx");
  });
  return binds_hardware;
}

/// Whether `s` is a kernel, perhaps inside the allocation of buffers that are not global.
bool is_launch(const Stmt& s) {
  const auto* scope = s.as<Allocate>();
  return is_kernel(scope && std::ranges::none_of(scope->buffers, is_global) ? scope->body : s);
}

/// Whether the first statement of `s` to use the buffer sets it without reading it.
bool is_written_before_read(const Stmt& s, const BufferRef& buffer) {
  Stmt first;
  bool is_read = false;
  for_each_child(*s, [&](const Node& child) {
    if (first || !uses(&child, buffer)) return;
    if (StmtNode::includes(child)) first = downcast<StmtNode>(NodeRef(&child));
    is_read |= ExprNode::includes(child);
  });
  return !is_read &&
         (first ? is_written_before_read(first, buffer) : static_cast<bool>(s.as<Store>()));
}

/// Sinks the allocation of `buffer` into each kernel in `s` that uses it. Returns null if the host
/// uses the buffer, or if it may carry a value from one kernel to the next.
Stmt sink_into_kernels(const BufferRef& buffer, const Stmt& s) {
  if (!uses(s, buffer)) return s;
  if (is_launch(s)) {
    if (!is_written_before_read(s, buffer)) return nullptr;
    const BufferRef own = with(*buffer, [](Buffer&) {});
    const Stmt body = substitute(s, {{buffer, own}});
    const auto* scope = body.as<Allocate>();
    Buffers buffers = scope ? scope->buffers : Buffers{};
    buffers.push_back(own);
    return make<Allocate>(buffers, scope ? scope->body : body);
  }
  bool moves = true;
  const NodeRef moved = map_children(s, [&](const NodeRef& child) -> NodeRef {
    if (!uses(child, buffer)) return child;
    const Stmt part =
        child.as<StmtNode>() ? sink_into_kernels(buffer, downcast<StmtNode>(child)) : nullptr;
    moves &= static_cast<bool>(part);
    return part ? NodeRef(part) : child;
  });
  return moves ? downcast<StmtNode>(moved) : nullptr;
}

DType bits_of(DType dtype) { return {kDLUInt, dtype.bits}; }

/// The value of `dtype` whose bits are the low bits of the int64 `word`.
Expr from_word(DType dtype, const Expr& word) {
  return dtype.is_float() ? reinterpret(dtype, cast(bits_of(dtype), word)) : cast(dtype, word);
}

/// Runs the passes of `kernel.h`. The body of a cooperative loop needs only its grid.
GpuKernel for_one_thread(const Stmt& root, const Gpu& gpu) {
  GpuKernel kernel = with_grid(root, gpu);
  const Ref<const For> threads = kernel.body.as<For>();
  const NodeRef cooperative = threads ? find_attribute(threads->attributes, kCooperative) : nullptr;
  if (const auto* resident = cooperative.as<IntImm>()) {
    kernel.resident_blocks = resident->value;
    kernel.body = remove_blocks(substitute(threads->body, {{threads->var, kernel.threads[0].var}}));
    return kernel;
  }
  unify_threads(kernel, gpu);
  kernel.body = remove_blocks(kernel.body);
  place_buffers(kernel, gpu);
  insert_barriers(kernel);
  return kernel;
}

bool is_start_of_buffer(const Address& pointer) {
  const Expr origin =
      pointer.origin.empty() ? index_constant(0) : flat_index(*pointer.buffer, pointer.origin);
  return is_int(arith::simplify(pointer.offset + origin), 0);
}

/// Rewrites the host's code: kernels become launches, and loads become fetches from the device.
class Splitter final : public Rewriter {
 public:
  Splitter(const Gpu& gpu, std::vector<DeviceFunction>& kernels) : gpu_(gpu), kernels_(kernels) {}

  Expr expr(const Expr& e) override {
    for_each<Address>(e, [this](const Address& pointer) {
      if (gpu_.type == kDLOpenCL && !is_start_of_buffer(pointer)) {
        fail(ErrorKind::kValue, "OpenCL has no pointers into the middle of '", pointer.buffer->name,
             "' for the host to pass on");
      }
    });
    return rewrite<Load>(e, fetched);
  }

  Stmt stmt(const Stmt& s) override {
    if (is_launch(s)) return launch(s);
    if ((s.as<Store>() || s.as<Combine>()) && buffers_written(s)[0]->scope != kOnHost) {
      fail(ErrorKind::kSchedule, "'", buffers_written(s)[0]->name,
           "' is written outside any loop that is bound to the GPU: bind loops to blockIdx and "
           "threadIdx, or leave the function unscheduled");
    }
    if (const auto* loop = s.as<For>())
      return make<For>(loop->var, expr(loop->extent), LoopKind::kSerial, stmt(loop->body));
    const auto* scope = s.as<Allocate>();
    if (!scope) return children(s);
    // A shared or local buffer goes inside the kernels, unless it passes values between them.
    Stmt body = scope->body;
    Buffers staying;
    for (const BufferRef& buffer : scope->buffers) {
      const Stmt moved = is_global(buffer) ? nullptr : sink_into_kernels(buffer, body);
      if (moved) {
        body = moved;
      } else {
        staying.push_back(buffer);
      }
    }
    return on_device(staying, stmt(body));
  }

 private:
  /// A call that copies the element from the device to the host, and waits for it.
  static Expr fetched(const Load& read) {
    const DType dtype = read.dtype;
    if (dtype.is_vector())
      fail(ErrorKind::kSchedule, "a vector of '", read.buffer->name,
           "' is read outside any loop that is bound to the GPU");
    const Expr word = make<Call>(
        kInt64, Intrinsic::kCallPacked,
        Exprs{make<StringImm>(kHandle, std::string(gpu::kFetch)), address(read.buffer, false),
              flat_index(*read.buffer, read.indices) * dtype.bytes(),
              index_constant(dtype.bytes())});
    return from_word(dtype, word);
  }

  static Stmt on_device(Buffers buffers, const Stmt& body) {
    Substitution placed;
    for (BufferRef& buffer : buffers) {
      const BufferRef moved = with(*buffer, [](Buffer& b) { b.scope = kOnDevice; });
      placed[std::exchange(buffer, moved)] = moved;
    }
    return allocate(buffers, substitute(body, placed));
  }

  Stmt launch(const Stmt& root) {
    // Inside a kernel, every buffer that it gets from the host is in global memory.
    Substitution globals;
    std::unordered_map<NodeRef, BufferRef> originals;
    for (const NodeRef& item : free_items(root)) {
      const BufferRef buffer = item.as<Buffer>();
      if (!buffer) continue;
      globals[buffer] = make<Buffer>(buffer->name, buffer->dtype, buffer->shape, "global");
      originals[globals[buffer]] = buffer;
    }
    Trace trace;
    GpuKernel kernel = for_one_thread(substitute(root, globals), gpu_);
    fold_long_grid(kernel, gpu_);
    trace.step("unify_threads");

    Exprs arguments{make<StringImm>(kHandle, std::string(gpu::kLaunch)),
                    index_constant(std::ssize(kernels_))};
    for (const Loop& loop : kernel.blocks) arguments.push_back(loop.extent);
    const Buffers written = buffers_written(kernel.body);
    std::vector<NodeRef> params = parameters_of(kernel.whole());
    for (NodeRef& param : params) {
      if (const BufferRef buffer = param.as<Buffer>()) {
        arguments.push_back(
            address(originals.contains(buffer) ? originals[buffer] : buffer, has(written, buffer)));
        continue;
      }
      // Each scalar travels as the bits of an int64, since not every device has doubles.
      const VarRef var = param.as<Var>();
      const DType dtype = var->dtype;
      if (dtype == kHandle || dtype.is_vector())
        fail(ErrorKind::kValue, "a GPU's kernel cannot take '", var->name, "', of type ", dtype);
      arguments.push_back(cast(kInt64, dtype.is_float() ? reinterpret(bits_of(dtype), var) : var));
      if (dtype == kIndex) continue;
      const VarRef word = make_var(var->name, kInt64);
      kernel.body = make<Bind>(var, from_word(dtype, word), kernel.body);
      param = word;
    }
    kernels_.push_back(lowered(kernel, params));
    return on_device(kernel.workspace,
                     make<Evaluate>(make<Call>(DType(), Intrinsic::kCallPacked, arguments)));
  }

  /// The free variables and buffers of `code`, and the variables in the shapes of those buffers.
  static std::vector<NodeRef> parameters_of(const Stmt& code) {
    std::vector<NodeRef> items = free_items(code);
    for (size_t i = 0; i < items.size(); ++i) {
      for (const Expr& extent : items[i].as<Buffer>() ? items[i].as<Buffer>()->shape : Exprs{}) {
        for (const NodeRef& size : free_items(extent)) {
          if (!has(items, size)) items.push_back(size);
        }
      }
    }
    return items;
  }

  DeviceFunction lowered(const GpuKernel& kernel, const std::vector<NodeRef>& params) const {
    Trace trace;
    PrimFuncRef func =
        flatten_buffers(make<PrimFunc>("kernel", params, Requirements{}, kernel.whole()));
    const auto set_body = [&](const Stmt& body) {
      func = with(*func, [&](PrimFunc& f) { f.body = body; });
    };
    set_body(guard_memory(arith::simplify(hoist_guards(func->body))));
    trace.step("simplify_kernel", func);
    arith::Facts facts;
    IndexWidthAnalysis indices(facts);
    indices.stmt(func->body);
    // Operators expand as for a CPU with no extensions, so that a dialect needs no special cases.
    const Target plain;
    func = expand_halves(func, {.float16 = true, .bfloat16 = gpu_.capability() >= 80});
    set_body(expand_operators(func->body, plain));
    trace.step("expand_kernel", func);
    DeviceFunction result{func, kernel.blocks,       kernel.threads,
                          {},   indices.fit_32_bits, kernel.resident_blocks};
    for (size_t i = 0; i < params.size(); ++i) {
      if (params[i].as<Buffer>() && kernel.shared_globals.contains(params[i].as<Buffer>()))
        result.aliased.insert(func->params[i].as<Buffer>());
    }
    return result;
  }

  const Gpu& gpu_;
  std::vector<DeviceFunction>& kernels_;
};

}  // namespace

PrimFuncRef split_kernels(const PrimFuncRef& func, const Gpu& gpu,
                          std::vector<DeviceFunction>& kernels) {
  const Stmt body = rewrite<Evaluate>(remove_blocks(func->body), [](const Evaluate& s) {
    return as_call(s.value, Intrinsic::kPrefetch) ? sequence({}) : nullptr;
  });
  return with(*func, [&](PrimFunc& host) {
    host.body = Splitter(gpu, kernels).stmt(scalarize_vectors(body));
  });
}

}  // namespace tenloom::lower

// Prints lowered kernels as C, in the dialect of a GPU's compiler.
#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <map>

#include "codegen/source/dialect.h"
#include "codegen/source/ptx.h"
#include "codegen/source/runs.h"
#include "codegen/source/shared_memory.h"
#include "codegen/source/source.h"
#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::codegen {

using namespace ir;

namespace {

using Texts = std::vector<std::string>;

/// `pattern` with each `$i` replaced by `values[i]`.
std::string fill_pattern(std::string_view pattern, const Texts& values) {
  std::string text;
  for (size_t i = 0; i < pattern.size(); ++i)
    text += pattern[i] == '$' ? values.at(pattern[++i] - '0') : std::string(1, pattern[i]);
  return text;
}

bool is_identifier_char(char c) {
  return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::string function_call(std::string_view name, const Texts& args) {
  return concat(name, '(', join(args), ')');
}

/// Prints one kernel. It also fills in the faults and the dynamic shared memory of its `entry`.
class KernelWriter {
 public:
  KernelWriter(const lower::DeviceFunction& kernel, const Dialect& dialect,
               gpu::DeviceCode::Entry& entry)
      : kernel_(kernel),
        dialect_(dialect),
        entry_(entry),
        synchronizes_(synchronizes_threads(kernel.func)) {}

  std::string run() {
    const Buffers written = buffers_written(kernel_.func->body);
    Texts params;
    for (const NodeRef& param : kernel_.func->params) {
      const BufferRef buffer = param.as<Buffer>();
      if (!buffer) {
        params.push_back("i64 " + declare(param, param.as<Var>()->name));
        continue;
      }
      const std::string pointer = concat(dialect_.global, has(written, buffer) ? "" : "const ",
                                         stored_type(buffer->dtype), '*');
      params.push_back(concat(pointer, ' ',
                              kernel_.aliased.contains(buffer) ? "" : dialect_.unaliased, ' ',
                              declare(buffer, buffer->name)));
    }
    declare_shared_memory();
    stmt(kernel_.func->body);
    if (!entry_.faults.empty()) params.push_back(concat(dialect_.global, "i64* fault"));
    Texts sizes = transformed(entry_.threads, [](int64_t n) { return concat(n); });
    sizes.push_back(concat(kernel_.resident_blocks.value_or(default_resident_blocks())));
    return concat(fill_pattern(dialect_.kernel, sizes), '\n', entry_.name, '(', join(params),
                  ") {\n", text_, "}\n");
  }

 private:
  void declare_shared_memory() {
    constexpr int64_t kMaxStaticBytes = 48 << 10;  // CUDA's limit on static shared memory.
    const SharedMemory memory = SharedMemory::of(kernel_);
    if (dialect_.pool.empty() || (memory.bytes <= kMaxStaticBytes && !kernel_.resident_blocks)) {
      for (const auto& [buffer, offset] : memory.offsets)
        line(dialect_.shared, ' ', array(*buffer));
      return;
    }
    entry_.shared_bytes = memory.bytes;
    line(dialect_.pool, ';');
    for (const auto& [buffer, offset] : memory.offsets) {
      const std::string pointer = stored_type(buffer->dtype) + '*';
      line(pointer, " const ", declare(buffer, buffer->name), " = (", pointer, ")(pool + ", offset,
           ");");
    }
  }

  /// How many blocks should fit a multiprocessor's registers at once. With two, one works while the
  /// other waits at a barrier, but each gets only half of the registers.
  int default_resident_blocks() const {
    constexpr int64_t kMaxBlockThreads = 256;
    constexpr int64_t kMaxPrivateBytes = 384;
    int64_t bytes = 0;
    for_each<Allocate>(kernel_.func->body, [&](const Allocate& scope) {
      for (const BufferRef& b : scope.buffers)
        bytes += b->scope == kShared ? 0 : as_int(b->shape[0]).value_or(0) * b->dtype.bytes();
    });
    const int64_t threads = entry_.threads[0] * entry_.threads[1] * entry_.threads[2];
    return threads <= kMaxBlockThreads && bytes <= kMaxPrivateBytes ? 2 : 1;
  }

  template <class... Parts>
  void line(const Parts&... parts) {
    text_ += concat(std::string(2 * depth_, ' '), parts..., '\n');
  }

  void block(const std::string& head, FunctionRef<void()> body) {
    line(head, " {");
    ++depth_;
    body();
    --depth_;
    line('}');
  }

  /// A new identifier made from `name`. Its number keeps it apart from keywords, macros and other
  /// names.
  std::string fresh(std::string name) {
    constexpr size_t kMaxNameLength = 40;
    name.resize(std::min(name.size(), kMaxNameLength));
    std::ranges::replace_if(name, std::not_fn(is_identifier_char), '_');
    return concat('v', ++count_, '_', name);
  }

  const std::string& declare(const NodeRef& item, const std::string& name) {
    return names_[item] = fresh(name);
  }

  std::string type(DType dtype) const {
    if (dtype == kHandle) fail(ErrorKind::kValue, "a GPU's kernel cannot have values of ", dtype);
    if (dtype.is_bool()) return "bool";
    if (dtype.is_index()) return kernel_.has_small_indices ? "i32" : "i64";
    if (dtype.is_float() && !dtype.is_half()) return dtype.bits == 32 ? "float" : "double";
    return concat(dtype.is_signed() ? 'i' : 'u', int{dtype.bits});
  }

  std::string stored_type(DType dtype) const { return dtype.is_bool() ? "u8" : type(dtype); }
  std::string as(DType dtype, const std::string& value) const {
    return concat("((", type(dtype), ')', value, ')');
  }

  std::string array(const Buffer& buffer) {
    return concat(stored_type(buffer.dtype), ' ', declare(&buffer, buffer.name), '[',
                  std::max<int64_t>(as_int(buffer.shape[0]).value_or(1), 1), "];");
  }

  /// Declares a temporary that holds `value`, and returns its name. A single token is returned as
  /// it is.
  std::string in_temporary(DType dtype, const std::string& value) {
    if (std::ranges::all_of(value, is_identifier_char)) return value;
    std::string name = fresh("t");
    line("const ", type(dtype), ' ', name, " = ", value, ';');
    return name;
  }

  void bind(const VarRef& var, const std::string& value) {
    line("const ", type(var->dtype), ' ', declare(var, var->name), " = ", value, ';');
  }

  /// The text of `e`, which may need statements to be written first. A long text goes into a
  /// temporary, since compilers limit the nesting of brackets.
  std::string expr(const Expr& e) {
    constexpr size_t kMaxTextLength = 240;
    const std::string text = spelled(e);
    return text.size() > kMaxTextLength && e->dtype != DType() && e->dtype != kHandle
               ? in_temporary(e->dtype, text)
               : text;
  }

  std::string spelled(const Expr& e) {
    if (e.as<Var>()) return names_.at(e);
    if (const auto* number = e.as<IntImm>()) return integer(*number);
    if (const auto* number = e.as<FloatImm>()) return real(*number);
    if (const auto* read = e.as<Load>()) {
      const std::string value = element(read->buffer, read->indices[0]);
      return e->dtype.is_bool() ? concat('(', value, " != 0)") : value;
    }
    if (const auto* pointer = e.as<Address>())
      return concat('(', names_.at(pointer->buffer), " + ", expr(pointer->offset), ')');
    if (const auto* local = e.as<Let>()) {
      bind(local->var, expr(local->value));
      return expr(local->body);
    }
    if (const auto* conversion = e.as<Cast>()) {
      const std::string value = expr(conversion->value);
      if (e->dtype.is_bool()) return concat('(', value, " != 0)");
      // Lowering has left only those casts of 16-bit floats that go to or from float32.
      if (e->dtype.is_half()) return function_call(concat("tl_to_", e->dtype), {value});
      if (conversion->value->dtype.is_half()) return function_call("tl_from_float16", {value});
      // A float converts to a narrow integer through int32, from which it wraps.
      return as(e->dtype, conversion->value->dtype.is_float() && e->dtype.bits < 32
                              ? as(kInt32, value)
                              : value);
    }
    if (const auto* op = e.as<Binary>()) return operation(*op);
    if (const auto* function = e.as<Call>()) return intrinsic(*function);
    fail(ErrorKind::kValue, "a GPU's kernel cannot have the expression ", e);
  }

  std::string element(const BufferRef& buffer, const Expr& index) {
    const auto lane = lanes_.find({buffer.get(), index.get()});
    return lane != lanes_.end() ? lane->second : concat(names_.at(buffer), '[', expr(index), ']');
  }

  /// Writes the vector loads of the loop's runs (`runs.h`), which precede the loop. Returns their
  /// vector stores, which must follow it.
  Texts load_runs(const For& lanes) {
    if (dialect_.run.empty()) return {};
    Texts stores;
    for (const auto& [buffer, index, start, is_written] : runs_of(lanes)) {
      const std::string run =
          fill_pattern(dialect_.run, {stored_type(buffer->dtype), expr(lanes.extent)});
      const std::string memory = concat("*(", is_written ? "" : "const ", run, "*)(",
                                        names_.at(buffer), " + ", expr(start), ')');
      const std::string name = fresh("run");
      line(run, ' ', name, is_written ? "" : " = " + memory, ';');
      if (is_written) stores.push_back(concat(memory, " = ", name, ';'));
      lanes_[{buffer.get(), index.get()}] = concat(name, ".at[", names_.at(lanes.var), ']');
    }
    return stores;
  }

  std::string integer(const IntImm& number) const {
    if (number.dtype.is_bool()) return number.value != 0 ? "true" : "false";
    const bool is_small = std::abs(static_cast<double>(number.value)) <= INT32_MAX;
    if (is_small && (number.dtype == kInt32 || number.dtype == kIndex))
      return number.value < 0 ? concat('(', number.value, ')') : concat(number.value);
    return as(number.dtype,
              is_small ? concat(number.value) : concat(static_cast<uint64_t>(number.value), "ul"));
  }

  std::string real(const FloatImm& number) const {
    if (number.dtype.is_half()) return as(number.dtype, concat(half_bits(number)));
    const bool is_single = number.dtype.bits == 32;
    if (!std::isfinite(number.value)) {
      return is_single ? concat("tl_float(",
                                std::bit_cast<uint32_t>(static_cast<float>(number.value)), "u)")
                       : concat("tl_double(", std::bit_cast<uint64_t>(number.value), "ul)");
    }
    std::array<char, 32> digits{};
    const auto print = [&](auto value) {
      std::to_chars(digits.begin(), digits.end(), value, std::chars_format::scientific);
    };
    if (is_single) {
      print(static_cast<float>(number.value));
    } else {
      print(number.value);
    }
    return concat('(', digits.data(), is_single ? "f)" : ")");
  }

  std::string operation(const Binary& e) {
    using enum BinaryOp;
    const DType dtype = e.a->dtype;
    std::string a = expr(e.a);
    std::string b = expr(e.b);
    if (e.op == kMin || e.op == kMax) {
      a = in_temporary(dtype, a);
      b = in_temporary(dtype, b);
      return as(dtype, concat('(', a, e.op == kMin ? " < " : " > ", b, " ? ", a, " : ", b, ')'));
    }
    const std::string_view symbol = e.op == kMod ? "%" : info(e.op).symbol;
    if (is_comparison(e.op) || dtype.is_float() ||
        (dtype.is_bool() && e.op >= kAnd && e.op <= kXor))
      return concat('(', a, ' ', symbol, ' ', b, ')');
    // A constant is printed as an int. It is cast before a left shift, whose result has the type of
    // its left operand.
    if (dtype == kIndex)
      return concat('(', e.a.as<IntImm>() && e.op == kShiftLeft ? as(dtype, a) : a, ' ', symbol,
                    ' ', b, ')');
    if (dtype.is_bool()) return concat("(((", a, ' ', symbol, ' ', b, ") & 1) != 0)");
    // Signed overflow is undefined in C, so operations that may wrap are done unsigned.
    if (e.op <= kMul || e.op == kShiftLeft) {
      const DType wide = dtype.bits == 64 ? kUInt64 : kUInt32;
      a = as(wide, a);
      b = as(wide, b);
    }
    return as(dtype, concat('(', a, ' ', symbol, ' ', b, ')'));
  }

  /// A conditional expression, or an `if` statement where a side needs statements. Only the side
  /// that is taken is evaluated.
  std::string choice(const Call& e) {
    const std::string condition = expr(e.args[0]);
    std::string outer = std::exchange(text_, {});
    ++depth_;
    std::array<std::string, 2> values;
    std::array<std::string, 2> code;
    for (size_t side = 0; side < 2; ++side) {
      values[side] = expr(e.args[side + 1]);
      code[side] = std::exchange(text_, {});
    }
    --depth_;
    text_ = std::move(outer);
    if (code[0].empty() && code[1].empty())
      return as(e.dtype, concat('(', condition, " ? ", values[0], " : ", values[1], ')'));
    std::string result = fresh("t");
    line(type(e.dtype), ' ', result, ';');
    for (size_t side = 0; side < 2; ++side) {
      block(side == 0 ? concat("if (", condition, ')') : "else", [&] {
        text_ += code[side];
        line(result, " = ", values[side], ';');
      });
    }
    return result;
  }

  /// Writes code that records a fault if `condition` holds. The thread then returns, unless the
  /// kernel has barriers or shuffles at which others would wait for it.
  void report_fault(const std::string& condition, ErrorKind kind, const std::string& message,
                    const Texts& details = {}) {
    entry_.faults.push_back({kind, message});
    block(concat("if (", condition, ')'), [&] {
      line("fault[0] = ", entry_.faults.size(), ';');
      for (size_t i = 0; i < details.size(); ++i) line("fault[", i + 1, "] = ", details[i], ';');
      if (!synchronizes_) line("return;");
    });
  }

  std::string reinterpreted(DType from, DType to, std::string value) const {
    const auto name = [](DType dtype) { return dtype.bits == 32 ? "tl_float" : "tl_double"; };
    if (from.is_float() && !from.is_half())
      value = function_call(concat(name(from), "_bits"), {value});
    return to.is_float() && !to.is_half() ? function_call(name(to), {as({kDLUInt, to.bits}, value)})
                                          : as(to, value);
  }

  std::string call_out(const Call& e) {
    const std::string& name = e.args[0].as<StringImm>()->value;
    const Texts args =
        transformed(std::span(e.args).subspan(1), [this](const Expr& arg) { return expr(arg); });
    const auto op = device_op_of(e);
    if (op == DeviceOp::kBarrier) return std::string(dialect_.barrier);
    if (op == DeviceOp::kShuffleDown) return fill_pattern(dialect_.shuffle_down, args);
    if (op == DeviceOp::kAtomicAdd || op == DeviceOp::kCompareAndSwap) {
      const DType dtype = e.args.back()->dtype;
      Texts operands = transformed(args, [&](const std::string& arg) { return as(dtype, arg); });
      operands[0] = concat('(', dialect_.global, type(dtype), "*)", args[0]);
      return function_call(
          op == DeviceOp::kAtomicAdd ? "atomicAdd" : concat("tl_compare_and_swap", int{dtype.bits}),
          operands);
    }
    if (op) return inline_ptx(*op, e, args);
    if (e.op == Intrinsic::kCallPacked || name.empty() ||
        !std::ranges::all_of(name, is_identifier_char)) {
      fail(ErrorKind::kValue, "a GPU's kernel cannot call '", name,
           "': only the functions of its own compiler");
    }
    return function_call(name, args);
  }

  std::string intrinsic(const Call& e) {
    using enum Intrinsic;
    if (e.op == kIfThenElse || e.op == kSelect) return choice(e);
    if (calls_out(e.op)) return call_out(e);
    if (e.op == kCheckIndex) {
      const std::string index = in_temporary(kInt64, expr(e.args[0]));
      const std::string extent = in_temporary(kInt64, expr(e.args[1]));
      const std::string is_wrong =
          in_temporary(kBool, concat(as(kUInt64, index), " >= ", as(kUInt64, extent)));
      report_fault(is_wrong, ErrorKind::kIndex, e.args[3].as<StringImm>()->value, {index, extent});
      return as(e.dtype, concat('(', is_wrong, " ? 0 : ", index, ')'));
    }
    const Texts args = transformed(e.args, [this](const Expr& arg) { return expr(arg); });
    const auto math = [&](std::string_view name, const Texts& operands) {
      return function_call(concat(name, e.dtype.bits == 32 ? dialect_.float_suffix : ""), operands);
    };
    switch (e.op) {
      case kNot: return concat("(!", args[0], ')');
      case kReinterpret: return reinterpreted(e.args[0]->dtype, e.dtype, args[0]);
      case kPopcount:
        return as(e.dtype, function_call("tl_popcount",
                                         {as(kUInt64, as({kDLUInt, e.dtype.bits}, args[0]))}));
      case kMulAdd: return concat('(', args[0], " * ", args[1], " + ", args[2], ')');
      case kRound: return math("rint", args);
      case kSigmoid: {
        // Using exp(-|x|) avoids overflow where exp(-x) is huge and the result is still a small
        // number.
        const std::string x = in_temporary(e.dtype, args[0]);
        const std::string power = in_temporary(e.dtype, math("exp", {"-" + math("fabs", {x})}));
        return concat("((", x, " < 0 ? ", power, " : 1) / (1 + ", power, "))");
      }
      case kAbs: {
        if (e.dtype.is_float()) return math("fabs", args);
        const std::string x = in_temporary(e.dtype, args[0]);
        return as(e.dtype,
                  concat('(', x, " < 0 ? 0 - ", as(kUInt64, x), " : ", as(kUInt64, x), ')'));
      }
      default:
        if (!is_float_function(e.op))
          fail(ErrorKind::kValue, "a GPU's kernel cannot use ", info(e.op).name);
        return math(info(e.op).name, args);
    }
  }

  void loop(const For& s) {
    constexpr int64_t kMaxUnrolledExtent = 256;
    for (size_t axis = 0; axis < kernel_.threads.size(); ++axis) {
      if (s.var != kernel_.blocks[axis].var && s.var != kernel_.threads[axis].var) continue;
      bind(s.var, fill_pattern(s.var == kernel_.blocks[axis].var ? dialect_.block_index
                                                                 : dialect_.thread_index,
                               {concat(axis), std::string(1, "xyz"[axis])}));
      return stmt(s.body);
    }
    const std::string end =
        is_constant(s.extent) ? expr(s.extent) : in_temporary(kIndex, expr(s.extent));
    const std::string name = declare(s.var, s.var->name);
    auto outer_lanes = lanes_;
    const Texts stores = load_runs(s);
    if (s.mode == LoopKind::kUnrolled && as_int(s.extent).value_or(INT64_MAX) <= kMaxUnrolledExtent)
      line("#pragma unroll");
    block(concat("for (", type(kIndex), ' ', name, " = 0; ", name, " < ", end, "; ++", name, ')'),
          [&] { stmt(s.body); });
    for (const std::string& store : stores) line(store);
    lanes_ = std::move(outer_lanes);
  }

  void stmt(const Stmt& s) {
    if (const auto* steps = s.as<Seq>()) {
      for (const Stmt& part : steps->seq) stmt(part);
    } else if (const auto* write = s.as<Store>()) {
      const std::string value = expr(write->value);
      line(element(write->buffer, write->indices[0]), " = ", value, ';');
    } else if (const auto* local = s.as<Bind>()) {
      bind(local->var, expr(local->value));
      stmt(local->body);
    } else if (const auto* branch = s.as<If>()) {
      block(concat("if (", expr(branch->condition), ')'), [&] { stmt(branch->then_case); });
      if (branch->else_case) block("else", [&] { stmt(branch->else_case); });
    } else if (const auto* repeat = s.as<While>()) {
      block("while (true)", [&] {
        line("if (!", expr(repeat->condition), ") break;");
        stmt(repeat->body);
      });
    } else if (const auto* scope = s.as<Allocate>()) {
      for (const BufferRef& buffer : scope->buffers) {
        if (buffer->scope != kShared) line(array(*buffer));
      }
      stmt(scope->body);
    } else if (const auto* check = s.as<Assert>()) {
      report_fault("!" + expr(check->condition), error_kind(check->error), check->message);
    } else if (const auto* effect = s.as<Evaluate>()) {
      line(expr(effect->value), ';');
    } else {
      loop(*s.as<For>());
    }
  }

  const lower::DeviceFunction& kernel_;
  const Dialect& dialect_;
  gpu::DeviceCode::Entry& entry_;
  bool synchronizes_;  // Whether the kernel has a barrier or a shuffle.
  std::unordered_map<NodeRef, std::string> names_;
  /// For each buffer and subscript of a run, the text of the vector's lane that replaces the
  /// access.
  std::map<std::pair<const Buffer*, const ExprNode*>, std::string> lanes_;
  std::string text_;
  size_t depth_ = 1;
  int count_ = 0;
};

}  // namespace

gpu::DeviceCode emit_source(const std::vector<lower::DeviceFunction>& kernels, DLDeviceType type) {
  const Dialect& dialect = Dialect::of(type);
  gpu::DeviceCode code{type, {concat(dialect.prelude[0], dialect.prelude[1])}, {}};
  for (const lower::DeviceFunction& kernel : kernels) {
    gpu::DeviceCode::Entry entry{concat("kernel", code.kernels.size()), {}, 0, {}};
    std::ranges::transform(kernel.threads, entry.threads.begin(),
                           [](const Loop& loop) { return as_int(loop.extent).value_or(1); });
    code.images[0] += '\n' + KernelWriter(kernel, dialect, entry).run();
    code.kernels.push_back(std::move(entry));
  }
  return code;
}

}  // namespace tenloom::codegen

// The script text of statements and functions. Expressions are in expr_printer.cpp.
#include "ir/printer.h"

#include "ir/attributes.h"
#include "ir/build.h"
#include "ir/compare.h"
#include "ir/expr_printer.h"
#include "ir/stack.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

class Printer : ExprPrinter {
 public:
  std::string print(const NodeRef& node) {
    if (const auto* e = node.as<ExprNode>()) return standalone(e);
    if (node.as<Attribute>() || node.as<Tuple>()) return attribute_value(node);
    if (const auto* buffer = node.as<Buffer>()) return concat("T.Buffer(", layout(*buffer), ')');
    if (const auto* combiner = node.as<Reducer>()) return reducer(*combiner);
    if (const auto* axis = node.as<Axis>()) {
      return concat("IterVar(", name(axis->var), ", ", info(axis->role).name,
                    ", min=", expr(axis->min), ", extent=", expr(axis->extent), ')');
    }
    if (const auto* tensor = node.as<SymbolicTensor>()) {
      return concat("Tensor(shape=[", list(tensor->shape), "], op.name=", tensor->op->name, ')');
    }
    if (const auto* op = node.as<PlaceholderOp>()) {
      return concat("placeholder(", op->name, ", shape=[", list(op->shape), "], ", op->dtype, ')');
    }
    if (const auto* op = node.as<ComputeOp>()) {
      return concat("compute(", op->name, ", body=[", list(op->body), "])");
    }
    if (const auto* op = node.as<ExternOp>()) return concat("extern(", op->name, ')');
    if (const auto* op = node.as<ScanOp>()) return concat("scan(", op->name, ')');
    if (const auto* op = node.as<UpdateOp>()) return concat("update(", op->name, ')');
    if (const auto* op = node.as<BranchOp>()) return concat("cond(", op->name, ')');
    if (const auto* op = node.as<LoopOp>()) return concat("loop(", op->name, ')');
    if (const auto* func = node.as<PrimFunc>()) {
      function(*func);
    } else if (const auto* condition = node.as<Requirement>()) {
      requirement(*condition);
    } else {
      body(downcast<StmtNode>(node));
    }
    text_.pop_back();
    return text_;
  }

 private:
  /// An expression outside any statement, as error messages quote it.
  std::string standalone(const Expr& e) {
    if (e->dtype == kIndex) return index(e);
    return e->dtype == kBool ? guard(e) : expr(e);
  }

  template <class... Parts>
  void line(const Parts&... parts) {
    text_.append(4 * indent_, ' ');
    text_ += concat(parts..., '\n');
  }

  void body(const Stmt& s) {
    if (is_empty(s)) line("pass");
    stmt(s);
  }

  void indented(const Stmt& s) {
    ++indent_;
    body(s);
    --indent_;
  }

  std::string layout(const Buffer& buffer) {
    const std::string scope = buffer.scope == "global" ? "" : ", scope=" + quoted(buffer.scope);
    return concat(shape(buffer.shape), ", ", quoted(buffer.dtype.name()), scope);
  }

  void requirement(const Requirement& r) {
    line("T.require(", guard(r.condition), ", ", quoted(r.error), ", ", quoted(r.message), ')');
  }

  void function(const PrimFunc& func) {
    std::vector<std::string> parameters;
    std::vector<std::string> matches;
    for (const NodeRef& param : func.params) {
      if (const auto* var = param.as<Var>()) {
        const bool is_wide_index = var->dtype == kIndex && var->declared == kInt64;
        parameters.push_back(concat(name(var), ": T.", is_wide_index ? kIndex : var->declared));
        continue;
      }
      const BufferRef buffer = param.as<Buffer>();
      if (std::ranges::all_of(buffer->shape, is_constant)) {
        parameters.push_back(concat(name(buffer), ": T.Buffer(", layout(*buffer), ')'));
      } else {
        handles_.push_back(make_var(name(buffer) + "_handle", kHandle));
        const std::string& handle = name(handles_.back());
        parameters.push_back(handle + ": T.handle");
        matches.push_back(
            concat(name(buffer), " = T.match_buffer(", handle, ", ", layout(*buffer), ')'));
      }
    }
    line("@T.prim_func");
    line("def ", identifier(func.name), '(', join(parameters), "):");
    ++indent_;
    Attributes shown = func.attributes;
    if (identifier(func.name) != func.name)
      set_attribute(shown, "global_symbol", make<StringImm>(kHandle, func.name));
    if (!shown.empty()) line("T.func_attr(", attributes(shown), ')');
    for (const NodeRef& item : definitions(func)) {
      const auto* size = item.as<Var>();
      if (size && !has(func.params, item)) line(name(size), " = T.", size->declared, "()");
    }
    for (const std::string& match : matches) line(match);
    for (const auto& condition : func.requirements) requirement(*condition);
    body(func.body);
  }

  static bool is_plain_serial(const For& loop) {
    return loop.mode == LoopKind::kSerial && loop.attributes.empty();
  }

  std::string range(const For& loop) {
    std::string arguments = index(loop.extent);
    Attributes rest = loop.attributes;
    if (loop.mode == LoopKind::kThread) {
      arguments += ", thread=" + quoted(text_attribute(rest, kThreadTag));
      set_attribute(rest, kThreadTag, nullptr);
    }
    if (!rest.empty()) arguments += ", annotations=" + attributes(rest);
    const std::string callee = is_plain_serial(loop) ? "range" : concat("T.", info(loop.mode).name);
    return concat(callee, '(', arguments, ')');
  }

  void loop(const For& first) {
    std::vector<const For*> nest{&first};
    const auto joins_grid = [&](const For* next) {
      return next && is_plain_serial(first) && is_plain_serial(*next) &&
             !next->extent->is_volatile &&
             std::ranges::none_of(nest, [&](const For* f) { return uses(next->extent, f->var); });
    };
    while (joins_grid(nest.back()->body.as<For>())) nest.push_back(nest.back()->body.as<For>());
    const auto extent = [this](const For* f) { return index(f->extent); };
    const std::string values =
        nest.size() > 1 ? concat("T.grid(", join(nest, extent), ')') : range(first);
    line("for ", join(nest, [this](const For* f) { return counter(f->var, f->extent); }), " in ",
         values, ':');
    for (const For* f : nest) extents_[f->var] = f->extent;
    indented(nest.back()->body);
    for (const For* f : nest) release(*f->var);
  }

  void axes(const Block& b) {
    const auto is_whole_loop = [&](const AxisRef& axis, const Expr& binding) {
      return axis->role <= AxisKind::kReduce && extents_.contains(binding) &&
             same(extents_[binding], axis->extent);
    };
    const auto declare = [this](const AxisRef& axis) { return counter(axis->var, axis->extent); };
    if (b.axes.size() > 1 && std::ranges::equal(b.axes, b.bindings, is_whole_loop)) {
      const auto letter = [](const AxisRef& axis) {
        return axis->role == AxisKind::kReduce ? 'R' : 'S';
      };
      return line(join(b.axes, declare), " = T.axis.remap(", quoted(join(b.axes, letter, "")),
                  ", [", indices(b.bindings), "])");
    }
    for (size_t i = 0; i < b.axes.size(); ++i) {
      line(declare(b.axes[i]), " = T.axis.", info(b.axes[i]->role).name, '(',
           indices({b.axes[i]->extent, b.bindings[i]}), ')');
    }
  }

  void block(const Block& b) {
    // The parser drops a block named "root".
    line("with T.sblock(", quoted(b.name == "root" ? "root_" : b.name), "):");
    ++indent_;
    axes(b);
    if (!is_int(b.predicate, 1)) line("T.where(", guard(b.predicate), ')');
    if (!b.attributes.empty()) line("T.sblock_attr(", attributes(b.attributes), ')');
    const bool outer_reduces = std::exchange(reduces_, false);
    if (b.init) {
      line("with T.init():");
      indented(b.init);
    }
    reduces_ =
        std::ranges::any_of(b.axes, [](const AxisRef& a) { return a->role == AxisKind::kReduce; });
    body(b.body);
    reduces_ = outer_reduces;
    --indent_;
    for (const AxisRef& axis : b.axes) release(*axis->var);
  }

  /// In script, what a Bind or an Allocate defines lasts to the end of its suite. So one that is
  /// not last in its sequence gets a `T.scope()` of its own.
  void steps(const Stmts& seq) {
    for (const Stmt& s : seq) {
      if (&s == &seq.back() || !(s.as<Bind>() || s.as<Allocate>())) {
        stmt(s);
        continue;
      }
      line("with T.scope():");
      indented(s);
    }
  }

  void rest_of_suite(const Stmt& s) {
    if (!is_empty(s)) stmt(s);
  }

  void branch(const If& s, std::string_view keyword) {
    line(keyword, ' ', guard(s.condition), ':');
    indented(s.then_case);
    if (const auto* next = s.else_case.as<If>()) {
      branch(*next, "elif");
    } else if (s.else_case) {
      line("else:");
      indented(s.else_case);
    }
  }

  void combine(const Combine& s) {
    const Exprs targets =
        transformed(s.buffers, [&](const BufferRef& buffer) { return load(buffer, s.indices); });
    const auto op = simple_operator(*s.reducer);
    if (op && reduces_ && !uses(s.values[0], s.buffers[0]) &&
        structural_equal(s.reducer, make_reducer(*op, s.buffers[0]->dtype))) {
      line(expr(targets[0]), " = ", expr(apply_reducer(*s.reducer, targets, s.values)[0]));
    } else {
      line("T.combine(", reducer(*s.reducer), ", [", list(targets), "], [", list(s.values), "])");
    }
  }

  void stmt(const Stmt& s) {
    descend_into(*s);
    switch (s->kind) {
      case Kind::kStore: {
        const Store& op = *s.as<Store>();
        if (!op.mask && reduces_ && as_step(op)) {
          return line("T.buffer_store(", name(op.buffer), ", ", expr(op.value), ", [",
                      indices(op.indices), "])");
        }
        if (!op.mask) return line(element(op.buffer, op.indices), " = ", expr(op.value));
        return line(name(op.buffer), ".vstore([", indices(op.indices), "], ", expr(op.value),
                    ", predicate=", expr(op.mask), ')');
      }
      case Kind::kCombine: return combine(*s.as<Combine>());
      case Kind::kBind: {
        const Bind& op = *s.as<Bind>();
        const std::string value = op.var->dtype == kIndex ? index(op.value) : expr(op.value);
        line(local(op.var), ": T.", op.var->dtype, " = ", value);
        return rest_of_suite(op.body);
      }
      case Kind::kFor: return loop(*s.as<For>());
      case Kind::kIf: return branch(*s.as<If>(), "if");
      case Kind::kWhile:
        line("while ", guard(s.as<While>()->condition), ':');
        return indented(s.as<While>()->body);
      case Kind::kAssert: {
        const Assert& op = *s.as<Assert>();
        const bool is_default = op.error == name_of(ErrorKind::kAssertion);
        return line("assert ", guard(op.condition), ", ",
                    is_default ? quoted(op.message)
                               : concat('(', quoted(op.error), ", [", quoted(op.message), "])"));
      }
      case Kind::kReturn:
        return s.as<Return>()->value ? line("return ", expr(s.as<Return>()->value))
                                     : line("return");
      case Kind::kSeq: return steps(s.as<Seq>()->seq);
      case Kind::kAllocate:
        for (const BufferRef& buffer : s.as<Allocate>()->buffers) {
          line(name(buffer), " = T.alloc_buffer(", layout(*buffer), ')');
        }
        return rest_of_suite(s.as<Allocate>()->body);
      case Kind::kEvaluate: return line("T.evaluate(", expr(s.as<Evaluate>()->value), ')');
      case Kind::kBlock: return block(*s.as<Block>());
      default: bug("a ", name_of(s->kind), " is not a statement");
    }
  }

  std::string text_;
  size_t indent_ = 0;
  Vars handles_;
  std::unordered_map<Expr, Expr> extents_;  // The extent of each loop, by its variable.
  bool reduces_ = false;  // Whether the parser takes `C[i] = C[i] + x` here for a Combine.
};

}  // namespace

std::string to_script(const Node& node) { return Printer().print(&node); }

}  // namespace tenloom::ir

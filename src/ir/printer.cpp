#include "ir/printer.h"

#include "ir/build.h"
#include "ir/expr_printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

class Printer : ExprPrinter {
 public:
  std::string print(const NodeRef& node) {
    if (const auto* e = node.as<ExprNode>()) return expr(e);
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
    return concat(tuple(buffer.shape), ", ", quoted(buffer.dtype.name()), scope);
  }

  void requirement(const Requirement& r) {
    line("T.require(", expr(r.condition), ", ", quoted(r.error), ", ", quoted(r.message), ')');
  }

  void function(const PrimFunc& func) {
    std::vector<std::string> parameters;
    std::vector<std::string> matches;
    for (const NodeRef& param : func.params) {
      if (const auto* var = param.as<Var>()) {
        parameters.push_back(concat(name(var), ": T.", var->declared));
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
    line("def ", name(func, func.name), '(', join(parameters), "):");
    ++indent_;
    for (const NodeRef& item : definitions(func)) {
      const auto* size = item.as<Var>();
      if (size && !has(func.params, item)) line(name(size), " = T.", size->declared, "()");
    }
    for (const std::string& match : matches) line(match);
    for (const auto& condition : func.requirements) requirement(*condition);
    body(func.body);
  }

  void loop(const For& first) {
    std::vector<const For*> nest{&first};
    const auto joins_grid = [&](const For* next) {
      return next && first.mode == LoopKind::kSerial && next->mode == LoopKind::kSerial &&
             std::ranges::none_of(nest, [&](const For* f) { return uses(next->extent, f->var); });
    };
    while (joins_grid(nest.back()->body.as<For>())) nest.push_back(nest.back()->body.as<For>());
    const std::string extents = join(nest, [this](const For* f) { return expr(f->extent); });
    std::string range = nest.size() > 1 ? "T.grid" : "range";
    if (first.mode != LoopKind::kSerial) range = concat("T.", info(first.mode).name);
    line("for ", join(nest, [this](const For* f) { return name(f->var); }), " in ", range, '(',
         extents, "):");
    indented(nest.back()->body);
    for (const For* f : nest) release(*f->var);
  }

  void block(const Block& b) {
    line("with T.sblock(", quoted(b.name), "):");
    ++indent_;
    for (size_t i = 0; i < b.axes.size(); ++i) {
      line(name(b.axes[i]->var), " = T.axis.", info(b.axes[i]->role).name, '(',
           list({b.axes[i]->extent, b.bindings[i]}), ')');
    }
    if (!is_int(b.predicate, 1)) line("T.where(", expr(b.predicate), ')');
    if (b.init) {
      line("with T.init():");
      indented(b.init);
    }
    body(b.body);
    --indent_;
    for (const AxisRef& axis : b.axes) release(*axis->var);
  }

  void branch(const If& s, std::string_view keyword) {
    line(keyword, ' ', expr(s.condition), ':');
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
    if (simple_operator(*s.reducer)) {
      line(expr(targets[0]), " = ", expr(apply_reducer(*s.reducer, targets, s.values)[0]));
    } else {
      line("T.combine(", reducer(*s.reducer), ", [", list(targets), "], [", list(s.values), "])");
    }
  }

  void stmt(const Stmt& s) {
    switch (s->kind) {
      case Kind::kStore: {
        const Store& op = *s.as<Store>();
        if (!op.mask) return line(element(op.buffer, op.indices), " = ", expr(op.value));
        return line(name(op.buffer), ".vstore([", list(op.indices), "], ", expr(op.value),
                    ", predicate=", expr(op.mask), ')');
      }
      case Kind::kCombine: return combine(*s.as<Combine>());
      case Kind::kBind: {
        const Bind& op = *s.as<Bind>();
        line(name(op.var), ": T.", op.var->dtype, " = ", expr(op.value));
        return stmt(op.body);
      }
      case Kind::kFor: return loop(*s.as<For>());
      case Kind::kIf: return branch(*s.as<If>(), "if");
      case Kind::kSeq:
        for (const Stmt& inner : s.as<Seq>()->seq) stmt(inner);
        return;
      case Kind::kAllocate:
        for (const BufferRef& buffer : s.as<Allocate>()->buffers) {
          line(name(buffer), " = T.alloc_buffer(", layout(*buffer), ')');
        }
        return stmt(s.as<Allocate>()->body);
      case Kind::kEvaluate: return line("T.evaluate(", expr(s.as<Evaluate>()->value), ')');
      case Kind::kBlock: return block(*s.as<Block>());
      default: bug("a ", name_of(s->kind), " is not a statement");
    }
  }

  std::string text_;
  size_t indent_ = 0;
  Vars handles_;
};

}  // namespace

std::string to_script(const Node& node) { return Printer().print(&node); }

}  // namespace tenloom::ir

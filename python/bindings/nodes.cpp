#include "nodes.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/tuple.h>

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/function.h"
#include "ir/index.h"
#include "ir/json.h"
#include "ir/printer.h"
#include "ir/reflect.h"
#include "ir/share.h"
#include "ir/verify.h"
#include "runtime/text.h"
#include "te/tensor.h"

namespace tenloom::python {

using namespace ir;

namespace {

using Self = Holder<const Node>;

std::string_view class_name(const NodeRef& node) {
  if (const auto* op = node.as<Binary>()) return info(op->op).name;
  const auto* op = node.as<Call>();
  const bool has_class = op && (op->op == Intrinsic::kSelect || op->op == Intrinsic::kNot);
  return has_class ? info(op->op).name : name_of(node->kind);
}

template <class Field>
nb::object field_to_python(const Field& field) {
  if constexpr (NodeField<Field>) {
    return wrap_node(field);
  } else if constexpr (ListField<Field>) {
    nb::list items;
    for (const auto& item : field) items.append(wrap_node(item));
    return registered("Array")(items);
  } else if constexpr (std::is_enum_v<Field>) {
    return nb::cast(info(field).name);
  } else {
    return nb::cast(field);
  }
}

nb::object get_field(const Self& self, std::string_view wanted) {
  if (const auto* imm = self.ref.as<IntImm>(); imm && imm->dtype == kUInt64 && wanted == "value") {
    return nb::int_(static_cast<uint64_t>(imm->value));
  }
  nb::object found;
  visit(*self.ref, [&](const auto& typed) {
    for_each_named_field(typed, [&](std::string_view name, const auto& field) {
      if (name == wanted) found = field_to_python(field);
    });
  });
  if (!found.is_valid()) {
    throw nb::attribute_error(
        concat(class_name(self.ref), " has no attribute '", wanted, "'").c_str());
  }
  return found;
}

template <class Field>
void set_field(Field& field, nb::handle value) {
  if constexpr (NodeField<Field>) {
    field = value.is_none() ? Field() : nb::cast<Field>(value);
  } else if constexpr (std::is_enum_v<Field>) {
    field = enum_named<Field>(nb::cast<std::string_view>(value));
  } else {
    field = nb::cast<Field>(value);
  }
}

/// A copy of `original` with these fields replaced, verified and constant-folded.
NodeRef with_fields(const Node& original, const nb::kwargs& fields) {
  const NodeRef node = visit(original, [&](const auto& typed) -> NodeRef {
    return with(typed, [&](auto& copy) {
      size_t known = 0;
      for_each_named_field(copy, [&](std::string_view name, auto& field) {
        const nb::str key(name.data(), name.size());
        if (!fields.contains(key)) return;
        ++known;
        try {
          set_field(field, fields[key]);
        } catch (const nb::cast_error&) {
          fail(ErrorKind::kType, "the ", name, " of a ", name_of(original.kind), " cannot be ",
               nb::repr(fields[key]).c_str());
        }
      });
      if (known < fields.size())
        fail(ErrorKind::kType, "the fields of a ", name_of(original.kind), " are ",
             copy.kFieldNames);
    });
  });
  verify_node(*node);
  return folded(node);
}

void bind_building(nb::module_& m) {
  m.def(
      "make",
      [](std::string_view kind, const nb::kwargs& fields) {
        return with_type(kind_named(kind), [&]<class T>(T*) { return with_fields(T(), fields); });
      },
      nb::sig("def make(kind: str, /, **fields: typing.Any) -> typing.Any"));
  m.def(
      "with_fields",
      [](const NodeRef& node, const nb::kwargs& fields) { return with_fields(*node, fields); },
      nb::sig("def with_fields(node: tenloom._node.Node, /, **fields: typing.Any) -> typing.Any"));
  m.def("as_index", &as_index);
  m.def("as_guard", &as_guard);
  m.def("with_guard", &te::graph::with_guard);
  m.def("as_data", &as_data);
  m.def("name_shared", &name_shared);
  m.def("stride", &stride);
  m.def("uses", &uses);
  m.def("free_items", &free_items);
  m.def("reads_memory", [](const Expr& e) { return e->is_volatile; });
  m.def(
      "with_real_layouts",
      [](const Stmt& body, const std::vector<NodeRef>& params,
         const std::vector<std::tuple<Expr, Expr, std::optional<NodeRef>, std::string>>& layouts) {
        return with_real_layouts(body, params, transformed(layouts, [](const auto& layout) {
                                   const auto& [declared, real, buffer, refusal] = layout;
                                   return DeclaredLayout{declared, real, buffer.value_or(nullptr),
                                                         refusal};
                                 }));
      });
  m.def(
      "substitute",
      [](const NodeRef& root, const std::vector<std::pair<NodeRef, NodeRef>>& values) {
        return with_exact_values(root, {values.begin(), values.end()});
      },
      nb::sig("def substitute(root: tenloom._node.Node, values: "
              "collections.abc.Sequence[tuple[tenloom._node.Node, tenloom._node.Node]], /) -> "
              "typing.Any"));
  m.def("declare_sizes", &declare_sizes);
  m.def("specialize",
        [](const PrimFuncRef& func, const std::vector<std::pair<NodeRef, NodeRef>>& values) {
          return specialize(func, {values.begin(), values.end()});
        });
  m.def("verify", &verify);
}

}  // namespace

nb::object wrap_node(const NodeRef& node) {
  return node ? wrap_as(registered(class_name(node)), node) : nb::none();
}

void bind_ir(nb::module_& m) {
  nb::class_<Self>(m, "Node")
      .def("_become",
           [](nb::handle self, const NodeRef& node) {
             if (nb::inst_ready(self)) fail(ErrorKind::kType, "a node cannot be changed");
             new (nb::inst_ptr<Self>(self)) Self{node};
             nb::inst_mark_ready(self);
           })
      .def("_field", &get_field, nb::sig("def _field(self, name: str, /) -> typing.Any"))
      .def_prop_ro("_address",
                   [](const Self& self) { return reinterpret_cast<uintptr_t>(self.ref.get()); })
      .def_prop_ro("_size", [](const Self& self) { return self.ref->size; })
      .def("_script", [](const Self& self) { return to_script(*self.ref); });

  m.def("same", [](const NodeRef& a, const NodeRef& b) { return same(a, b); });
  m.def("structural_equal", &structural_equal);
  m.def("structural_hash", &structural_hash);
  m.def("save_json", &save_json);
  m.def("load_json", &load_json);

  m.def("int_constant", [](DType dtype, int64_t value, bool is_unsigned) {
    return cast(dtype, make<IntImm>(is_unsigned ? kUInt64 : kInt64, value));
  });
  m.def("float_constant", &float_constant);
  m.def("string_constant",
        [](std::string text) -> Expr { return make<StringImm>(kHandle, std::move(text)); });
  bind_building(m);
  m.def("min_value", &min_value);
  m.def("max_value", &max_value);
  m.def("cast", [](DType dtype, const Expr& value) { return cast(dtype, value); });
  m.def("reinterpret", &reinterpret);
  m.def("negate", &negate);
  m.def("call", [](std::string_view name, Exprs args) {
    return call(enum_named<Intrinsic>(name), std::move(args));
  });
}

}  // namespace tenloom::python

#include "nodes.h"

#include "ir/build.h"
#include "ir/compare.h"
#include "ir/json.h"
#include "ir/printer.h"
#include "ir/reflect.h"
#include "runtime/text.h"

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
  m.def("renamed", [](const PrimFuncRef& func, const std::string& name) {
    return with(*func, [&](PrimFunc& f) { f.name = name; });
  });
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

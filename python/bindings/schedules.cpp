// Bindings for the block schedule, `s_tir.Schedule`.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>

#include "arith/accesses.h"
#include "ir/attributes.h"
#include "ir/constant.h"
#include "nodes.h"
#include "schedule/schedule.h"

namespace tenloom::python {

using namespace ir;
using schedule::Schedule;

namespace {

/// Applies `step` to a copy, so that a step which fails midway leaves the schedule unchanged. A
/// step that succeeds also marks the function as scheduled by the user.
template <class Step>
auto atomically(Schedule& s, const Step& step) {
  Schedule trial = s;
  trial.annotate("root", std::string(kScheduled), bool_constant(true));
  if constexpr (std::is_void_v<decltype(step(trial))>) {
    step(trial);
    s = std::move(trial);
  } else {
    auto result = step(trial);
    s = std::move(trial);
    return result;
  }
}

template <class Result, class... Args>
auto step(Result (Schedule::*method)(Args...)) {
  return [method](Schedule& s, Args... args) {
    return atomically(s, [&](Schedule& t) { return (t.*method)(args...); });
  };
}

using MaybeExpr = std::optional<Expr>;

}  // namespace

void bind_schedules(nb::module_& m) {
  using schedule::Place;
  using MaybeFunction = std::optional<PrimFuncRef>;
  nb::class_<schedule::TensorIntrinsic>(m, "Intrinsic")
      .def(nb::new_([](std::string name, const PrimFuncRef& description, const MaybeFunction& body,
                       const MaybeFunction& reset, const MaybeFunction& update) {
        schedule::TensorIntrinsic intrinsic{std::move(name), description, body.value_or(nullptr),
                                            reset.value_or(nullptr), update.value_or(nullptr)};
        intrinsic.check();
        return intrinsic;
      }));
  m.def("block_names", [](const NodeRef& root) {
    std::vector<std::string> names;
    for_each<Block>(root, [&](const Block& block) { names.push_back(block.name); });
    return names;
  });
  nb::class_<Schedule>(m, "Schedule")
      .def(nb::init<const PrimFuncRef&>())
      .def("copy", [](const Schedule& s) { return s; })
      .def("function", &Schedule::function)
      .def("find", [](const Schedule& s, const Place& place) { return s.path_to(place).back(); })
      .def("loops_around",
           [](const Schedule& s, const std::string& block) { return s.loops_around(block); })
      .def("blocks_in", [](const Schedule& s, const Place& place) { return s.blocks_in(place); })
      .def("producers_of",
           [](const Schedule& s, const std::string& block) { return s.producers_of(block); })
      .def("consumers_of",
           [](const Schedule& s, const std::string& block) { return s.consumers_of(block); })
      .def("inputs_of",
           [](const Schedule& s, const std::string& block) { return s.inputs_of(block); })
      .def("outputs_of",
           [](const Schedule& s, const std::string& block) {
             return arith::outputs_of(s.find_block(block));
           })
      .def("split",
           [](Schedule& s, const VarRef& loop, const std::vector<MaybeExpr>& factors,
              const std::vector<std::string>& names) {
             const Exprs given =
                 transformed(factors, [](const MaybeExpr& f) { return f.value_or(nullptr); });
             return atomically(s, [&](Schedule& t) { return t.split(loop, given, names); });
           })
      .def("fuse", step(&Schedule::fuse))
      .def("reorder", step(&Schedule::reorder))
      .def("set_mode",
           [](Schedule& s, const VarRef& loop, std::string_view mode) {
             atomically(s, [&](Schedule& t) { t.set_mode(loop, enum_named<LoopKind>(mode)); });
           })
      .def("bind", step(&Schedule::bind))
      .def("add_unit_loop", step(&Schedule::add_unit_loop))
      .def("annotate",
           [](Schedule& s, const Place& place, const std::string& key,
              const std::optional<NodeRef>& value) {
             atomically(s, [&](Schedule& t) { t.annotate(place, key, value.value_or(nullptr)); });
           })
      .def("compute_inline", step(&Schedule::compute_inline))
      .def("reverse_compute_inline", step(&Schedule::reverse_compute_inline))
      .def("compute_at", step(&Schedule::compute_at), nb::arg("block"), nb::arg("loop"),
           nb::arg("keep_unit_loops"), nb::arg("is_shared") = false)
      .def("reverse_compute_at", step(&Schedule::reverse_compute_at))
      .def("cache_read", step(&Schedule::cache_read))
      .def("cache_write", step(&Schedule::cache_write))
      .def("set_scope", step(&Schedule::set_scope))
      .def("decompose_reduction", step(&Schedule::decompose_reduction))
      .def("rfactor", step(&Schedule::rfactor))
      .def("transform_layout",
           [](Schedule& s, const BufferRef& buffer, const Vars& from, const Exprs& to,
              const MaybeExpr& padding) {
             atomically(s, [&](Schedule& t) {
               t.transform_layout(buffer, {from, to}, padding.value_or(nullptr));
             });
           })
      .def("transform_block_layout",
           [](Schedule& s, const std::string& block, const Vars& from, const Exprs& to) {
             atomically(s, [&](Schedule& t) { t.transform_block_layout(block, {from, to}); });
           })
      .def("blockize", step(&Schedule::blockize))
      .def("tensorize", step(&Schedule::tensorize));
}

}  // namespace tenloom::python

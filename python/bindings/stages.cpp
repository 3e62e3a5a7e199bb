// Bindings for the stage schedule, `te.Schedule`.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

#include "arith/simplify.h"
#include "nodes.h"
#include "runtime/text.h"
#include "te/tensorize_region.h"

namespace tenloom::python {

using namespace ir;
using namespace te::graph;

namespace {

// In Python, a range is a pair (min, extent).
using Pair = std::pair<Expr, Expr>;
using AxisPairs = std::vector<std::pair<AxisRef, Pair>>;
using InputPairs = std::vector<std::pair<TensorRef, std::vector<Pair>>>;

Pair to_pair(const Range& range) { return {range.min, range.extent}; }
Range to_range(const Pair& pair) { return {pair.first, pair.second}; }

AxisPairs to_pairs(const AxisRanges& ranges) {
  return transformed(
      ranges, [](const auto& entry) { return std::pair(entry.first, to_pair(entry.second)); });
}

AxisRanges to_ranges(const AxisPairs& pairs) {
  return transformed(
      pairs, [](const auto& entry) { return std::pair(entry.first, to_range(entry.second)); });
}

void bind_queries(nb::class_<StageSchedule>& stages) {
  using Self = const StageSchedule&;
  stages.def("key_of", &StageSchedule::key_of)
      .def("order", &StageSchedule::order)
      .def("outputs", &StageSchedule::outputs)
      .def("formula", [](Self s, const OperationRef& op) { return s.stage(op).op; })
      .def("leaves", [](Self s, const OperationRef& op) { return s.stage(op).leaves; })
      .def("scope", [](Self s, const OperationRef& op) { return s.stage(op).scope; })
      .def("lower", &lower)
      .def("natural_parameters", &natural_parameters)
      .def("infer_bounds", [](Self s) { return to_pairs(infer_bounds(s)); })
      .def("tensorize_region",
           [](Self s, const OperationRef& op, const AxisPairs& bounds) {
             const Region region = tensorize_region(s.stage(op), to_ranges(bounds));
             return std::pair(to_pairs(region.axes),
                              transformed(region.inputs, [](const auto& input) {
                                return std::pair(input.first, transformed(input.second, to_pair));
                              }));
           })
      .def("restate_body", [](Self s, const OperationRef& op, const AxisPairs& axes,
                              const InputPairs& inputs, const Ref<const ComputeOp>& intrinsic) {
        const auto boxes = transformed(inputs, [](const auto& input) {
          return std::pair(input.first, transformed(input.second, to_range));
        });
        return restate_body(s.stage(op), {to_ranges(axes), boxes}, *intrinsic);
      });
}

}  // namespace

void bind_stages(nb::module_& m) {
  using MaybeExpr = std::optional<Expr>;
  nb::class_<StageSchedule> stages(m, "Stages");
  stages.def(nb::init<const std::vector<OperationRef>&>())
      .def("copy", [](const StageSchedule& s) { return s; })
      .def("split",
           [](StageSchedule& s, const OperationRef& op, const AxisRef& axis,
              const MaybeExpr& factor, const MaybeExpr& parts) {
             return s.split(op, axis, factor.value_or(nullptr), parts.value_or(nullptr));
           })
      .def("fuse", &StageSchedule::fuse)
      .def("reorder", &StageSchedule::reorder)
      .def("set_mode",
           [](StageSchedule& s, const OperationRef& op, const AxisRef& axis,
              std::string_view mode) { s.set_mode(op, axis, enum_named<LoopKind>(mode)); })
      .def("bind", &StageSchedule::bind)
      .def("pragma", &StageSchedule::pragma)
      .def("prefetch", &StageSchedule::prefetch)
      .def("tensorize", &StageSchedule::tensorize)
      .def("set_scope", &StageSchedule::set_scope)
      .def("compute_at", &StageSchedule::compute_at)
      .def("compute_inline", &StageSchedule::compute_inline)
      .def("compute_root", &StageSchedule::compute_root)
      .def("cache_read", &StageSchedule::cache_read)
      .def("cache_write", &StageSchedule::cache_write)
      .def("rfactor", &StageSchedule::rfactor);
  bind_queries(stages);

  m.def("simplified", [](const Expr& e, const std::vector<std::pair<VarRef, Pair>>& known) {
    Ranges ranges;
    for (const auto& [var, pair] : known) ranges[var] = to_range(pair);
    return simplified(e, ranges);
  });
  m.def("simplified_statement", [](const Stmt& s) { return arith::simplify(s); });
}

}  // namespace tenloom::python

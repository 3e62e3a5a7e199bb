// Differentiates one step of a scan, and builds the reverse scan that accumulates its cotangents.
#include "te/gradient/recurrences.h"

#include <algorithm>
#include <map>

#include "ir/build.h"
#include "ir/loops.h"
#include "ir/printer.h"
#include "ir/traverse.h"
#include "runtime/text.h"
#include "te/batching.h"
#include "te/cuts.h"
#include "te/gradient/gradient.h"
#include "te/gradient/sum.h"
#include "te/scans.h"

namespace tenloom::te::graph {

using namespace ir;

namespace {

Exprs after_first(const Exprs& items) { return {items.begin() + 1, items.end()}; }

TensorRef stand_in(const TensorRef& tensor) {
  return placeholder(tensor->op->name, tensor->shape, tensor->dtype);
}

/// Reads an element, with its formula inlined if that is a short map. No later pass inlines a stage
/// into a loop over time.
Expr inlined_read(const TensorRef& tensor, const Exprs& indices) {
  constexpr uint32_t kLongFormula = 200;
  const auto* stage = tensor->op.as<ComputeOp>();
  const Expr value = stage ? stage->body[static_cast<size_t>(tensor->value_index)] : nullptr;
  if (!stage || value.as<Reduce>() || stage->has_effects || !stage->tag_name.empty() ||
      value->size > kLongFormula)
    return read(tensor, indices);
  Substitution point;
  for (size_t d = 0; d < indices.size(); ++d)
    point[stage->axis[d]->var] = cast(stage->axis[d]->var->dtype, indices[d]);
  return substitute(value, point);
}

/// One step of a scan, with the scan's axis as the variable for time. It reads only placeholders.
class Step {
 public:
  /// The placeholder for the row of a state `lag` steps earlier.
  struct Past {
    size_t state = 0;
    int64_t lag = 0;
    TensorRef row;
  };

  explicit Step(const OperationRef& op)
      : scan_(*op.as<ScanOp>()),
        cell_(Scans(operations_reachable_from(outputs_of(op))).cell_of(op)) {
    for (const TensorRef& update : scan_.update) results.push_back(row_of(update, 0));
  }

  Tensors results;
  std::vector<Past> pasts;
  Tensors sources;    // The tensors outside the scan that the step reads.
  Tensors stand_ins;  // The placeholder for each of `sources`.

 private:
  Expr now() const { return scan_.scan_axis->var; }

  /// The row of one of the cell's stages `lag` steps earlier, as a stage with no axis of time.
  TensorRef row_of(const TensorRef& tensor, int64_t lag) {
    const std::pair key(tensor->op.get(), lag);
    if (!rows_.contains(key)) {
      const ComputeOp& stage = *tensor->op.as<ComputeOp>();
      const VarRef& time = stage.axis[0]->var;
      const Expr row = cast(time->dtype, now() - lag);
      IndexFacts at_a_step({});
      at_a_step.assume(le(scan_.scan_axis->min, now()) & lt(now(), scan_.state[0]->shape[0]));
      const Expr exists = at_a_step.simplify(le(0, row) & lt(row, tensor->shape[0]));
      const Exprs body = transformed(stage.body, [&](const Expr& written) -> Expr {
        const Expr value = rewrite<TensorRead>(substitute(written, {{time, row}}),
                                               [this](const TensorRead& e) { return element(e); });
        const auto* total = value.as<Reduce>();
        if (!total) return if_then_else(exists, value, constant(value->dtype, 0));
        return with(*total, [&](Reduce& r) { r.condition = both(exists, r.condition); });
      });
      rows_[key] =
          compute(stage.name, {stage.axis.begin() + 1, stage.axis.end()}, body, stage.tag_name);
    }
    return rows_[key][static_cast<size_t>(tensor->value_index)];
  }

  Expr element(const TensorRead& access) {
    const TensorRef& tensor = access.producer;
    const auto is_this_tensor = [&](const TensorRef& other) {
      return is_same_tensor(*other, *tensor);
    };
    // A read of an update is a read of its state.
    const auto state = static_cast<size_t>(
        std::min(std::ranges::find_if(scan_.state, is_this_tensor) - scan_.state.begin(),
                 std::ranges::find_if(scan_.update, is_this_tensor) - scan_.update.begin()));
    const bool is_state = state < scan_.state.size();
    if (!is_state && !has(cell_, tensor->op)) {
      const auto found =
          static_cast<size_t>(std::ranges::find_if(sources, is_this_tensor) - sources.begin());
      if (found == sources.size()) {
        sources.push_back(tensor);
        stand_ins.push_back(stand_in(tensor));
      }
      return read(stand_ins[found], access.indices);
    }
    const Expr distance = IndexFacts({}).of(now() - access.indices[0]);
    const int64_t lag = (distance ? as_int(distance) : std::nullopt).value_or(-1);
    if (lag < 0 || (is_state && lag == 0 && state >= results.size())) {
      fail(ErrorKind::kValue, "cannot differentiate '", scan_.name, "': it reads row ",
           access.indices[0], " of '", tensor->op->name,
           "', which is not a fixed number of steps back");
    }
    if (!is_state) return read(row_of(tensor, lag), after_first(access.indices));
    const TensorRef row = lag == 0 ? results[state] : past(state, lag);
    return read(row, after_first(access.indices));
  }

  TensorRef past(size_t state, int64_t lag) {
    for (const Past& known : pasts) {
      if (known.state == state && known.lag == lag) return known.row;
    }
    const TensorRef& whole = scan_.state[state];
    pasts.push_back(
        {state, lag, placeholder(whole->op->name, after_first(whole->shape), whole->dtype)});
    return pasts.back().row;
  }

  const ScanOp& scan_;
  std::vector<OperationRef> cell_;
  std::map<std::pair<const Operation*, int64_t>, Tensors> rows_;
};

/// The reverse scan. Its row `back` belongs to the forward scan's row `last - back`.
class Adjoint {
 public:
  Adjoint(const OperationRef& op, const Exprs& batch)
      : scan_(*op.as<ScanOp>()),
        step_(op),
        batch_(batch),
        last_(scan_.state[0]->shape[0] - 1),
        over_steps_(scan_.scan_axis->extent),
        outputs_(outputs_of(op)),
        output_stand_ins_(transformed(outputs_, stand_in)) {
    over_steps_.vary(scan_.scan_axis->var, [this](const Expr& back) { return last_ - back; });
    for (const Step::Past& past : step_.pasts) {
      over_steps_.vary(past.row, [this, past](const Expr& back, const Exprs& indices) {
        return read(output_stand_ins_[past.state],
                    joined<Expr>({{last_ - back - past.lag}, indices}));
      });
    }
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i]->dtype.is_float()) float_states_.push_back(i);
    }
  }

  std::vector<TensorGradient> parts(const Tensors& heads,
                                    FunctionRef<bool(const TensorRef&)> is_wanted) {
    const Tensors totals = scan_back(heads);
    Tensors receivers;
    Tensors wanted;
    for (size_t i = 0; i < step_.sources.size(); ++i) {
      if (!is_wanted(step_.sources[i])) continue;
      receivers.push_back(step_.sources[i]);
      wanted.push_back(step_.stand_ins[i]);
    }
    const auto in_order = [](const Expr& back) { return back; };
    Tensors shares = gradients(
        over_steps_.of(of_floats(step_.results)),
        transformed(totals,
                    [&](auto& all) { return rows(all, scan_.scan_axis->extent, in_order); }),
        wanted);
    for (size_t i = 0; i < float_states_.size(); ++i) {
      receivers.push_back(scan_.init[float_states_[i]]);
      shares.push_back(rows(totals[i], receivers.back()->shape[0],
                            [this](const Expr& time) { return last_ - time; }));
    }
    std::vector<TensorGradient> parts;
    for (size_t i = 0; i < shares.size(); ++i) {
      if (shares[i]) parts.push_back({receivers[i], shares[i]});
    }
    std::erase(shares, TensorRef());
    shares = with_replaced(shares, joined({step_.stand_ins, output_stand_ins_}),
                           joined({step_.sources, outputs_}));
    for (size_t i = 0; i < parts.size(); ++i) parts[i].gradient = shares[i];
    return parts;
  }

 private:
  Tensors of_floats(const Tensors& tensors) const {
    return transformed(float_states_, [&](size_t i) { return tensors[i]; });
  }

  /// `count` rows of `total`, of which row `t` is its row `source(t)`, with time after the batch
  /// axes.
  TensorRef rows(const TensorRef& total, const Expr& count,
                 FunctionRef<Expr(const Expr&)> source) const {
    Axes axes = axes_over(after_first(total->shape));
    const AxisRef time = spatial_axis("t", count);
    const Expr value = read(total, joined<Expr>({{source(time->var)}, point_of(axes)}));
    axes.insert(axes.begin() + std::ssize(batch_), time);
    return compute(total->op->name + "_rows", axes, {value})[0];
  }

  /// For each float state, the total cotangent of each of its rows, last row first.
  Tensors scan_back(const Tensors& heads) {
    Tensors states;
    Tensors row_heads;
    for (const TensorRef& result : of_floats(step_.results)) {
      const Exprs shape = joined({batch_, result->shape});
      const std::string name = result->op->name + "_grad";
      states.push_back(
          placeholder(name, joined<Expr>({{scan_.state[0]->shape[0]}, shape}), result->dtype));
      row_heads.push_back(placeholder(name, shape, result->dtype));
      over_steps_.vary(row_heads.back(),
                       [all = states.back()](const Expr& back, const Exprs& indices) {
                         return read(all, joined<Expr>({{back}, indices}));
                       });
    }
    Tensors passed = gradients(of_floats(step_.results), row_heads,
                               transformed(step_.pasts, [](auto& past) { return past.row; }));
    for (TensorRef& share : passed) share = share ? over_steps_.of({share})[0] : nullptr;

    const Expr& length = states[0]->shape[0];
    const Expr first_rows =
        as_int(scan_.scan_axis->min).value_or(0) > 0 ? constant(kInt32, 1) : min(length, 1);
    Tensors inits;
    Tensors updates;
    for (size_t i = 0; i < states.size(); ++i) {
      const Axes row = axes_over(row_heads[i]->shape);
      const auto head_at = [&](const AxisRef& back) {
        Exprs point = point_of(row);
        point.insert(point.begin() + std::ssize(batch_), last_ - back->var);
        const TensorRef& head = heads[float_states_[i]];
        return head ? inlined_read(head, point) : constant(states[i]->dtype, 0);
      };
      const AxisRef first = spatial_axis("back", first_rows);
      const AxisRef back = spatial_axis("back", length);
      Expr total = head_at(back);
      IndexFacts known({back});
      known.assume(lt(0, back->var));
      for (size_t p = 0; p < passed.size(); ++p) {
        if (!passed[p] || step_.pasts[p].state != float_states_[i]) continue;
        const Expr later = back->var - step_.pasts[p].lag;
        total = total +
                if_then_else(known.simplify(le(0, later) & lt(later, passed[p]->shape[0])),
                             inlined_read(passed[p], joined<Expr>({{later}, point_of(row)})), 0);
      }
      const std::string& name = states[i]->op->name;
      inits.push_back(
          compute(name + "_last", joined<AxisRef>({{first}, row}), {head_at(first)})[0]);
      updates.push_back(compute(name, joined<AxisRef>({{back}, row}), {total})[0]);
    }
    return scan(scan_.name + "_grad", inits, updates, states);
  }

  const ScanOp& scan_;
  Step step_;
  Exprs batch_;
  Expr last_;
  Batch over_steps_;
  Tensors outputs_;
  /// Placeholders for the outputs, so that the gradient does not pass through the scan again.
  Tensors output_stand_ins_;
  std::vector<size_t> float_states_;
};

}  // namespace

std::vector<TensorGradient> scan_gradients(const OperationRef& scan, const Tensors& heads,
                                           const Exprs& batch,
                                           FunctionRef<bool(const TensorRef&)> is_wanted) {
  const ScanOp& op = *scan.as<ScanOp>();
  if (!is_int(op.scan_axis->extent, 0)) return Adjoint(scan, batch).parts(heads, is_wanted);
  std::vector<TensorGradient> parts;
  for (size_t i = 0; i < heads.size(); ++i) {
    if (heads[i]) parts.push_back({op.init[i], heads[i]});
  }
  return parts;
}

}  // namespace tenloom::te::graph

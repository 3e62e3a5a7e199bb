// Winograd's F(m x m, 3 x 3): a tile of m x m outputs takes (m + 2)^2 products for each pair of
// channels, where the plain sum takes 9 m^2.
//
//     V = B d B^T  of each tile of the input     U = G w G^T  of each filter, once
//     M = the sum over channels of U * V         the tile of the output = A M A^T
#include <algorithm>

#include "graph/access.h"
#include "graph/outliers.h"
#include "graph/rewrites.h"
#include "graph/roles.h"
#include "ir/build.h"
#include "ir/traverse.h"
#include "schedule/schedule.h"

namespace tenloom::graph {

using namespace ir;

namespace {

constexpr int64_t kTaps = Convolution::kTaps;

using Matrix = std::vector<std::vector<double>>;

/// One F(m x m, 3 x 3), where m is `outputs`, with its matrices B, G and A.
struct Method {
  int64_t outputs;
  Matrix b, g, a;
  int64_t inputs() const { return outputs + kTaps - 1; }
};

/// F(2 x 2, 3 x 3) from the interpolation points 0, 1, -1 and infinity, and F(4 x 4, 3 x 3) from
/// those and 2 and -2.
const std::vector<Method>& methods() {
  static const std::vector<Method> all{
      {2,
       {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
       {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
       {{1, 1, 1, 0}, {0, 1, -1, 1}}},
      {4,
       {{4, 0, -5, 0, 1, 0},
        {0, -4, -4, 1, 1, 0},
        {0, 4, -4, -1, 1, 0},
        {0, -2, -1, 2, 1, 0},
        {0, 2, -1, -2, 1, 0},
        {0, 4, 0, -5, 0, 1}},
       {{1 / 4.0, 0, 0},
        {-1 / 6.0, -1 / 6.0, -1 / 6.0},
        {-1 / 6.0, 1 / 6.0, -1 / 6.0},
        {1 / 24.0, 1 / 12.0, 1 / 6.0},
        {1 / 24.0, -1 / 12.0, 1 / 6.0},
        {0, 0, 1}},
       {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}}};
  return all;
}

/// The sum of `factors[i] * term(i)`, without the terms whose factor is zero.
Expr combination(const std::vector<double>& factors, FunctionRef<Expr(int64_t)> term) {
  Expr total;
  for (int64_t i = 0; i < std::ssize(factors); ++i) {
    if (factors[i] == 0) continue;
    const Expr value = term(i);
    const Expr scaled = factors[i] == 1 ? value : value * float_constant(kFloat32, factors[i]);
    if (!total) {
      total = scaled;
    } else if (factors[i] == -1) {
      total = total - value;
    } else {
      total = total + scaled;
    }
  }
  return total;
}

/// Stores `matrix * source * matrix^T`, element by element. LLVM eliminates the common
/// subexpressions.
Stmt both_sides(const Matrix& matrix, FunctionRef<Expr(int64_t, int64_t)> source,
                FunctionRef<Stmt(int64_t, int64_t, const Expr&)> write) {
  Stmts stores;
  for (int64_t i = 0; i < std::ssize(matrix); ++i) {
    for (int64_t j = 0; j < std::ssize(matrix); ++j) {
      const auto left_product = [&](int64_t x) {
        return combination(matrix[i], [&](int64_t y) { return source(y, x); });
      };
      stores.push_back(write(i, j, combination(matrix[j], left_product)));
    }
  }
  return sequence(stores);
}

double channel_pairs(const Convolution& c) {
  return volume(extents_of(c.channels)) * volume({c.operands.column.extent});
}

/// The bytes of the transformed filters. All of them are extra, since the plain filters stay for
/// the tiles that hold an outlier.
double added_bytes(const Convolution& c, const Method& method) {
  return channel_pairs(c) *
         static_cast<double>(method.inputs() * method.inputs() * kFloat32.bytes());
}

/// The multiply-adds that the method saves on one image, less what the transforms and the larger
/// weights cost.
double saving(const Convolution& c, const Method& method) {
  constexpr double kTransformCost = 30;  // Multiply-adds for each element of V or M.
  constexpr double kByteCost = 4;        // Multiply-adds for each extra byte of weights.
  constexpr double kPlainShare = 0.8;    // The share of the plain sum's cost that it must beat.
  const auto places = static_cast<double>(method.inputs() * method.inputs());
  const double points = volume(extents_of(c.tiles(method.outputs))) * places;
  const double sides = volume(extents_of(c.channels)) + volume({c.operands.column.extent});
  const double plain = volume(extents_of(c.pixels)) * kTaps * kTaps * channel_pairs(c);
  const double more_read = (places - kTaps * kTaps) * channel_pairs(c) * kFloat32.bytes();
  return kPlainShare * plain - points * (channel_pairs(c) + sides * kTransformCost) -
         more_read * kByteCost;
}

/// Makes the stages that replace one convolution.
class Rewrite {
 public:
  Rewrite(const Run& run, Constants& constants, const Nest& stage, const Convolution& c,
          const Method& method)
      : run_(run),
        constants_(constants),
        stage_(stage),
        c_(c),
        method_(method),
        tiles_(c.tiles(method.outputs)) {
    for (const Loop& tap : c.taps)
      places_.push_back({copy_var(tap.var, "_place"), index_constant(method.inputs())});
  }

  std::vector<Nest> stages() {
    const Outliers outliers =
        find_outliers(constants_, stage_.name, with_padding_inlined(), method_.outputs);
    stages_ = outliers.stages;
    const BufferRef output = transformed_output(products(transformed_input(padded_input())));
    const Expr fast = load(output, point_of(joined({c_.images, c_.pixels, c_.column()})));
    const Expr value = if_then_else(outliers.is_balanced, fast, outliers.direct);
    add(make_map_stage(stage_.name, stage_.spatial_loops(),
                       store(result_of(stage_), result_indices(stage_), value)));
    return std::move(stages_);
  }

 private:
  /// The convolution with its padding stage inlined, for the search for outliers. The padding is
  /// then left with one reader, so it fuses with the transform and is never stored.
  Convolution with_padding_inlined() const {
    Convolution c = c_;
    const BufferRef input = c.operands.data.as<Load>()->buffer;
    const std::vector<Nest>& stages = run_.stages;
    const auto writer = std::ranges::find(stages, input, [](auto& s) { return result_of(s); });
    if (writer != stages.end() && only_pads(*writer)) {
      const Stmt read = make<Evaluate>(c.operands.data);
      c.operands.data = schedule::inline_loads(read, {{input, *writer}}).as<Evaluate>()->value;
    }
    return c;
  }

  BufferRef buffer(const char* role, const Exprs& shape) const {
    return make<Buffer>(concat("winograd_", role, '_', stage_.name), kFloat32, shape, "global");
  }

  BufferRef add(Nest stage) {
    stage.renew_loops(0);
    return result_of(stages_.emplace_back(std::move(stage)));
  }

  /// The subscripts of pixel (y, x) of the current tile, in an image whose last axes are `last`.
  Exprs in_tile(int64_t y, int64_t x, const Loops& last) const {
    return joined({point_of(c_.images),
                   {tiles_[0].var * method_.outputs + y, tiles_[1].var * method_.outputs + x},
                   point_of(last)});
  }

  /// The subscripts of element (y, x) of the current tile, in V or M.
  Exprs at_place(const Expr& y, const Expr& x, const Loops& last) const {
    return joined({{y, x}, point_of(joined({c_.images, tiles_, last}))});
  }

  BufferRef padded_input() {
    const Loops loops = joined({c_.images, c_.input_pixels(method_.outputs), c_.channels});
    return add(constants_.new_stage(stage_.name + "_padded", loops, c_.input()));
  }

  BufferRef transformed_input(const BufferRef& padded) {
    const Loops loops = joined({c_.images, tiles_, c_.channels});
    const BufferRef result = buffer("tiles", extents_of(joined({places_, loops})));
    const Stmt body = both_sides(
        method_.b, [&](int64_t y, int64_t x) { return load(padded, in_tile(y, x, c_.channels)); },
        [&](int64_t y, int64_t x, const Expr& value) {
          return store(result, at_place(index_constant(y), index_constant(x), c_.channels), value);
        });
    return add(make_map_stage(result->name, loops, body));
  }

  Expr transformed_weight() const {
    const auto factor = [&](size_t d, int64_t tap) {
      Expr value = constant(kFloat32, 0);
      for (int64_t place = 0; place < method_.inputs(); ++place)
        value = select(eq(places_[d].var, place), float_constant(kFloat32, method_.g[place][tap]),
                       value);
      return value;
    };
    const std::vector<double> ones(kTaps, 1);
    return combination(ones, [&](int64_t y) {
      return factor(0, y) * combination(ones, [&](int64_t x) {
               return factor(1, x) *
                      substitute(c_.operands.weight, {{c_.taps[0].var, index_constant(y)},
                                                      {c_.taps[1].var, index_constant(x)}});
             });
    });
  }

  BufferRef products(const BufferRef& input) {
    // U gets a stage of its own, since packing never makes constants grow.
    const Loops weights = joined({places_, c_.channels, c_.column()});
    const BufferRef filters =
        add(constants_.new_stage("winograd_filters_" + stage_.name, weights, transformed_weight()));
    const Expr term = load(input, at_place(places_[0].var, places_[1].var, c_.channels)) *
                      load(filters, point_of(weights));
    return add(constants_.new_reduction("winograd_products_" + stage_.name, BinaryOp::kAdd,
                                        joined({places_, c_.images, tiles_, c_.column()}),
                                        c_.channels, term));
  }

  BufferRef transformed_output(const BufferRef& sums) {
    Loops pixels = tiles_;
    for (Loop& pixel : pixels) pixel.extent = pixel.extent * method_.outputs;
    const BufferRef result = buffer("whole", extents_of(joined({c_.images, pixels, c_.column()})));
    const Stmt body = both_sides(
        method_.a,
        [&](int64_t y, int64_t x) {
          return load(sums, at_place(index_constant(y), index_constant(x), c_.column()));
        },
        [&](int64_t y, int64_t x, const Expr& value) {
          return store(result, in_tile(y, x, c_.column()), value);
        });
    return add(make_map_stage(result->name, joined({c_.images, tiles_, c_.column()}), body));
  }

  const Run& run_;
  Constants& constants_;
  const Nest& stage_;
  const Convolution& c_;
  const Method& method_;
  Loops tiles_;
  Loops places_;  // Over the rows and columns of a transformed tile.
  std::vector<Nest> stages_;
};

/// A method for the convolution at `position` in its run.
struct Option {
  size_t position;
  Convolution convolution;
  const Method* method;
  double worth() const { return saving(convolution, *method) / added_bytes(convolution, *method); }
};

/// The bytes by which the weights may grow.
double allowance(const Graph& graph) {
  constexpr double kShare = 0.3;          // The allowed growth, as a share of the weights' bytes.
  constexpr double kOverheads = 6 << 20;  // The bytes that any model takes beyond its tensors.
  constexpr double kLeast = 1 << 20;      // The bytes that even a small model may add.
  double bytes = 0;
  for (const BufferRef& weight : Roles(*graph.func).buffers(Role::kConstant))
    bytes += bytes_of(weight);
  return std::max(kShare * bytes - kOverheads, kLeast);
}

/// Picks greedily, by the saving for each added byte. `room` is what is left of the allowance.
void use_winograd_in(Run& run, Constants& constants, double& room) {
  std::vector<Nest>& stages = run.stages;
  std::vector<Option> options;
  for (size_t i = 0; i < stages.size(); ++i) {
    const auto convolution = Convolution::of(stages[i], constants);
    for (const Method& method : methods()) {
      if (convolution && saving(*convolution, method) > 0)
        options.push_back({i, *convolution, &method});
    }
  }
  std::ranges::stable_sort(options, std::greater(), &Option::worth);
  std::vector<const Option*> chosen(stages.size());
  for (const Option& option : options) {
    const Convolution& c = option.convolution;
    const Option* earlier = chosen[option.position];
    const double bytes =
        added_bytes(c, *option.method) - (earlier ? added_bytes(c, *earlier->method) : 0);
    if (bytes > room || (earlier && saving(c, *earlier->method) >= saving(c, *option.method)))
      continue;
    room -= bytes;
    chosen[option.position] = &option;
  }
  std::vector<Nest> result;
  for (size_t i = 0; i < stages.size(); ++i) {
    if (!chosen[i]) {
      result.push_back(stages[i]);
      continue;
    }
    Rewrite winograd(run, constants, stages[i], chosen[i]->convolution, *chosen[i]->method);
    std::ranges::move(winograd.stages(), std::back_inserter(result));
  }
  stages = std::move(result);
}

}  // namespace

void use_winograd(Graph& graph, Constants& constants) {
  double room = allowance(graph);
  rewrite_runs(graph, [&](Run& run) { use_winograd_in(run, constants, room); });
}

}  // namespace tenloom::graph

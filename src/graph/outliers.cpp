#include "graph/outliers.h"

#include "ir/build.h"
#include "ir/traverse.h"

namespace tenloom::graph {

using namespace ir;

namespace {

// The most that a tile's energy may exceed a window's by. A tile of 6 x 6 equal pixels has four
// times the energy of a window. Errors grow as the square root of the energy, so this allows eight
// times the error of such a tile.
constexpr double kMostEnergyRatio = 256;
// The least magnitude that a weight counts as, so that an input large enough to overflow a
// transform has infinite energy.
constexpr double kLeastWeight = 0x1p-32;

class Finder {
 public:
  Finder(Constants& constants, std::string name, const Convolution& c, int64_t size)
      : constants_(constants), name_(std::move(name)), c_(c), size_(size), tiles_(c.tiles(size)) {}

  Outliers run() {
    const Expr is_balanced = balanced_tiles(energies());
    const Loops within = square(size_);
    const Expr direct = direct_sums(is_balanced, within);
    Substitution at_pixel;
    for (size_t d = 0; d < 2; ++d) {
      at_pixel[tiles_[d].var] = c_.pixels[d].var / size_;
      at_pixel[within[d].var] = c_.pixels[d].var % size_;
    }
    return {std::move(stages_), substitute(is_balanced, at_pixel), substitute(direct, at_pixel)};
  }

 private:
  static Loops square(int64_t side) {
    return {{make_var("y"), index_constant(side)}, {make_var("x"), index_constant(side)}};
  }

  /// Adds a stage, and gives its result at the point of `loops`.
  Expr map(const char* role, const Loops& loops, const Expr& value) {
    return read_of(stages_.emplace_back(constants_.new_stage(name_ + role, loops, value)), loops);
  }
  Expr reduce(const char* role, BinaryOp op, const Loops& loops, const Loops& steps,
              const Expr& value) {
    return read_of(
        stages_.emplace_back(constants_.new_reduction(name_ + role, op, loops, steps, value)),
        loops);
  }

  /// Maps the pixel loops to the position `place` within the current tile.
  Substitution pixel_at(const Loops& place) const {
    return {{c_.pixels[0].var, tiles_[0].var * size_ + place[0].var},
            {c_.pixels[1].var, tiles_[1].var * size_ + place[1].var}};
  }
  /// As `pixel_at`, but clamped: a tile that overhangs the result repeats its last pixel.
  Substitution output_at(const Loops& place) const {
    Substitution point = pixel_at(place);
    for (const Loop& pixel : c_.pixels)
      point[pixel.var] = min(Expr(point[pixel.var].as<ExprNode>()), pixel.extent - 1);
    return point;
  }

  Expr energies() {
    const Expr magnitude =
        max(call(Intrinsic::kAbs, {c_.operands.weight}), float_constant(kFloat32, kLeastWeight));
    const Expr largest =
        reduce("_largest", BinaryOp::kMax, c_.channels, joined({c_.column(), c_.taps}), magnitude);
    return reduce("_energy", BinaryOp::kAdd, joined({c_.images, c_.input_pixels(size_)}),
                  c_.channels,
                  with_value(c_.input() * largest, [](const Expr& x) { return x * x; }));
  }

  Expr balanced_tiles(const Expr& energy) {
    const Expr of_window =
        reduce("_windows", BinaryOp::kAdd, joined({c_.images, c_.pixels}), c_.taps,
               substitute(energy, {{c_.pixels[0].var, c_.pixels[0].var + c_.taps[0].var},
                                   {c_.pixels[1].var, c_.pixels[1].var + c_.taps[1].var}}));
    const Loops loops = joined({c_.images, tiles_});
    const Loops inputs = square(size_ + Convolution::kTaps - 1);
    const Loops outputs = square(size_);
    const Expr total =
        reduce("_total", BinaryOp::kAdd, loops, inputs, substitute(energy, pixel_at(inputs)));
    const Expr least =
        reduce("_least", BinaryOp::kMin, loops, outputs, substitute(of_window, output_at(outputs)));
    // The test is on a difference so that it fails where both are infinite, which gives NaN.
    return map("_even", loops, le(total - least * float_constant(kFloat32, kMostEnergyRatio), 0));
  }

  /// The plain convolution, tile by tile. In a balanced tile the loop over rows has extent 0, so
  /// nothing is computed or written.
  Expr direct_sums(const Expr& is_balanced, const Loops& within) {
    const Loops depth = joined({c_.taps, c_.channels});
    const Expr filter = map("_filters", joined({depth, c_.column()}), c_.operands.weight);
    const Expr term = substitute(c_.operands.data, output_at(within)) * filter;
    const Expr sum = reduce("_direct", BinaryOp::kAdd,
                            joined({c_.images, tiles_, within, c_.column()}), depth, term);
    Nest& stage = stages_.back();
    const size_t row = c_.images.size() + tiles_.size();
    const Exprs tile = point_of(Loops(stage.loops.begin(), stage.loops.begin() + row));
    stage.loops[row].extent =
        select(load(is_balanced.as<Load>()->buffer, tile), 0, stage.loops[row].extent);
    return sum;
  }

  Constants& constants_;
  std::string name_;
  const Convolution& c_;
  int64_t size_;
  Loops tiles_;
  std::vector<Nest> stages_;
};

}  // namespace

Outliers find_outliers(Constants& constants, const std::string& name,
                       const Convolution& convolution, int64_t size) {
  return Finder(constants, name, convolution, size).run();
}

}  // namespace tenloom::graph

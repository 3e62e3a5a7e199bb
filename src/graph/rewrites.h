// The rewrites of a graph. They match structure and never an operator's name, and change nothing
// but rounding. `driver/pipeline.cpp` lists them in order, and each one's file opens with a sketch.
#pragma once

#include <string_view>

#include "graph/constants.h"
#include "ir/target.h"

namespace tenloom::graph {

// inlining.cpp

/// Inlines views (reshapes, transposes, slices, broadcasts) and the decoding of narrow constants,
/// and then maps where that repeats no real work. Folds the constants. Returns the names of what it
/// inlined.
std::vector<std::string> inline_stages(Run& run, Constants& constants);

/// Whether evaluating `value` costs about what loading it would.
bool is_free(const ir::Expr& value);

/// Whether `value` is a few cheap operations that widen a narrow integer, as dequantizing is.
bool decodes_integers(const ir::Expr& value);

/// Whether `reader` loads each element of `buffer` at no more than one of its points.
bool reads_once(const Nest& reader, const ir::BufferRef& buffer);

// hoisting.cpp

/// Moves ahead of each loop the maps that are invariant in it.
void hoist_invariants(Graph& graph);

// integer_sums.cpp

/// Makes sums of products of dequantized integers into integer sums, where `target` has dots for
/// them. Says whether it changed anything, after which more may be inlined.
bool sum_as_integers(Run& run, Constants& constants, const ir::Target& target);

// lookups.cpp

/// Two formulas that are equal at each point of `loops`. `original` reads a constant, and `copied`
/// reads a packed copy of it.
struct Copy {
  ir::Loops loops;
  ir::Expr original;
  ir::Expr copied;
};
using Copies = std::vector<Copy>;

/// Makes each map that runs at a call read the packed copies of its constants, so that a table of
/// embeddings which is also a layer's weight is stored once.
void look_up_in_copies(Graph& graph, const Copies& copies, const Constants& constants);

// dots.cpp

/// Makes sums of products of narrow numbers take a 32-bit word of terms at once, with the target's
/// dot instructions. Adds to `copies` the constants that it encodes again.
void use_dots(Run& run, Constants& constants, const ir::Target& target, Copies& copies);

// in_place.cpp

/// Pairs of positions among a function's parameters: an output, and the input that it overwrites.
using Aliases = std::vector<std::pair<size_t, size_t>>;

/// The function without those outputs: it leaves their values in the inputs instead.
ir::PrimFuncRef with_aliases(const ir::PrimFuncRef& func, const Aliases& aliases);

/// Where a buffer is updated by way of a temporary copy, and the accesses allow it, updates the
/// buffer directly.
void update_in_place(Graph& graph, const Constants& constants);

// layouts.cpp

/// Asks the scheduler for the panel width of a contraction with these `columns`. `laid_out` is
/// `stage` with the columns last in its result. Gives zero if it is no contraction, and nothing if
/// another loop makes far better columns, as an image's pixels do when there are few filters.
using PanelWidth = ir::FunctionRef<std::optional<int64_t>(const Nest& stage, const Nest& laid_out,
                                                          const ir::VarRef& columns)>;

/// Gives reductions the shapes of their epilogues, puts the columns of weighted sums last in
/// memory, and keeps them there through what follows.
void choose_layouts(Run& run, const Constants& constants, PanelWidth panel_width);

/// Splits each loop that is `wanted`, and that the subscripts divide by a constant, into loops over
/// the quotient and the remainder.
void split_by_divisors(Nest& stage, ir::FunctionRef<bool(const ir::Loop&)> wanted);

// winograd.cpp

/// Applies Winograd's algorithm to the convolutions that gain the most from it, within a budget for
/// the growth of the weights.
void use_winograd(Graph& graph, Constants& constants);

// packing.cpp

/// The scope of a buffer that is read at `[..., column / width, depth..., column % width]`.
inline constexpr std::string_view kPanels = "panels";

/// Stores constants in the order that their reductions read them, and no wider than they were.
void pack_constants(Run& run, Constants& constants, PanelWidth panel_width, Copies& copies);

// merging.cpp

/// Fuses neighbouring maps that use the same buffers, as those of an optimizer's step do, so that
/// each buffer passes through the cache once.
void merge_maps(Graph& graph, const Constants& constants);

// kernels.cpp

/// Cuts the run into kernels, in an order in which they can run. A weighted sum takes its padding
/// and its epilogue. Any other stage joins its readers, so that norms and attention stay whole.
Steps cut_into_kernels(const Run& run, const Constants& constants);

// versions.cpp

/// Adds a copy of the steps for the calls in which the sizes that kOftenOne names are all 1.
void add_version_for_ones(Graph& graph, const Constants& constants);

}  // namespace tenloom::graph

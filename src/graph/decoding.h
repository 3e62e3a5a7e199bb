#pragma once

#include "graph/factors.h"

namespace tenloom::graph {

/// For floats against integers of less than a byte, with nothing to reuse: the stages in which each
/// step takes a stored word. None if the stage is no such sum.
std::vector<Nest> decode_by_words(const Nest& stage, Factors factors);

}  // namespace tenloom::graph

// A rewrite for sums of floats times integers of less than a byte, where no dot instruction applies
// and no decoded weight is reused. Each iteration loads one stored word and decodes all its fields.
//
//     for k: C += x[k] * (w[k] - z)   ->   for t: word = W[t]
//                                                 C += x[8t] * (field(word, 0) - z) + ...
//                                                    + x[8t + 7] * (field(word, 7) - z)
#pragma once

#include "graph/factors.h"

namespace tenloom::graph {

/// The stages that replace `stage`, or none if it is not such a sum.
std::vector<Nest> decode_by_words(const Nest& stage, Factors factors);

}  // namespace tenloom::graph

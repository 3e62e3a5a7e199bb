// Builds the statements that updates, loops and sizes from data become.
#pragma once

#include "ir/loops.h"
#include "ir/scopes.h"

namespace tenloom::te::graph {

/// A stage, whose block has this name, that copies all of a buffer.
ir::Stmt copy_stage(const std::string& name, const ir::BufferRef& from, const ir::BufferRef& to);

/// A stage with a spatial axis for each of `loops`. `body` is written in the loops' variables.
ir::Stmt stage_over(const std::string& name, const ir::Loops& loops, const ir::Stmt& body);

/// Runs `body` for each step of `counter`, for as long as the one element of `goes_on` is true.
ir::Stmt loop_while(const ir::BufferRef& goes_on, const ir::Loop& counter, const ir::Stmt& body);

/// The binding of an index that comes from data, after an assertion that its value is in range.
/// `complaint`, unless empty, is the message of that assertion.
std::vector<ir::StmtOrBinding> checked_binding(const ir::Binding& binding,
                                               const std::string& complaint = "");

}  // namespace tenloom::te::graph

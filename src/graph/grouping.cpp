#include "graph/grouping.h"

#include <algorithm>
#include <set>

#include "ir/build.h"

namespace tenloom::graph {

using namespace ir;

const Run& Group::run() const { return grouper_->run_; }

std::vector<Nest> Group::stages() const {
  return transformed(members_, [this](size_t member) { return run().stages[member]; });
}

bool Group::keeps(const BufferRef& buffer) const {
  return !run().shares(buffer) &&
         std::ranges::all_of(grouper_->users_.readers(buffer),
                             [this](size_t reader) { return has(members_, reader); });
}

bool Group::has_producers() const {
  return std::ranges::any_of(buffers_read(last().body), [this](const BufferRef& buffer) {
    return grouper_->users_.writer(buffer).value_or(SIZE_MAX) < members_[0];
  });
}

Buffers Group::temporaries() const {
  Buffers kept;
  for (const size_t member : std::span(members_).first(members_.size() - 1)) {
    std::ranges::copy_if(buffers_written(run().stages[member].body), std::back_inserter(kept),
                         [this](const BufferRef& result) { return keeps(result); });
  }
  return kept;
}

void Group::grow(FunctionRef<bool(size_t)> joins) {
  constexpr size_t kMostMembers = 16;  // Keeps the time to compile a long chain linear.
  const Users& users = grouper_->users_;
  std::set<size_t, std::greater<>> producers;
  const auto add_producers = [&](size_t member) {
    for (const BufferRef& buffer : buffers_read(run().stages[member].code())) {
      if (const auto writer = users.writer(buffer); writer && *writer < members_[0])
        producers.insert(*writer);
    }
  };
  const auto can_wait = [&](const BufferRef& result) {
    return std::ranges::all_of(users.readers(result), [&](size_t reader) {
      return reader > members_.back() || has(members_, reader) || reader == users.writer(result);
    });
  };
  std::ranges::for_each(members_, add_producers);
  while (!producers.empty() && members_.size() < kMostMembers) {
    const size_t producer = producers.extract(producers.begin()).value();
    if (!grouper_->is_free_[producer] ||
        !std::ranges::all_of(buffers_written(run().stages[producer].body), can_wait) ||
        !joins(producer))
      continue;
    members_.insert(members_.begin(), producer);
    add_producers(producer);
  }
}

std::optional<Epilogue> Group::epilogue(const Nest& sum) const {
  const BufferRef result = result_of(sum);
  const std::vector<size_t>& readers = grouper_->users_.readers(result);
  if (readers.size() != 1 || !grouper_->is_free_[readers[0]]) return std::nullopt;
  const Nest& reader = run().stages[readers[0]];
  const Stmt code = as_epilogue(reader, sum);
  return code ? std::optional(Epilogue{readers[0], reader, code, run().shares(result)})
              : std::nullopt;
}

void Grouper::offer(size_t position, Strategy strategy) {
  if (!is_free_[position]) return;
  Group group(*this, position);
  const Stmt code = strategy(group);
  if (!code) return;
  for (const size_t member : group.members()) is_free_[member] = false;
  groups_.emplace(group.members().back(), Scheduled{group, code});
}

void Grouper::offer_from_last(Strategy strategy) {
  for (size_t position = is_free_.size(); position-- > 0;) offer(position, strategy);
}

void Grouper::offer_from_first(Strategy strategy) {
  for (size_t position = 0; position < is_free_.size(); ++position) offer(position, strategy);
}

std::vector<Grouper::Scheduled> Grouper::groups() const {
  return transformed(groups_, [](const auto& entry) { return entry.second; });
}

Stmt Grouper::code() const {
  return sequence(transformed(groups_, [](const auto& entry) { return entry.second.code; }));
}

}  // namespace tenloom::graph

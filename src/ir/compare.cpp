// Comparison and hashing, derived from each node's list of fields.
#include "ir/compare.h"

#include <bit>
#include <set>
#include <unordered_map>

#include "ir/build.h"
#include "ir/hash.h"
#include "ir/reflect.h"
#include "ir/traverse.h"

namespace tenloom::ir {
namespace {

/// A field that holds no node, in a form with a total order.
template <class Field>
auto plain_key(const Field& field) {
  if constexpr (std::is_same_v<Field, double>) {
    return std::bit_cast<int64_t>(field);
  } else if constexpr (std::is_same_v<Field, DType>) {
    return int64_t{std::bit_cast<uint32_t>(field)};
  } else if constexpr (std::is_same_v<Field, std::string>) {
    return std::string_view(field);
  } else {
    return static_cast<int64_t>(field);
  }
}

/// Compares the fields of two nodes of one kind in order, with `children` for the nodes in them.
std::strong_ordering compare_fields(
    const Node& a, const Node& b,
    FunctionRef<std::strong_ordering(const Node&, const Node&)> children) {
  std::strong_ordering order = std::strong_ordering::equal;
  const auto nodes = [&](const Node* x, const Node* y) {
    if (order == 0) order = x && y ? children(*x, *y) : (x != nullptr) <=> (y != nullptr);
  };
  const auto field = [&]<class Field>(const Field& x, const Field& y) {
    if constexpr (NodeField<Field>) {
      nodes(x.get(), y.get());
    } else if constexpr (ListField<Field>) {
      if (order == 0) order = x.size() <=> y.size();
      for (size_t i = 0; order == 0 && i < x.size(); ++i) nodes(x[i].get(), y[i].get());
    } else if (order == 0) {
      order = plain_key(x) <=> plain_key(y);
    }
  };
  visit(a, [&]<class T>(const T& typed) {
    std::apply(
        [&](const auto&... x) {
          std::apply([&](const auto&... y) { (field(x, y), ...); },
                     static_cast<const T&>(b).fields());
        },
        typed.fields());
  });
  return order;
}

/// A node without what only the user sees: names, and the declared dtype of an index.
NodeRef anonymous(const NodeRef& node) {
  const auto unnamed = [](auto& copy) { copy.name.clear(); };
  if (const auto* var = node.as<Var>()) return make_var("", var->dtype);
  if (const auto* buffer = node.as<Buffer>()) return with(*buffer, unnamed);
  if (const auto* block = node.as<Block>()) return with(*block, unnamed);
  if (const auto* func = node.as<PrimFunc>()) return with(*func, unnamed);
  return node;
}

/// Whether two parameters or sizes of functions have the same declared dtype, which matters there
/// because it decides what a call may pass.
bool are_declared_alike(const NodeRef& a, const NodeRef& b) {
  return !a.as<Var>() || !b.as<Var>() || a.as<Var>()->declared == b.as<Var>()->declared;
}

/// Decides structural equality, and keeps a bijection between the two sides' variables and buffers.
class Matcher {
 public:
  explicit Matcher(bool map_free) : map_free_(map_free) {}

  bool match(const Node& a, const Node& b) {
    pending_.emplace_back(&a, &b);
    while (!pending_.empty()) {
      const auto [x, y] = pending_.back();
      pending_.pop_back();
      if (!match_shallow(*x, *y)) return false;
    }
    return true;
  }

 private:
  bool match_shallow(const Node& a, const Node& b) {
    if (a.kind != b.kind) return false;
    if (is_var_or_buffer(a) && !corresponds(a, b)) return false;
    if (!visited_.emplace(&a, &b).second) return true;
    const std::vector<NodeRef> left = definitions(a);
    const std::vector<NodeRef> right = definitions(b);
    if (left.size() != right.size()) return false;
    if (a.kind == Kind::kPrimFunc && !std::ranges::equal(left, right, are_declared_alike))
      return false;
    for (size_t i = 0; i < left.size(); ++i) pair_up(*left[i], *right[i]);
    const auto defer_children = [this](const Node& x, const Node& y) {
      pending_.emplace_back(&x, &y);
      return std::strong_ordering::equal;
    };
    return compare_fields(*anonymous(&a), *anonymous(&b), defer_children) == 0;
  }

  void pair_up(const Node& a, const Node& b) {
    forward_[&a] = &b;
    backward_[&b] = &a;
  }

  bool corresponds(const Node& a, const Node& b) {
    if (forward_.contains(&a) || backward_.contains(&b)) {
      return forward_[&a] == &b && backward_[&b] == &a;
    }
    if (map_free_) pair_up(a, b);
    return map_free_ || &a == &b;
  }

  bool map_free_;
  std::vector<std::pair<const Node*, const Node*>> pending_;
  std::set<std::pair<const Node*, const Node*>> visited_;
  std::unordered_map<const Node*, const Node*> forward_;
  std::unordered_map<const Node*, const Node*> backward_;
};

}  // namespace

std::strong_ordering compare(const Node& a, const Node& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.kind != b.kind) return a.kind <=> b.kind;
  if (a.kind == Kind::kVar) {
    return static_cast<const Var&>(a).serial <=> static_cast<const Var&>(b).serial;
  }
  if (a.kind == Kind::kBuffer) {
    const auto by_name = static_cast<const Buffer&>(a).name <=> static_cast<const Buffer&>(b).name;
    if (by_name != 0) return by_name;
  }
  if (a.kind == Kind::kBuffer || Operation::includes(a)) return std::compare_three_way()(&a, &b);
  return compare_fields(a, b, [](const Node& x, const Node& y) { return compare(x, y); });
}

bool structural_equal(const NodeRef& a, const NodeRef& b, bool map_free) {
  return a && b ? Matcher(map_free).match(*a, *b) : a == b;
}

uint64_t structural_hash(const NodeRef& root) {
  // Variables and buffers are hashed by type and not by identity: one that is defined twice, as
  // after unrolling, must hash like two distinct ones.
  std::unordered_map<const Node*, uint64_t> hashes{{nullptr, 0}};
  std::vector<uint64_t> words;
  for (const Node* node : post_order(*root)) {
    words = {hash_of(name_of(node->kind))};
    visit(*anonymous(node), [&](const auto& typed) {
      for_each_field(typed, [&]<class Field>(const Field& field) {
        if constexpr (NodeField<Field>) {
          words.push_back(hashes[field.get()]);
        } else if constexpr (ListField<Field>) {
          for (const auto& item : field) words.push_back(hashes[item.get()]);
          words.push_back(field.size());
        } else if constexpr (std::is_same_v<Field, std::string>) {
          words.push_back(hash_of(field));
        } else {
          words.push_back(plain_key(field));
        }
      });
    });
    hashes[node] = hash_of(words);
  }
  return hashes[root.get()];
}

}  // namespace tenloom::ir

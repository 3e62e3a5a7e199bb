// Looking up and setting attributes, and parsing thread tags.
#include "ir/attributes.h"

#include <algorithm>

namespace tenloom::ir {

bool is_thread_tag(std::string_view tag) {
  const bool has_axis = tag.ends_with(".x") || tag.ends_with(".y") || tag.ends_with(".z");
  if (has_axis) tag.remove_suffix(2);
  return tag == "vthread" || tag == "cthread" ||
         (has_axis && (tag == "blockIdx" || tag == "threadIdx"));
}

std::optional<size_t> bound_axis(const Attributes& attributes, std::string_view kind) {
  const std::string tag = text_attribute(attributes, kThreadTag);
  if (!tag.starts_with(kind) || !is_thread_tag(tag)) return std::nullopt;
  return tag.back() - 'x';
}

NodeRef find_attribute(const Attributes& attributes, std::string_view key) {
  const auto found = std::ranges::find_if(attributes, [&](const auto& a) { return a->key == key; });
  return found == attributes.end() ? nullptr : (*found)->value;
}

std::string text_attribute(const Attributes& attributes, std::string_view key) {
  const NodeRef value = find_attribute(attributes, key);
  return value.as<StringImm>() ? value.as<StringImm>()->value : "";
}

void set_attribute(Attributes& attributes, std::string_view key, const NodeRef& value) {
  std::erase_if(attributes, [&](const auto& a) { return a->key == key; });
  if (!value) return;
  const auto place = std::ranges::find_if(attributes, [&](const auto& a) { return a->key > key; });
  attributes.insert(place, make<Attribute>(std::string(key), value));
}

}  // namespace tenloom::ir

// Writing and reading the JSON format, through each node's list of fields.
#include "ir/json.h"

#include <array>
#include <charconv>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "ir/constant.h"
#include "ir/dots.h"
#include "ir/reflect.h"
#include "ir/traverse.h"
#include "ir/verify.h"
#include "runtime/text.h"

namespace tenloom::ir {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kFormat = "tenloom.ir";
constexpr int kVersion = 3;

/// Whether a field was added after version 1. An older file may lack it, and then it stays empty.
bool is_newer_than_version_1(Kind kind, std::string_view field) {
  return field == "attributes" || field == "origin" || field == "extents" || field == "merge" ||
         (kind == Kind::kVar && (field == "hint" || field == "source"));
}

class Writer {
 public:
  Json node(const Node& node) {
    Json object{{"kind", name_of(node.kind)}};
    visit(node, [&](const auto& typed) {
      for_each_named_field(
          typed, [&](std::string_view name, const auto& value) { object[name] = field(value); });
    });
    positions_.emplace(&node, positions_.size());
    return object;
  }

 private:
  template <class Field>
  Json field(const Field& value) {
    if constexpr (NodeField<Field>) {
      return value ? Json(positions_.at(value.get())) : Json();
    } else if constexpr (ListField<Field>) {
      return transformed(value, [this](const NodeRef& item) { return positions_.at(item.get()); });
    } else if constexpr (std::is_enum_v<Field>) {
      return info(value).name;
    } else if constexpr (std::is_same_v<Field, DType>) {
      return value.name();
    } else if constexpr (std::is_same_v<Field, double>) {
      // As text, since JSON has no infinities.
      std::array<char, 32> digits{};
      return std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
    } else {
      return value;
    }
  }

  std::unordered_map<const Node*, size_t> positions_;
};

class Reader {
 public:
  void add_node(const Json& object) {
    if (object.value("op", Json()) == "dot_pairs") return add_dot_pairs(object);
    nodes_.push_back(with_type(kind_named(object.at("kind").get<std::string>()), [&]<class T>(T*) {
      return NodeRef(with(T(), [&](T& node) {
        for_each_named_field(node, [&](std::string_view name, auto& field) {
          if (object.contains(name) || !is_newer_than_version_1(node.kind, name))
            read(object.at(name), field);
        });
      }));
    }));
    verify_node(*nodes_.back());
  }

  const std::vector<NodeRef>& nodes() const { return nodes_; }

 private:
  /// Reads `dot_pairs`, a dot of int16 pairs, which was the only dot in versions 1 and 2.
  void add_dot_pairs(const Json& object) {
    Exprs words;
    read(object.at("args"), words);
    if (words.size() != 2 || !words[0] || !words[1])
      fail(ErrorKind::kValue, "dot_pairs needs two arguments");
    nodes_.emplace_back(
        dot(constant(kInt32, 0), words[0], words[1], constant(kInt16, 0), constant(kInt16, 0)));
  }

  NodeRef node_at(const Json& json, bool (*fits)(const Node&)) const {
    if (json.is_null()) return nullptr;
    if (!json.is_number_unsigned() || json.get<size_t>() >= nodes_.size()) {
      fail(ErrorKind::kValue, "a reference must be the position of an earlier node");
    }
    const NodeRef& node = nodes_[json.get<size_t>()];
    if (!fits(*node)) fail(ErrorKind::kValue, "a ", name_of(node->kind), " does not belong here");
    return node;
  }

  template <class T>
  void read(const Json& json, Ref<const T>& field) const {
    field = downcast<T>(node_at(json, &T::includes));
  }

  template <class Field>
  void read(const Json& json, Field& field) const {
    if constexpr (ListField<Field>) {
      for (const Json& item : json.get_ref<const Json::array_t&>())
        read(item, field.emplace_back());
    } else if constexpr (std::is_enum_v<Field>) {
      field = enum_named<Field>(json.get<std::string>());
    } else if constexpr (std::is_same_v<Field, DType>) {
      field = DType::parse(json.get<std::string>());
    } else if constexpr (std::is_same_v<Field, double>) {
      const auto text = json.get<std::string>();
      const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), field);
      if (error != std::errc() || *stop != '\0')
        fail(ErrorKind::kValue, "'", text, "' is no number");
    } else {
      if (json.is_number_float()) fail(ErrorKind::kValue, json.dump(), " does not belong here");
      json.get_to(field);
    }
  }

  std::vector<NodeRef> nodes_;
};

}  // namespace

std::string save_json(const NodeRef& root) {
  Writer writer;
  std::string text =
      concat(R"({"format":")", kFormat, R"(","version":)", kVersion, R"(,"nodes":[)");
  text += join(
      post_order(*root),
      [&](const Node* node) {
        return writer.node(*node).dump(-1, ' ', false, Json::error_handler_t::replace);
      },
      ",\n");
  return text + "]}";
}

NodeRef load_json(std::string_view text) {
  Reader reader;
  std::string place;
  try {
    const Json document = Json::parse(text);
    if (!document.is_object() || !document.contains("format") ||
        document["format"].get<std::string>() != kFormat) {
      fail(ErrorKind::kValue, R"(expected an object with "format": ")", kFormat, '"');
    }
    if (const auto version = document.at("version").get<int64_t>();
        version < 1 || version > kVersion) {
      fail(ErrorKind::kValue, "the text has format version ", version,
           ", and this release of Tenloom reads up to version ", kVersion);
    }
    for (const Json& object : document.at("nodes").get_ref<const Json::array_t&>()) {
      place = concat("node ", reader.nodes().size(), ": ");
      reader.add_node(object);
    }
    if (reader.nodes().empty()) fail(ErrorKind::kValue, "there are no nodes");
  } catch (const Json::exception& error) {
    fail(ErrorKind::kValue, "load_json: ", place, error.what());
  } catch (const Error& error) {
    fail(ErrorKind::kValue, "load_json: ", place, error.what());
  }
  return reader.nodes().back();
}

}  // namespace tenloom::ir

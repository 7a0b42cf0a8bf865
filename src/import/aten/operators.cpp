#include "import/aten/operators.h"

#include <map>
#include <mutex>

#include "import/aten/complex.h"

namespace ferrule::aten {
namespace {

class Table {
 public:
  static Table& get() {
    static Table table;
    return table;
  }

  std::shared_ptr<const Operator> find(const std::string& target) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(target);
    if (found == entries_.end()) return nullptr;
    Entry& entry = found->second;
    if (entry.op == nullptr)
      entry.op = std::make_shared<Operator>(Operator{Schema::parse(entry.row->schema), entry.row->build});
    return entry.op;
  }

  /// Each with its dot, and the default one as an empty string.
  std::vector<std::string> overloads(const std::string& name) {
    const std::lock_guard lock(mutex_);
    std::vector<std::string> found;
    for (auto each = entries_.lower_bound(name); each != entries_.end() && each->first.starts_with(name);
         ++each) {
      if (each->first == name || each->first[name.size()] == '.')
        found.push_back(each->first.substr(name.size()));
    }
    return found;
  }

  void add(Operator op) {
    const std::lock_guard lock(mutex_);
    Entry& entry = entries_[op.schema.target];
    if (entry.row != nullptr) fail("{} is built in, and cannot be replaced", printable(op.schema.target));
    entry.op = std::make_shared<Operator>(std::move(op));
  }

 private:
  /// A row's schema is parsed on first use.
  struct Entry {
    const Row* row = nullptr;
    std::shared_ptr<const Operator> op;
  };

  Table() {
    for (const Family* family : operator_families()) {
      for (const Row& row : family->rows)
        entries_[std::string(row.schema.substr(0, row.schema.find('(')))].row = &row;
    }
  }

  std::mutex mutex_;
  std::map<std::string, Entry> entries_;
};

/// The name of the operator that a name may be a variant of.
std::pair<std::string, Variant::Kind> underlying(std::string name) {
  if (const size_t dunder = name.find("::__i"); dunder != std::string::npos)
    return {name.erase(dunder + 4, 1), Variant::Kind::kInPlace};
  if (name.ends_with("_copy")) return {name.erase(name.size() - 5), Variant::Kind::kCopy};
  if (name.ends_with('_')) return {name.erase(name.size() - 1), Variant::Kind::kInPlace};
  return {name, Variant::Kind::kPlain};
}

bool gives_views(const Schema& schema) {
  return !schema.parameters.empty() && schema.parameters[0].is_aliased && !schema.parameters[0].is_written;
}

/// `result` as views of the call's first argument.
Item as_views(const std::shared_ptr<const Operator>& op, Call& call, const Item& result) {
  const Item first = call.item(call.name_at(0));
  const auto* base = first.as<Tensor>();
  const auto view_of = [&](const Item& part, std::optional<size_t> index) -> Item {
    const auto* tensor = part.as<Tensor>();
    if (base == nullptr || tensor == nullptr || tensor->is_view() ||
        tensor->read().dtype() != base->read().dtype())
      return part;
    return Tensor(tensor->read(), *base, [op, blank = call.with_first({}), index](Value x) {
      Call again = blank.with_first(x);
      const Item built = op->build(again);
      return (index ? built.as<Items>()->at(*index) : built).to_value(x.builder());
    });
  };
  if (result.as<Items>() == nullptr) return view_of(result, std::nullopt);
  Items views;
  for (const Item& part : *result.as<Items>()) views.push_back(view_of(part, views.size()));
  return views;
}

}  // namespace

bool Variant::may_alias() const {
  return kind == Kind::kInPlace ||
         (kind == Kind::kPlain && !op->schema.parameters.empty() && op->schema.parameters[0].is_aliased);
}

bool Variant::writes(size_t parameter) const {
  return op->schema.parameters[parameter].is_written || (parameter == 0 && kind == Kind::kInPlace);
}

Variant find_operator(std::string_view target) {
  if (auto op = Table::get().find(std::string(target))) return {std::move(op)};
  const size_t dot = std::min(target.find('.'), target.size());
  const auto [name, kind] = underlying(std::string(target.substr(0, dot)));
  std::shared_ptr<const Operator> op = Table::get().find(name + std::string(target.substr(dot)));
  if (op == nullptr || op->schema.parameters.empty()) return {};
  if (kind == Variant::Kind::kCopy) return gives_views(op->schema) ? Variant{op, kind} : Variant();
  // One such as squeeze_ changes only a shape, and later nodes refer to its result.
  return {op, gives_views(op->schema) ? Variant::Kind::kPlain : kind};
}

std::vector<std::string> overloads_of(std::string_view name) {
  std::vector<std::string> targets = Table::get().overloads(std::string(name));
  if (targets.empty()) targets = Table::get().overloads(underlying(std::string(name)).first);
  for (std::string& target : targets) target.insert(0, name);
  std::erase_if(targets, [](const std::string& target) { return !find_operator(target); });
  return targets;
}

void add_operator(Operator op) { Table::get().add(std::move(op)); }

Item call_operator(ir::Builder& builder, std::string_view target, const Items& arguments,
                   const Keywords& keywords, bool copies) {
  const Variant variant = find_operator(target);
  if (!variant) unsupported("the operator {} is not supported", printable(target));
  if (std::optional<Item> result = call_on_complex(builder, target, variant, arguments, keywords, copies))
    return *result;
  Call call(builder, variant.op->schema, arguments, keywords);
  Item result = variant.op->build(call);
  const bool is_view =
      variant.kind == Variant::Kind::kPlain && gives_views(call.schema()) && !call.flag("copy") && !copies;
  call.require_understood();
  if (is_view) return as_views(variant.op, call, result);
  if (gives_views(call.schema()) && result.as<Tensor>() != nullptr) return result.to_value(builder);
  if (variant.kind != Variant::Kind::kInPlace) return result;
  call.write(call.name_at(0), result.to_value(builder));
  return call.item(call.name_at(0));
}

}  // namespace ferrule::aten

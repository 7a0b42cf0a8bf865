#include "import/onnx/operators.h"

#include <map>
#include <utility>

namespace ferrule::onnx {

extern const Family kActivationsFamily;
extern const Family kArithmeticFamily;
extern const Family kAttentionFamily;
extern const Family kBitPackingFamily;
extern const Family kConstantsFamily;
extern const Family kContribQuantisationFamily;
extern const Family kContribRecurrentFamily;
extern const Family kControlFamily;
extern const Family kConvolutionsFamily;
extern const Family kCumulativeFamily;
extern const Family kEinsumFamily;
extern const Family kGgufBlocksFamily;
extern const Family kIndexingFamily;
extern const Family kLogicFamily;
extern const Family kLossesFamily;
extern const Family kMicrosoftAttentionFamily;
extern const Family kMicrosoftFusedFamily;
extern const Family kLoopsFamily;
extern const Family kNormsFamily;
extern const Family kPlacementFamily;
extern const Family kPoolsFamily;
extern const Family kProductsFamily;
extern const Family kQLinearFamily;
extern const Family kQuantisationFamily;
extern const Family kQuantisedWeightsFamily;
extern const Family kRandomFamily;
extern const Family kRecurrentFamily;
extern const Family kReductionsFamily;
extern const Family kReshapesFamily;
extern const Family kResizingFamily;
extern const Family kSamplingFamily;
extern const Family kSelectionFamily;
extern const Family kSignalFamily;
extern const Family kSequencesFamily;
extern const Family kSlicesFamily;
extern const Family kTokenMixersFamily;
extern const Family kUnofficialFamily;

std::span<const Family* const> operator_families() {
  static constexpr const Family* kFamilies[] = {
      &kActivationsFamily,
      &kArithmeticFamily,
      &kAttentionFamily,
      &kBitPackingFamily,
      &kConstantsFamily,
      &kContribQuantisationFamily,
      &kContribRecurrentFamily,
      &kControlFamily,
      &kConvolutionsFamily,
      &kCumulativeFamily,
      &kEinsumFamily,
      &kGgufBlocksFamily,
      &kIndexingFamily,
      &kLogicFamily,
      &kLossesFamily,
      &kMicrosoftAttentionFamily,
      &kMicrosoftFusedFamily,
      &kLoopsFamily,
      &kNormsFamily,
      &kPlacementFamily,
      &kPoolsFamily,
      &kProductsFamily,
      &kQLinearFamily,
      &kQuantisationFamily,
      &kQuantisedWeightsFamily,
      &kRandomFamily,
      &kRecurrentFamily,
      &kReductionsFamily,
      &kReshapesFamily,
      &kResizingFamily,
      &kSamplingFamily,
      &kSelectionFamily,
      &kSignalFamily,
      &kSequencesFamily,
      &kSlicesFamily,
      &kTokenMixersFamily,
      &kUnofficialFamily,
  };
  return kFamilies;
}

const Operator* find_operator(std::string_view domain, std::string_view name) {
  static const auto by_name = [] {
    std::map<std::pair<std::string_view, std::string_view>, const Operator*> table;
    for (const Family* family : operator_families()) {
      for (const Operator& row : family->operators) table[{row.name, family->domain}] = &row;
    }
    return table;
  }();
  const auto found = by_name.find({name, domain});
  return found != by_name.end() ? found->second : nullptr;
}

}  // namespace ferrule::onnx

#include "import/source_pages.h"

#include <mutex>
#include <vector>

namespace ferrule {
namespace {

// Resident pages belong to the process and not to one compile, and so does this list.
std::mutex tracked_mutex;
std::vector<std::weak_ptr<const platform::Mapping>> tracked_mappings;

}  // namespace

void track_source_pages(const std::shared_ptr<const platform::Mapping>& mapping) {
  const std::lock_guard lock(tracked_mutex);
  std::erase_if(tracked_mappings, [](const auto& tracked) { return tracked.expired(); });
  tracked_mappings.push_back(mapping);
}

void drop_source_pages() {
  const std::lock_guard lock(tracked_mutex);
  for (const auto& tracked : tracked_mappings) {
    if (const auto mapping = tracked.lock()) mapping->drop_pages();
  }
}

}  // namespace ferrule

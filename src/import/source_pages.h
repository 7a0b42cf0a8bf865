// Pages of a mapped model count as the process's memory once they have been read, though they need not stay.
#pragma once

#include <memory>

#include "platform/platform.h"

namespace ferrule {

/// `mapping` begins at the start of its file.
void track_source_pages(const std::shared_ptr<const platform::Mapping>& mapping);

/// Gives back the pages of every tracked mapping that still lives. They return from the page cache when next
/// read.
void drop_source_pages();

}  // namespace ferrule

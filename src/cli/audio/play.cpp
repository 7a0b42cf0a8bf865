#include "cli/audio/play.h"

namespace ferrule::cli {

bool wants_audio(const Request& request) {
  if (request.audio.empty() && (request.block > 0 || request.context > 0)) {
    throw UsageError("--block and --context need --audio");
  }
  return !request.audio.empty();
}

void play_audio(const Request& /*request*/, const Program& /*program*/, size_t /*method*/) {
  throw Error("this version cannot play a sound file", FERRULE_UNSUPPORTED);
}

}  // namespace ferrule::cli

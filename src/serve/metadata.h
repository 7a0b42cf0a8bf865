// The JSON with which a server describes itself and its models.
#pragma once

#include <span>
#include <string>

#include "serve/model.h"

namespace ferrule::serve {

std::string server_metadata();
std::string model_metadata(const Model& model);
std::string model_readiness(const Model& model);

/// These three are Triton's extensions.
std::string model_configuration(const Model& model);
std::string model_statistics(std::span<Model* const> models);
std::string repository_index(std::span<Model* const> models);

}  // namespace ferrule::serve

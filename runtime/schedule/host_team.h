#pragma once

#include <memory>

#include "runtime/schedule/team.h"

namespace treadle {

class HostArena;

// The workers of a host's arena, as a team. In a forked child they are gone, and nobody comes.
std::shared_ptr<Team> team_of(std::shared_ptr<HostArena> arena);

}  // namespace treadle

#include "report/html.h"

#include "support/error.h"

namespace heddle {

std::string render_html(const Report& /*report*/) { throw Unsupported("--html"); }

}  // namespace heddle

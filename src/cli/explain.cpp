#include <fmt/format.h>

#include <memory>

#include "cli/command.h"
#include "report/guide.h"
#include "report/resources.h"
#include "report/wording.h"

namespace heddle {
namespace {

int explain(const Words& operands, bool example) {
  const std::vector<Topic> topics = guide_topics();
  if (operands.empty()) {
    for (const Topic& topic : topics) print(fmt::format("{:<20}{}\n", topic.name, topic.title));
    return 0;
  }
  const std::string& name = operands.front();
  auto topic = std::ranges::find(topics, name, &Topic::name);
  if (topic == topics.end()) topic = std::ranges::find(topics, topic_of(name), &Topic::name);
  if (topic == topics.end() || operands.size() > 1) {
    throw Error(fmt::format("there is no topic `{}`; `heddle explain` lists them", fmt::join(operands, " ")));
  }
  if (example) {
    if (topic->example.empty()) throw Error(fmt::format("the topic `{}` has no example", topic->name));
    print(resource(topic->example).value());
    return 0;
  }
  print(fmt::format("## {}\n\n{}\n", topic->title, topic->text));
  if (!topic->example.empty()) {
    print(fmt::format("\n`heddle explain {} --example` prints {}.\n", topic->name, topic->example));
  }
  return 0;
}

}  // namespace

Command explain_command() {
  const auto example = std::make_shared<bool>();
  return {
      .name = "explain",
      .operands = "[TOPIC]",
      .summary = "The rule behind a finding, with a wrong and a right example",
      .details = "TOPIC may also be a finding's kind or cause. Without one, the topics are listed.",
      .examples = {"heddle explain data-race", "heddle explain volatile --example > volatile.cu"},
      .options = {{"example", "", "Print the topic's whole program instead", [example](auto&) { *example = true; }}},
      .run = [example](const Words& operands) { return explain(operands, *example); }};
}

}  // namespace heddle
